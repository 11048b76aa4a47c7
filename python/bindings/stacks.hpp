// NumPy's rules for a product of stacks of matrices, turned into the library's strided batches.
#pragma once

#include <vector>

#include "borrowed.hpp"
#include "indwell/matmul.hpp"

namespace indwell::python {

/// The extents of `a @ b`. Throws if the two do not fit.
class ProductShape {
 public:
  ProductShape(const Borrowed& a, const Borrowed& b);

  [[nodiscard]] std::span<const std::int64_t> extents() const { return {extents_.data(), rank_}; }
  /// Throws unless `out` has this shape, and a place of its own for each value.
  void check_fits(const Borrowed& out) const;

 private:
  std::size_t rank_ = 0;
  std::array<std::int64_t, most_axes> extents_;
};

/// A product as batches that the library takes. Batch axes merge where all three arrays' strides allow; the
/// longest that remains is the library's, and any others are looped over.
class Batches {
 public:
  /// `out` has the product's shape.
  Batches(const Borrowed& a, const Borrowed& b, const Borrowed& out);

  [[nodiscard]] bool several() const { return !outer_.empty(); }
  /// Unless it `may_wait`, this only queues the work of a GPU that holds all three arrays.
  void multiply(const MatmulOptions& options, const RunOptions& run, bool may_wait) const;

 private:
  struct BatchAxis {
    std::int64_t extent = 1, a_stride = 0, b_stride = 0, c_stride = 0;
  };

  Strided<const float> a_, b_;
  Strided<float> c_;
  std::vector<BatchAxis> outer_;
};

}  // namespace indwell::python
