#include <algorithm>
#include <vector>

#include "indwell/error.hpp"
#include "matmul/product.hpp"

namespace indwell::product {

void multiply_on_cpu(const Product& product, const RunOptions& run) {
  const auto& [a, b, c, options] = product;
  std::vector<double> sums(c.cols);
  for (std::int64_t index = 0; index < c.batch; ++index) {
    for (std::int64_t row = 0; row < c.rows; ++row) {
      if (row % 64 == 63 && run.cancelled && run.cancelled()) throw Cancelled();
      std::ranges::fill(sums, 0);
      for (std::int64_t k = 0; k < a.cols; ++k) {
        const double factor = a.data[index * a.batch_stride + row * a.row_stride + k * a.col_stride];
        const float* right = b.data + (index * b.batch_stride + k * b.row_stride);
        for (std::int64_t col = 0; col < c.cols; ++col) sums[col] += factor * right[col * b.col_stride];
      }
      for (std::int64_t col = 0; col < c.cols; ++col) {
        float& out = c.data[index * c.batch_stride + row * c.row_stride + col * c.col_stride];
        out = static_cast<float>(options.alpha * sums[col] + (options.beta == 0 ? 0 : options.beta * out));
      }
    }
  }
}

}  // namespace indwell::product
