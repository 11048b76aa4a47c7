#include "io/memory.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <fstream>
#include <string>

#include "indwell/error.hpp"

namespace indwell::io {
namespace {

double free_memory() {
  double bytes = 0;
  std::ifstream listing("/proc/meminfo");
  for (std::string word; listing >> word;) {
    if (double size = 0; (word == "MemAvailable:" || word == "SwapFree:") && listing >> size)
      bytes += 1024 * size;
  }
  if (bytes == 0) bytes = 0x1p60;
  if (double limit = 0; std::ifstream("/sys/fs/cgroup/memory.max") >> limit) bytes = std::min(bytes, limit);
  return bytes;
}

}  // namespace

void require_memory(double bytes, std::string_view purpose, std::string_view remedy) {
  if (bytes < 1e7) return;
  if (const double free = free_memory(); bytes > free) {
    throw InputError(fmt::format("{} needs {:.1f} GB of memory, and {:.1f} GB are free; {}", purpose,
                                 bytes / 1e9, free / 1e9, remedy));
  }
}

}  // namespace indwell::io
