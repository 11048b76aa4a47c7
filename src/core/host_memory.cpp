#include "core/host_memory.hpp"

#include <sys/mman.h>

#include <cstdlib>

#include "core/portable.hpp"

namespace indwell {

void* allocate_on_host(std::size_t bytes) {
  constexpr std::size_t cache_line = 64, huge_page = std::size_t{2} << 20;
  const std::size_t alignment = bytes < huge_page ? cache_line : huge_page;
  bytes = round_up(bytes, alignment);
  void* memory = std::aligned_alloc(alignment, bytes);
  // Huge pages fault less often, and spread evenly over the caches.
  if (memory != nullptr && alignment == huge_page) madvise(memory, bytes, MADV_HUGEPAGE);
  return memory;
}

}  // namespace indwell
