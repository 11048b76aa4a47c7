#pragma once

#include <memory>

#include "core/cuda/runtime.hpp"

namespace indwell::bench {

/// cuBLAS's SGEMM and SGEMV, in its default mode, which does not use TF32. The library is loaded at run time.
class Cublas {
 public:
  /// Works on the scope's stream, in workspace that the scope owns. Throws if no cuBLAS can be used.
  explicit Cublas(gpu::Scope& scope);

  /// Queues `c = a * b`. All three are on the card.
  void queue_product(MatrixView a, MatrixView b, float* c) const;
  /// Queues `y = a * x`, for vectors.
  void queue_product(MatrixView a, const float* x, float* y) const;

 private:
  std::unique_ptr<void, int (*)(void*)> handle_{nullptr, nullptr};
  int (*sgemm_)(void* handle, int transpose_a, int transpose_b, int m, int n, int k, const float* alpha,
                const float* a, int a_stride, const float* b, int b_stride, const float* beta, float* c,
                int c_stride) = nullptr;
  int (*sgemv_)(void* handle, int transpose, int m, int n, const float* alpha, const float* a, int a_stride,
                const float* x, int x_step, const float* beta, float* y, int y_step) = nullptr;
};

}  // namespace indwell::bench
