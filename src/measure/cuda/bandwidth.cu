#include <algorithm>

#include "core/cuda/runtime.hpp"
#include "measure/bandwidth.hpp"
#include "measure/stopwatch.hpp"

namespace indwell::measure {
namespace {

constexpr int threads = 256, loads = 8;
constexpr std::size_t block_bytes = sizeof(uint4) * threads * loads;

// Each block reads its own stretch of the buffer, and each thread has all its loads in flight at once.
__global__ void read_kernel(const uint4* buffer, unsigned* never) {
  const uint4* mine = buffer + std::size_t{blockIdx.x} * threads * loads + threadIdx.x;
  unsigned bits = 0;
#pragma unroll
  for (int load = 0; load < loads; ++load) {
    const uint4 words = mine[load * threads];
    bits |= words.x | words.y | words.z | words.w;
  }
  // The buffer holds zeros, but the compiler cannot know.
  if (bits != 0) *never = bits;
}

}  // namespace

double gpu_memory_bandwidth(Device card) {
  gpu::Scope scope(card, nullptr);
  std::size_t free = 0, total = 0;
  gpu::check(cudaMemGetInfo(&free, &total));
  const std::size_t blocks = std::clamp(free / 2, std::size_t{1} << 28, std::size_t{1} << 30) / block_bytes;
  const auto* buffer = scope.zeros<uint4>(blocks * threads * loads);
  auto* never = scope.allocate<unsigned>(1);

  constexpr int passes = 8;
  const double seconds = least_seconds(4, [&] {
    for (int pass = 0; pass < passes; ++pass)
      scope.launch(read_kernel, {.blocks = static_cast<int>(blocks), .threads = threads}, buffer, never);
    scope.wait();
  });
  return static_cast<double>(passes * blocks * block_bytes) / seconds;
}

}  // namespace indwell::measure
