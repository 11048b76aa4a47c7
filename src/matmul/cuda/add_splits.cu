// Adds up the splits of a product, in a fixed order. Where results are few, `slices` lanes share each one.
#include <algorithm>
#include <bit>

#include "core/cuda/reduce.cuh"
#include "core/cuda/sync.cuh"
#include "matmul/cuda/kernels.hpp"
#include "matmul/cuda/output.cuh"

namespace indwell::product {
namespace {

constexpr int threads = 256;

__global__ void __launch_bounds__(threads)
    add_splits(const float* parts, int splits, unsigned count, int slices, const __grid_constant__ Output c) {
  const unsigned thread = blockIdx.x * threads + threadIdx.x;
  const unsigned index = thread / slices, size = c.rows * c.cols, minor = c.row_major ? c.cols : c.rows;
  const auto matrix = static_cast<int>(index / size), slice = static_cast<int>(thread % slices);
  const auto slow = static_cast<int>(index % size / minor), fast = static_cast<int>(index % minor);
  gpu::await_predecessor();
  gpu::release_successor();

  constexpr int in_flight = 8;
  float sum[1] = {};
  for (int first = slice; first < splits && index < count; first += in_flight * slices) {
    float terms[in_flight] = {};
#pragma unroll
    for (int i = 0; i < in_flight; ++i) {
      const int split = first + i * slices;
      if (split < splits) terms[i] = parts[(matrix * splits + split) * size + index % size];
    }
    sum[0] +=
        ((terms[0] + terms[1]) + (terms[2] + terms[3])) + ((terms[4] + terms[5]) + (terms[6] + terms[7]));
  }
  sum[0] = gpu::sum_lanes(sum[0], slices);
  if (slice == 0 && index < count)
    write(c, matrix, c.row_major ? Walk{slow, fast, 1, true} : Walk{fast, slow, 1, false}, sum);
}

}  // namespace

void launch_adding(const gpu::Scope& scope, const Work& work, const Output& c) {
  const int count = work.batch * c.rows * c.cols;
  const auto slices = static_cast<int>(std::bit_ceil<unsigned>(std::min(ceil_div(work.splits, 16), 32)));
  scope.launch(add_splits, {.blocks = ceil_div(count * slices, threads), .threads = threads, .early = true},
               work.c.data, work.splits, count, slices, c);
}

}  // namespace indwell::product
