// The SIMD kernels. Each works on whole vectors, so the rows of its operands are padded (see `Grid`).
#pragma once

#include <cstddef>

#include "core/simd.hpp"
#include "learn/network/engine.hpp"

namespace indwell::network::cpu {

/// Rows of floats, `stride` apart.
template <class T>
struct Strided {
  T* data = nullptr;
  std::ptrdiff_t stride = 0;

  INDWELL_PORTABLE T* operator[](std::ptrdiff_t row) const { return data + row * stride; }
  [[nodiscard]] INDWELL_PORTABLE Strided at(std::ptrdiff_t row, std::ptrdiff_t column = 0) const {
    return {(*this)[row] + column, stride};
  }
  INDWELL_PORTABLE operator Strided<const T>() const { return {data, stride}; }
};
using Source = Strided<const float>;
using Target = Strided<float>;

/// An operand that is read one float at a time, and so may lie either way round.
struct Scalars {
  const float* data = nullptr;
  std::ptrdiff_t row_step = 0, depth_step = 1;

  static Scalars of(Source source) { return {source.data, source.stride, 1}; }
  static Scalars transposed(Source source) { return {source.data, 1, source.stride}; }
};

/// What becomes of a product's `sum`, while it is still in a register.
enum class Finish : std::uint8_t {
  store,             ///< out = sum
  add,               ///< out += sum
  column_bias,       ///< out = sum + bias[column]
  column_bias_relu,  ///< out = relu(sum + bias[column])
  row_bias,          ///< out = sum + bias[row]
  times_slope,       ///< out *= sum
  times_relu_slope,  ///< out = sum times the slope of the ReLU whose value `out` holds
};

/// `out` is rows x columns. The order of an element's additions depends on nothing but `depth`.
struct Product {
  Scalars left;
  Source right;
  Target out;
  int rows = 0, columns = 0, depth = 0;
  Finish finish = Finish::store;
  const float* bias = nullptr;
};

struct ProductKernels {
  int lanes;
  /// `left` (rows x depth) times `right` (depth x columns).
  void (*multiply)(const Product& product);
  /// `left` (rows x depth, contiguous along depth) times the transpose of `right` (columns x depth).
  void (*dot)(const Product& product);
  void (*transpose)(Source source, Target target, int rows, int columns);
  void (*add)(Source source, Target sum, int rows, int columns);
};

/// The last layer's values: a row for each output and a column for each row of data, so that each lane of a
/// vector works on its own row of data, however few the outputs are.
struct Outputs {
  Loss loss;
  Target values;
  Source targets;  ///< as `values`; for softmax, one row of class numbers
  const float* weights;
  int outputs, rows;
};

/// A rectangle of parameters and what moves them. All four have the same stride.
struct Update {
  Target parameters;
  float *first_moment, *second_moment;
  const float* gradient;
  int rows, columns;
  Penalty penalty;
};

struct FormulaKernels {
  /// Replaces `values` by their activations, and writes the slopes, if their data is not null.
  void (*activate)(Activation kind, Target values, Target slopes, int rows, int columns);
  /// Replaces the values by the weighted loss's derivatives, and writes each row's weighted loss.
  void (*differentiate)(const Outputs& outputs, float* losses);
  /// Writes each row's weighted validation error.
  void (*score)(const Outputs& outputs, const float* scales, float* errors);
  /// Replaces the values by answers; softmax classes go in the first output's place.
  void (*answer)(const Outputs& outputs, Answer answer);
  /// Returns the sum of the squared parameters before the step.
  float (*update)(Rule rule, const Update& update, const StepFactors& step, float rate);
};

template <SimdLevel Level>
ProductKernels product_kernels();
template <SimdLevel Level>
FormulaKernels formula_kernels();

struct Kernels : ProductKernels, FormulaKernels {
  static Kernels for_this_cpu();
};

}  // namespace indwell::network::cpu
