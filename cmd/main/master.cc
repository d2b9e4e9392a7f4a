#include "cmd/commands.h"

int main(int argc, char** argv) {
  return riomaster::RunProgram("master", argc, argv, riomaster::Serve);
}
