// Adds up the splits of a product, in a fixed order. A thread takes one place in each of four neighbouring
// rows, or columns if those are what lies densely. Where splits are many, `slices` lanes share them out.
#include <algorithm>
#include <bit>

#include "core/cuda/reduce.cuh"
#include "core/cuda/sync.cuh"
#include "matmul/cuda/kernels.hpp"
#include "matmul/cuda/output.cuh"

namespace indwell::product {
namespace {

constexpr int threads = 256, height = 4, in_flight = 4;

struct Parts {
  const float* data;
  int batch, splits, slices;
  int lines, length;  ///< of a matrix, as it lies
};

__global__ void __launch_bounds__(threads) add_splits(Parts parts, const __grid_constant__ Output c) {
  const unsigned thread = blockIdx.x * threads + threadIdx.x, index = thread / parts.slices;
  const unsigned group = index / parts.length, groups = ceil_div(parts.lines, height);
  const auto slice = static_cast<int>(thread % parts.slices), place = static_cast<int>(index % parts.length);
  const auto matrix = static_cast<int>(group / groups), line = static_cast<int>(group % groups * height);
  const int splits = matrix < parts.batch ? parts.splits : 0;
  gpu::await_predecessor();
  gpu::release_successor();

  float sums[height] = {};
  for (int first = slice; first < splits; first += in_flight * parts.slices) {
    float terms[height][in_flight] = {};
#pragma unroll
    for (int i = 0; i < height * in_flight; ++i) {
      const int split = first + i / height * parts.slices, mine = line + i % height;
      if (split < splits && mine < parts.lines)
        terms[i % height][i / height] =
            parts.data[((matrix * splits + split) * parts.lines + mine) * parts.length + place];
    }
#pragma unroll
    for (int i = 0; i < height; ++i) sums[i] += (terms[i][0] + terms[i][1]) + (terms[i][2] + terms[i][3]);
  }
#pragma unroll
  for (float& sum : sums) sum = gpu::sum_lanes(sum, parts.slices);
  if (slice == 0 && splits > 0)
    write(c, matrix, c.row_major ? Walk{line, place, 1, true} : Walk{place, line, 1, false}, sums);
}

}  // namespace

void launch_adding(const gpu::Scope& scope, const Work& work, const Output& c) {
  const Parts parts{
      .data = work.c.data,
      .batch = work.batch,
      .splits = work.splits,
      .slices = static_cast<int>(std::bit_ceil<unsigned>(std::min(ceil_div(work.splits, 8), 32))),
      .lines = c.row_major ? c.rows : c.cols,
      .length = c.row_major ? c.cols : c.rows};
  const int count = parts.batch * ceil_div(parts.lines, height) * parts.length * parts.slices;
  scope.launch(add_splits, {.blocks = ceil_div(count, threads), .threads = threads, .early = true}, parts, c);
}

}  // namespace indwell::product
