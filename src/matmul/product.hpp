// What the front hands to a device's engine.
#pragma once

#include "indwell/matmul.hpp"

namespace indwell::gpu {
class Scope;
}

namespace indwell::product {

/// A checked product whose operands are all on the engine's device. `c` is not empty and overlaps nothing.
/// All three have the same `batch`; a shared input has a `batch_stride` of 0. The depth is 0 if `alpha` is,
/// and `alpha` is 0 if the depth is.
struct Product {
  Strided<const float> a, b;
  Strided<float> c;
  MatmulOptions options;

  [[nodiscard]] std::int64_t rows() const { return c.rows; }
  [[nodiscard]] std::int64_t cols() const { return c.cols; }
  [[nodiscard]] std::int64_t depth() const { return a.cols; }
  [[nodiscard]] std::int64_t batch() const { return c.batch; }
  [[nodiscard]] double multiply_adds() const {
    return static_cast<double>(batch() * rows() * cols()) * static_cast<double>(depth());
  }

  /// The same work, seen as the transposed `b` times the transposed `a`.
  [[nodiscard]] Product transposed() const {
    return {b.transposed(), a.transposed(), c.transposed(), options};
  }
};

void multiply_on_cpu(const Product& product, const RunOptions& run);

/// Queues the product on the scope's stream. If there is a `cancelled`, a product that takes more than one
/// launch's time is waited for piece by piece, so that it can be stopped.
void multiply_on_gpu(gpu::Scope& scope, const Product& product, const std::function<bool()>& cancelled);

}  // namespace indwell::product
