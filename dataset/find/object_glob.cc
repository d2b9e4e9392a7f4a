#include "dataset/find/object_glob.h"

#include <absl/strings/str_split.h>

#include <algorithm>
#include <set>

#include "io/parallel.h"
#include "io/store/object_store.h"
#include "riomaster/errors.h"

namespace riomaster {
namespace {

// A pattern, cut at its first wildcard.
struct ObjectPattern {
  std::string fixed;  // Without escapes.
  // From the name that has the wildcard on. Empty if there is none.
  std::vector<std::string> steps;
};

std::vector<std::string> NamesOf(const std::string& path) { return absl::StrSplit(path, '/'); }

ObjectPattern CutAtWildcard(const std::string& pattern, const std::string& root) {
  const bool relative = !IsUrl(pattern) && !pattern.starts_with('/');
  ObjectPattern cut{relative ? root + "/" : ""};
  // The brackets of an IPv6 address are no wildcard.
  size_t i =
      IsAddress(pattern) ? std::min(pattern.find('/', pattern.find("//") + 2), pattern.size()) : 0;
  cut.fixed += pattern.substr(0, i);
  for (size_t name = i; i < pattern.size(); ++i) {
    if (pattern[i] == '*' || pattern[i] == '?' || pattern[i] == '[') {
      cut.steps = NamesOf(pattern.substr(name, pattern.find_last_not_of('/') + 1 - name));
      break;
    }
    if (pattern[i] == '\\' && i + 1 < pattern.size()) ++i;
    if (pattern[i] == '/') name = i + 1;
    cut.fixed += pattern[i];
  }
  if (cut.fixed == root && cut.steps.empty()) cut.fixed += '/';
  return cut;
}

// As on a file system, a folder that the steps match stands for all that is in it.
std::optional<Match> MatchKey(const std::vector<std::string>& steps, const std::string& key) {
  const std::vector<std::string> names = NamesOf(key);
  std::set<size_t> reached = {0};
  std::optional<Match> closest;
  for (const std::string& name : names) {
    std::set<size_t> next;
    for (const size_t at : reached) {
      const bool any_depth = at == steps.size() || steps[at] == "**";
      if (any_depth && at < steps.size()) reached.insert(at + 1);
      std::optional<Match> match = Match::kOutright;
      if (any_depth || name != steps[at])
        match = any_depth || IsWild(steps[at]) ? MatchName(any_depth ? "*" : steps[at], name)
                                               : std::nullopt;
      if (!match) continue;
      const size_t after = any_depth ? at : at + 1;
      next.insert(after);
      if (&name == &names.back() && after == steps.size())
        closest = std::min(*match, closest.value_or(*match));
    }
    reached = std::move(next);
  }
  return closest;
}

StatusOr<std::vector<FoundObject>> FindMatches(ObjectPattern pattern) {
  RIO_ASSIGN_OR_RETURN(const ObjectUrl url, ObjectUrl::Parse(pattern.fixed));
  std::vector<FoundObject> found;
  const ObjectStore& store = *StoreOf(pattern.fixed);
  // A name needs no listing, and so no right to list.
  if (pattern.steps.empty() && !url.path.empty() && !url.path.ends_with('/')) {
    char first = 0;
    const StatusOr<ObjectVersion> version = store.Read(pattern.fixed, {}, 0, 1, &first);
    if (version.ok()) found.push_back({pattern.fixed, *version, Match::kOutright});
    if (!absl::IsNotFound(version.status()))
      RIO_RETURN_IF_ERROR(WithContext(pattern.fixed + ": cannot open", version.status()));
    // Some tools mark a folder with an empty object of its name.
    if ((version.ok() && version->size > 0) || !store.has_folders()) return found;
  }
  std::vector<FoundObject> named = std::exchange(found, {});
  if (pattern.steps.empty() && !pattern.fixed.ends_with('/')) pattern.fixed += '/';
  const size_t folder = pattern.fixed.rfind('/') + 1;
  std::set<std::string> empty;
  std::set<std::string> folders;  // Of those.
  const Status listed = store.List(pattern.fixed, [&](std::string object, ObjectVersion version) {
    for (size_t slash = folder;
         !empty.empty() && (slash = object.find('/', slash + 1)) != std::string::npos;) {
      if (auto marker = empty.extract(object.substr(0, slash))) folders.insert(std::move(marker));
    }
    if (object.ends_with('/') || !object.starts_with(pattern.fixed)) return;
    if (version.size == 0) empty.insert(object);
    if (const auto match = MatchKey(pattern.steps, object.substr(folder)))
      found.push_back({std::move(object), std::move(version), *match});
  });
  if (!named.empty() && (found.empty() && (listed.ok() || absl::IsPermissionDenied(listed))))
    return named;
  RIO_RETURN_IF_ERROR(WithContext(pattern.fixed + ": cannot list", listed));
  std::erase_if(found, [&](const FoundObject& object) { return folders.contains(object.url); });
  return found;
}

Status CheckUnder(const std::string& url, const std::string& root) {
  if (root.empty() || IsUrlUnder(url, root)) return {};
  return kForbidden(url + ": it leads outside --data_root");
}

}  // namespace

StatusOr<std::vector<std::vector<FoundObject>>> FindObjects(
    const std::vector<Alternative>& patterns, const std::string& root,
    const Interrupted& interrupted) {
  for (const Alternative& each : patterns) {
    const auto [fixed, steps] = CutAtWildcard(each.pattern, root);
    RIO_RETURN_IF_ERROR(CheckUnder(steps.empty() ? fixed : fixed + "*", root));
  }
  std::vector<std::vector<FoundObject>> found(patterns.size());
  RIO_RETURN_IF_ERROR(
      ForEachInParallel(patterns.size(), kMaxStorageRequests, interrupted, [&](size_t i) -> Status {
        RIO_ASSIGN_OR_RETURN(found[i], FindMatches(CutAtWildcard(patterns[i].pattern, root)));
        for (const FoundObject& object : found[i])
          RIO_RETURN_IF_ERROR(CheckUnder(object.url, root));
        return {};
      }));
  return found;
}

}  // namespace riomaster
