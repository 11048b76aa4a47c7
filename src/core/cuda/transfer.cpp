#include "core/cuda/transfer.hpp"

#include <algorithm>
#include <cstring>
#include <deque>

#include "core/cuda/host_page.hpp"
#include "core/portable.hpp"
#include "core/threads.hpp"

namespace indwell::gpu {
namespace {

// Eight threads with such pieces move 30 GB/s to or from an H100, where the driver moves 3 to 11.
constexpr std::size_t piece_bytes = 2 << 20;
constexpr int least_pieces = 4, most_carriers = 8;

bool is_pageable(const void* data) {
  cudaPointerAttributes attributes{};
  check(cudaPointerGetAttributes(&attributes, data));
  return attributes.type == cudaMemoryTypeUnregistered;
}

}  // namespace

void transfer(const Scope& scope, const void* from, void* to, std::size_t bytes, int threads) {
  const auto* source = static_cast<const std::byte*>(from);
  auto* target = static_cast<std::byte*>(to);
  const auto pieces = static_cast<int>(ceil_div(bytes, piece_bytes));
  const int carriers =
      pieces < least_pieces ? 1 : std::min({pieces, most_carriers, allowed_threads(threads)});
  if (carriers == 1 || is_pageable(from) == is_pageable(to)) return scope.copy(source, target, bytes);

  const bool uploads = is_pageable(from);
  std::deque<HostPage> pages;
  for (int member = 0; member < carriers; ++member) pages.emplace_back(scope, piece_bytes);
  scope.wait();
  Team(carriers).for_each(pieces, [&](int piece, int member) {
    const Scope own(scope.device(), scope.stream());
    const std::size_t first = piece * piece_bytes, count = std::min(piece_bytes, bytes - first);
    auto* page = static_cast<std::byte*>(pages[member].data());
    if (uploads) std::memcpy(page, source + first, count);
    own.copy(uploads ? page : source + first, uploads ? target + first : page, count);
    own.wait();
    if (!uploads) std::memcpy(target + first, page, count);
  });
}

}  // namespace indwell::gpu
