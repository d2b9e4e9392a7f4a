#include "cmd/commands.h"

int main(int argc, char** argv) {
  return riomaster::RunProgram("trainer", argc, argv, riomaster::ReadShare);
}
