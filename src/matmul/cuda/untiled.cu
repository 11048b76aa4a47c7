// Products that are too short or too small for a tile to pay, such as a batch of 4 x 4 matrices. A thread
// works out a strip through the L1 cache, and waits for no other.
#include "core/cuda/sync.cuh"
#include "matmul/cuda/kernels.hpp"
#include "matmul/cuda/strip.cuh"

namespace indwell::product {
namespace {

__global__ void __launch_bounds__(Strip::block_threads, 3)
    multiply_untiled(const __grid_constant__ Work work) {
  const Strip strip(work.c, blockIdx.x * Strip::block_threads + threadIdx.x);
  const Lines& several = work.c.row_major ? work.a : work.b;
  const Lines& single = work.c.row_major ? work.b : work.a;
  const float* lines[Strip::height];
#pragma unroll
  for (int i = 0; i < Strip::height; ++i)
    lines[i] = several.at(strip.matrix, min(strip.line + i, several.count - 1), 0);
  const float* line = single.at(strip.matrix, strip.place, 0);
  gpu::take_turn();
  if (strip.matrix >= work.batch) return;

  float sums[Strip::height] = {};
  const auto add = [&](auto count, std::int64_t stride) {
    float recent[Strip::height] = {};
#pragma unroll
    for (int k = 0; k < decltype(count)::value; ++k, line += single.depth_stride) {
#pragma unroll
      for (int i = 0; i < Strip::height; ++i) recent[i] = fmaf(lines[i][k * stride], *line, recent[i]);
    }
#pragma unroll
    for (int i = 0; i < Strip::height; ++i) {
      sums[i] += recent[i];
      lines[i] += decltype(count)::value * stride;
    }
  };
  const auto add_all = [&](std::int64_t stride) {
#pragma unroll 1
    for (int left = work.depth; left >= 8; left -= 8) add(Constant<8>{}, stride);
    if ((work.depth & 4) != 0) add(Constant<4>{}, stride);
    if ((work.depth & 2) != 0) add(Constant<2>{}, stride);
    if ((work.depth & 1) != 0) add(Constant<1>{}, stride);
  };
  // A stride that the compiler knows spares most of the instructions.
  several.depth_stride == 1 ? add_all(1) : add_all(several.depth_stride);
  strip.write(work.c, sums);
}

}  // namespace

void launch_untiled(const gpu::Scope& scope, const Work& work) {
  scope.launch(multiply_untiled,
               {.blocks = ceil_div(Strip::count(work.c, work.batch), Strip::block_threads),
                .threads = Strip::block_threads,
                .early = true},
               work);
}

}  // namespace indwell::product
