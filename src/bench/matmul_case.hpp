#pragma once

#include "bench/matmul.hpp"
#include "indwell/matrix.hpp"

namespace indwell::bench {

/// Operands that are uniform in [-1, 1), and their product in float64: all of it for a small shape, and
/// otherwise where 64 rows and 64 columns cross.
class MatmulCase {
 public:
  explicit MatmulCase(ProductShape shape);

  [[nodiscard]] ProductShape shape() const { return shape_; }
  [[nodiscard]] MatrixView a() const { return a_; }
  [[nodiscard]] MatrixView b() const { return b_; }

  /// Verifies `c`, which is on the host.
  [[nodiscard]] MatmulResult judge(std::string implementation, Device device, double seconds,
                                   MatrixView c) const;

 private:
  ProductShape shape_;
  Matrix a_, b_;
  std::vector<std::int64_t> rows_, cols_;
  std::vector<double> exact_, sizes_;  ///< AB and |A||B|, at `rows_` and `cols_`
};

}  // namespace indwell::bench
