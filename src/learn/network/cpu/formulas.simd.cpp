// The shared activations, losses and update rules, run over arrays.
#include "core/vec.hpp"
#include "learn/network/cpu/kernels.hpp"
#include "learn/network/loss.hpp"

namespace indwell::network::cpu {
namespace {

using simd::lanes;
using simd::Vec;

HWY_FLATTEN void activate_all(Activation kind, Target values, Target slopes, int rows, int columns) {
  with_activation(kind, [=](auto constant) {
    for (int i = 0; i < rows; ++i) {
      for (int j = 0; j < columns; j += lanes) {
        const auto [value, slope] = activate<decltype(constant)::value>(Vec::load(values[i] + j));
        value.store(values[i] + j);
        if (slopes.data != nullptr) slope.store(slopes[i] + j);
      }
    }
  });
}

/// One vector's worth of the rows of data.
class RowGroup {
 public:
  RowGroup(const Outputs& outputs, int row) : outputs_(outputs), row_(row) {}

  [[nodiscard]] Vec value(int output) const { return Vec::load(outputs_.values[output] + row_); }
  void replace(int output, Vec value) const { value.store(outputs_.values[output] + row_); }

  [[nodiscard]] Vec target(int output) const {
    if (outputs_.loss != Loss::softmax_cross_entropy) return Vec::load(outputs_.targets[output] + row_);
    return select(Vec::load(outputs_.targets[0] + row_) == Vec(static_cast<float>(output)), Vec(1), Vec(0));
  }

  /// Lanes past the last row weigh nothing, and may hold anything.
  [[nodiscard]] Vec weighted(Vec x) const {
    const Vec weight = Vec::load(outputs_.weights + row_);
    return select(Vec(0) < weight, weight * x, Vec(0));
  }

  /// With no `log_sum`, which decisions do not need.
  [[nodiscard]] RowSummary<Vec> largest() const {
    Vec largest = value(0);
    for (int output = 1; output < outputs_.outputs; ++output) largest = max(largest, value(output));
    return {largest, Vec(0)};
  }

  [[nodiscard]] RowSummary<Vec> summary() const {
    const RowSummary<Vec> row = largest();
    if (outputs_.loss != Loss::softmax_cross_entropy) return row;
    Vec sum(0);
    for (int output = 0; output < outputs_.outputs; ++output) sum = sum + exp(value(output) - row.largest);
    return {row.largest, log(sum)};
  }

 private:
  Outputs outputs_;
  int row_;
};

HWY_FLATTEN void differentiate(const Outputs& outputs, float* losses) {
  const Loss loss = outputs.loss;
  for (int row = 0; row < outputs.rows; row += lanes) {
    const RowGroup group(outputs, row);
    const RowSummary<Vec> summary = group.summary();
    Vec sum(0);
    for (int output = 0; output < outputs.outputs; ++output) {
      const Vec z = group.value(output), y = group.target(output);
      sum = sum + output_loss(loss, z, y, summary);
      group.replace(output, group.weighted(output_mean(loss, z, summary) - y));
    }
    group.weighted(sum).store(losses + row);
  }
}

HWY_FLATTEN void score(const Outputs& outputs, const float* scales, float* errors) {
  for (int row = 0; row < outputs.rows; row += lanes) {
    const RowGroup group(outputs, row);
    const RowSummary<Vec> summary = group.largest();
    Vec sum(0);
    for (int output = 0; output < outputs.outputs; ++output) {
      const Vec scale(is_classification(outputs.loss) ? 1 : scales[output]);
      sum = sum + output_error(outputs.loss, group.value(output), group.target(output), summary, scale);
    }
    group.weighted(row_error(outputs.loss, sum)).store(errors + row);
  }
}

HWY_FLATTEN void answer(const Outputs& outputs, Answer kind) {
  const Loss loss = outputs.loss;
  for (int row = 0; row < outputs.rows; row += lanes) {
    const RowGroup group(outputs, row);
    const RowSummary<Vec> summary = kind == Answer::means ? group.summary() : group.largest();
    Vec first_picked(0);
    for (int output = outputs.outputs - 1; output >= 0; --output) {
      const Vec z = group.value(output);
      const Vec result =
          kind == Answer::means ? output_mean(loss, z, summary) : output_decision(loss, z, summary);
      group.replace(output, result);
      first_picked = select(Vec(0) < result, Vec(static_cast<float>(output)), first_picked);
    }
    if (kind == Answer::classes && loss == Loss::softmax_cross_entropy) group.replace(0, first_picked);
  }
}

/// Takes copies, which no store can alias, so that the factors stay in registers.
template <Rule Kind>
float update_by(const Update block, const StepFactors step, float rate) {
  Vec squares(0);
  for (int i = 0; i < block.rows; ++i) {
    Vec row_squares(0);
    const std::ptrdiff_t row = i * block.parameters.stride;
    for (std::ptrdiff_t at = row; at < row + block.columns; at += lanes) {
      Vec parameter = Vec::load(block.parameters.data + at);
      Vec first = moment_count(Kind) > 0 ? Vec::load(block.first_moment + at) : Vec(0);
      Vec second = moment_count(Kind) > 1 ? Vec::load(block.second_moment + at) : Vec(0);
      row_squares = row_squares + parameter * parameter;
      update<Kind>(parameter, first, second, Vec::load(block.gradient + at), step, rate, block.penalty);
      parameter.store(block.parameters.data + at);
      if constexpr (moment_count(Kind) > 0) first.store(block.first_moment + at);
      if constexpr (moment_count(Kind) > 1) second.store(block.second_moment + at);
    }
    squares = squares + row_squares;
  }
  return sum_of_lanes(squares);
}

HWY_FLATTEN float update_all(Rule rule, const Update& block, const StepFactors& step, float rate) {
  float squares = 0;
  with_rule(rule, [&](auto constant) { squares = update_by<decltype(constant)::value>(block, step, rate); });
  return squares;
}

}  // namespace

template <>
FormulaKernels formula_kernels<simd::level>() {
  return {activate_all, differentiate, score, answer, update_all};
}

}  // namespace indwell::network::cpu
