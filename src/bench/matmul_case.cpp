#include "bench/matmul_case.hpp"

#include <algorithm>
#include <cmath>

#include "core/random.hpp"
#include "matmul/check/expected.hpp"

namespace indwell::bench {
namespace {

Random random_for(std::uint64_t use) { return Random(0, Purpose::synthetic_data).branch(use); }

Matrix uniform_matrix(std::int64_t rows, std::int64_t cols, Random random) {
  Matrix matrix(rows, cols);
  for (std::int64_t i = 0; i < matrix.size(); ++i) matrix.data()[i] = 2 * random.uniform(i) - 1;
  return matrix;
}

/// One index from each of up to `most` equal stretches, with the first and the last among them.
std::vector<std::int64_t> sample(std::int64_t extent, std::int64_t most, Random random) {
  const std::int64_t count = std::min(extent, most);
  std::vector<std::int64_t> indices(count);
  for (std::int64_t i = 1; i + 1 < count; ++i)
    indices[i] = i * extent / count + static_cast<std::int64_t>(random.bits(i) % (extent / count));
  indices.back() = extent - 1;
  return indices;
}

}  // namespace

MatmulCase::MatmulCase(ProductShape shape)
    : shape_(shape),
      a_(uniform_matrix(shape.m, shape.k, random_for(0))),
      b_(uniform_matrix(shape.k, shape.n, random_for(1))),
      rows_(sample(shape.m, shape.small() ? shape.m : 64, random_for(2))),
      cols_(sample(shape.n, shape.small() ? shape.n : 64, random_for(3))),
      exact_(rows_.size() * cols_.size()),
      sizes_(exact_.size()) {
  std::vector<double> right(cols_.size());
  for (std::int64_t k = 0; k < shape.k; ++k) {
    std::ranges::transform(cols_, right.begin(), [&](std::int64_t col) { return b_(k, col); });
    for (std::size_t i = 0; i < rows_.size(); ++i) {
      const double left = a_(rows_[i], k);
      for (std::size_t j = 0; j < right.size(); ++j) {
        exact_[i * right.size() + j] += left * right[j];
        sizes_[i * right.size() + j] += std::abs(left * right[j]);
      }
    }
  }
}

MatmulResult MatmulCase::judge(std::string implementation, Device device, double seconds,
                               MatrixView c) const {
  const double allowance = product::rounding_allowance(shape_.k);
  double squared_error = 0, squared_norm = 0;
  bool correct = true;
  for (std::size_t i = 0; const std::int64_t row : rows_) {
    for (const std::int64_t col : cols_) {
      const double error = c.data[row * c.cols + col] - exact_[i];
      squared_error += error * error;
      squared_norm += exact_[i] * exact_[i];
      correct = std::abs(error) <= allowance * sizes_[i++] && correct;
    }
  }
  return {
      std::move(implementation), device, shape_, seconds, std::sqrt(squared_error / squared_norm), correct};
}

}  // namespace indwell::bench
