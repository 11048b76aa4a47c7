#include <algorithm>

#include "core/cuda/runtime.hpp"
#include "core/gpu.hpp"
#include "core/portable.hpp"

namespace indwell::gpu {
namespace {

constexpr int threads = 512;

// Threads stride over the values, and never synchronise: all that write the flag write the same.
__global__ void flag_non_finite(const float* values, std::int64_t count, int* flag) {
  bool finite = true;
  const std::int64_t stride = std::int64_t{gridDim.x} * threads;
#pragma unroll 4
  for (std::int64_t i = std::int64_t{blockIdx.x} * threads + threadIdx.x; i < count; i += stride) {
    finite &= abs(values[i]) < INFINITY;
  }
  if (!finite) *flag = 1;
}

}  // namespace

bool all_finite(MatrixView matrix, void* stream) {
  if (matrix.size() == 0) return true;
  Scope scope(matrix.device, stream);
  int* flag = scope.zeros<int>(1);
  const auto blocks = std::min<std::int64_t>(ceil_div<std::int64_t>(matrix.size(), threads), 1024);
  scope.launch(flag_non_finite, {.blocks = static_cast<int>(blocks), .threads = threads}, matrix.data,
               matrix.size(), flag);
  return scope.download(flag, 1)[0] == 0;
}

}  // namespace indwell::gpu
