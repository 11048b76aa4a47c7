// Adds up the splits of a product, in a fixed order. Where they are many, `slices` lanes share each strip.
#include <algorithm>
#include <bit>

#include "core/cuda/reduce.cuh"
#include "core/cuda/sync.cuh"
#include "matmul/cuda/kernels.hpp"
#include "matmul/cuda/strip.cuh"

namespace indwell::product {
namespace {

constexpr int in_flight = 4;

__global__ void __launch_bounds__(Strip::block_threads)
    add_splits(const float* parts, int batch, int splits, int slices, const __grid_constant__ Output c) {
  const unsigned thread = blockIdx.x * Strip::block_threads + threadIdx.x;
  const Strip strip(c, thread / slices);
  const int slice = static_cast<int>(thread % slices), lines = Strip::lines_of(c);
  gpu::take_turn();

  float sums[Strip::height] = {};
  for (int first = slice; first < splits && strip.matrix < batch; first += in_flight * slices) {
    float terms[Strip::height][in_flight] = {};
#pragma unroll
    for (int i = 0; i < Strip::height * in_flight; ++i) {
      const int split = first + i / Strip::height * slices, line = strip.line + i % Strip::height;
      if (split >= splits || line >= lines) continue;
      terms[i % Strip::height][i / Strip::height] =
          parts[((strip.matrix * splits + split) * lines + line) * Strip::length_of(c) + strip.place];
    }
#pragma unroll
    for (int i = 0; i < Strip::height; ++i)
      sums[i] += (terms[i][0] + terms[i][1]) + (terms[i][2] + terms[i][3]);
  }
#pragma unroll
  for (float& sum : sums) sum = gpu::sum_lanes(sum, slices);
  if (slice == 0 && strip.matrix < batch) strip.write(c, sums);
}

}  // namespace

void launch_adding(const gpu::Scope& scope, const Work& work, const Output& c) {
  const auto slices = static_cast<int>(std::bit_ceil<unsigned>(std::min(ceil_div(work.splits, 8), 32)));
  scope.launch(add_splits,
               {.blocks = ceil_div(Strip::count(c, work.batch) * slices, Strip::block_threads),
                .threads = Strip::block_threads,
                .early = true},
               work.c.data, work.batch, work.splits, slices, c);
}

}  // namespace indwell::product
