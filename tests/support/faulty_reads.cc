// For LD_PRELOAD. Reads of a file fail with EIO while there is a file of the same name plus ".eio",
// and hang for good if there is one plus ".hang", which they then remove.

#include <dlfcn.h>
#include <unistd.h>

#include <cerrno>
#include <filesystem>
#include <string>

extern "C" ssize_t pread(int fd, void* out, size_t size, off_t offset) {
  static const auto real = reinterpret_cast<decltype(&pread)>(::dlsym(RTLD_NEXT, "pread"));
  std::error_code ignored;
  const std::string path =
      std::filesystem::read_symlink("/proc/self/fd/" + std::to_string(fd), ignored);
  if (std::filesystem::remove(path + ".hang", ignored)) {
    while (true) ::pause();
  }
  if (!std::filesystem::exists(path + ".eio", ignored)) return real(fd, out, size, offset);
  errno = EIO;
  return -1;
}
