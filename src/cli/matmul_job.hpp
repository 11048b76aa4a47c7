#pragma once

#include "cli/command.hpp"
#include "io/array/array.hpp"
#include "matmul/check/expected.hpp"

namespace indwell {
constexpr auto names_of(Precision) { return spelt("float32", "tf32", "bfloat16"); }
}  // namespace indwell

namespace indwell::cli {

struct MatmulArguments {
  Common common;
  std::string a, b;
  std::optional<std::string> start, expected, output;
  bool transpose_a = false, transpose_b = false;
  float alpha = 1;
  std::optional<float> beta;
  Precision precision = Precision::float32;
  std::optional<int> decimals;

  [[nodiscard]] std::vector<std::string> inputs() const {
    return {a, b, start.value_or(""), expected.value_or("")};
  }
};

/// The product of two files, with their dimensions paired as NumPy's matmul pairs them.
class MatmulJob {
 public:
  /// Reads the operands, and refuses shapes that do not fit.
  explicit MatmulJob(const MatmulArguments& arguments);

  [[nodiscard]] const io::Shape& shape() const { return shape_; }
  [[nodiscard]] std::int64_t depth() const { return claim_.a.cols; }
  [[nodiscard]] const std::vector<std::string>& notes() const { return notes_; }
  /// Dense. It has its extents from the start, and its values after `multiply`.
  [[nodiscard]] const Strided<const float>& result() const { return claim_.result; }

  /// Whether `array` has the result's shape. Text can hold a vector only as a matrix.
  template <class Value>
  [[nodiscard]] bool fits(const io::Array<Value>& array) const {
    return array.shape == shape_ || (array.stored_as == "text" && result().batch == 1 &&
                                     array.shape == io::Shape{result().rows, result().cols});
  }

  /// Makes room for the result, or refuses if the job would not fit in memory.
  void allocate();
  Device multiply();
  [[nodiscard]] product::Verdict check(const io::Array<double>& expected) const;

 private:
  io::Array<float> read(const std::string& path);
  void pair_shapes();
  template <class Value>
  [[nodiscard]] Strided<const Value> like_result(const io::Array<Value>& array) const;

  const MatmulArguments& arguments_;
  std::vector<std::string> notes_;
  io::Array<float> a_, b_, start_;
  io::Shape shape_;
  product::Claim claim_;
  Matrix values_;
};

}  // namespace indwell::cli
