#include <algorithm>

#include "core/cuda/runtime.hpp"
#include "core/gpu.hpp"
#include "core/portable.hpp"

namespace indwell::gpu {
namespace {

constexpr int threads = 512;

// Threads stride over the values, and never synchronise: all that write the flag write the same.
template <class Value>
__global__ void flag_non_finite(const Value* values, std::int64_t count, int* flag) {
  bool finite = true;
  const std::int64_t stride = std::int64_t{gridDim.x} * threads;
#pragma unroll 4
  for (std::int64_t i = std::int64_t{blockIdx.x} * threads + threadIdx.x; i < count; i += stride) {
    finite &= ::fabs(values[i]) < INFINITY;
  }
  if (!finite) *flag = 1;
}

}  // namespace

template <class Value>
bool all_finite(Scope& scope, const Value* values, std::int64_t count) {
  int* flag = scope.zeros<int>(1);
  const auto blocks = std::min<std::int64_t>(ceil_div<std::int64_t>(count, threads), 1024);
  scope.launch(flag_non_finite<Value>, {.blocks = static_cast<int>(blocks), .threads = threads}, values,
               count, flag);
  return scope.download(flag, 1)[0] == 0;
}

template bool all_finite(Scope&, const float*, std::int64_t);
template bool all_finite(Scope&, const double*, std::int64_t);

bool all_finite(MatrixView matrix, void* stream) {
  if (matrix.size() == 0) return true;
  Scope scope(matrix.device, stream);
  return all_finite(scope, matrix.data, matrix.size());
}

}  // namespace indwell::gpu
