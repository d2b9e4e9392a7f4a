#include "cmd/commands.h"

int main(int argc, char** argv) {
  return riomaster::RunProgram("recordio", argc, argv, [](riomaster::Arguments arguments) {
    return RunVerb("Inspects and makes record files.", riomaster::FileVerbs(), arguments);
  });
}
