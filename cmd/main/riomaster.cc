#include <algorithm>

#include "cmd/commands.h"

namespace riomaster {
namespace {

Status Main(Arguments arguments) {
  std::vector<Verb> verbs = {
      {"map", "run a program on each record, and write each answer exactly once", MapInPython},
      {"serve", "run a master, which hands a dataset to trainers", Serve},
      {"read", "work for a master as a trainer, and stream the records to stdout", ReadShare},
      {"status", "show the state of a master's job, as text or JSON", ShowStatus},
      {"cache", "show or clear what loaders keep on this machine", ShowCache}};
  std::ranges::copy(FileVerbs(), std::back_inserter(verbs));
  return RunVerb("Hands training data to trainers that come and go.", verbs, arguments);
}

}  // namespace
}  // namespace riomaster

int main(int argc, char** argv) {
  return riomaster::RunProgram("riomaster", argc, argv, riomaster::Main);
}
