// Operands for tests: how they lie in memory, and what they hold.
#pragma once

#include <array>
#include <vector>

#include "indwell/matmul.hpp"

namespace indwell::matmul_test {

struct Layout {
  bool by_columns = false;
  int step = 1;    ///< between neighbours in a line, which is a row unless `by_columns`
  int gap = 0;     ///< after each line, and again after each matrix
  int margin = 0;  ///< before the first value and after the last, which also spoils the alignment
  /// Each multiplies a stride: -1 reverses an axis, and 0 repeats one value along it.
  int row_sign = 1, col_sign = 1, batch_sign = 1;
};

/// Matrices in a block of memory that ends where they and their margin do, and that is NaN between them.
class Array {
 public:
  Array(std::int64_t batch, std::int64_t rows, std::int64_t cols, const Layout& layout = {});

  /// A batch of 1 answers for every `index`.
  float& operator()(std::int64_t index, std::int64_t row, std::int64_t col) {
    return memory[place(index, row, col)];
  }
  float operator()(std::int64_t index, std::int64_t row, std::int64_t col) const {
    return memory[place(index, row, col)];
  }
  [[nodiscard]] const Strided<float>& shape() const { return shape_; }
  /// A copy of the memory on `device`.
  [[nodiscard]] Matrix placed_on(Device device) const;
  /// The matrices in such a copy.
  [[nodiscard]] Strided<float> in(Matrix& copy) const;
  /// Takes the values back from such a copy.
  void read(const Matrix& copy);

  template <class Visit>
  void for_each(Visit visit) const {
    for (std::int64_t index = 0; index < shape_.batch; ++index) {
      for (std::int64_t row = 0; row < shape_.rows; ++row) {
        for (std::int64_t col = 0; col < shape_.cols; ++col) visit(index, row, col);
      }
    }
  }

  std::vector<float> memory;

 private:
  [[nodiscard]] std::int64_t place(std::int64_t index, std::int64_t row, std::int64_t col) const {
    return origin_ + (shape_.batch == 1 ? 0 : index * shape_.batch_stride) + row * shape_.row_stride +
           col * shape_.col_stride;
  }

  Strided<float> shape_;
  std::int64_t origin_;
};

enum class Kind : std::uint8_t {
  normal,
  positive,
  integers,          ///< whose sums are exact, though float16 cannot hold them
  huge_factor,       ///< `a` reaches the largest float
  huge_sums,         ///< the sums come near it
  overflowing,       ///< some pass it
  tiny_factor,       ///< `a` is just above the smallest normal float
  subnormal_factor,  ///< `b` is below it
  subnormal_sums,
  huge_times_tiny,
  scaled_lines,  ///< the rows of `a` and the columns of `b` each have their own magnitude
  wide_lines,    ///< each spans 30 orders of magnitude
  balanced,      ///< `a * D` times `inverse(D) * b`, where the diagonal `D` spans as many
  selected,      ///< wide rows times columns that each pick one value
  permuted,      ///< normal rows times such columns
  sparse,        ///< nine values in ten are zero
  graph,         ///< the same, with ones
  drowned,       ///< only equal values count, and they are ten billion times smaller than their neighbours
  not_finite,    ///< a few infinities and NaN, and zeros that meet them
};

inline constexpr auto kinds = [] {
  std::array<Kind, static_cast<int>(Kind::not_finite) + 1> all{};
  for (std::size_t i = 0; i < all.size(); ++i) all[i] = static_cast<Kind>(i);
  return all;
}();

void fill(Kind kind, std::uint64_t seed, Array& a, Array& b);

bool same_bits(const std::vector<float>& one, const std::vector<float>& other);

}  // namespace indwell::matmul_test
