// A call's arguments, checked, with their defaults filled in.
#pragma once

#include "core/layout.hpp"
#include "indwell/stencil.hpp"
#include "stencil/formula.hpp"

namespace indwell::stepping {

/// What a step computes, and when steps end.
struct Rule {
  Coefficients coefficients;
  Boundaries boundaries;
  /// Absent only with a tolerance.
  std::optional<std::int64_t> steps;
  std::optional<double> tolerance;
  /// 0 if there are no snapshots.
  std::int64_t snapshot_every;
  bool check_finite;

  explicit Rule(const StencilOptions& options);

  /// Whether a step can make the largest magnitude in a grid larger, a source and rounding aside.
  [[nodiscard]] bool amplifies() const { return gain() > 1 + 1e-6; }
  /// The sum of the coefficients' magnitudes.
  [[nodiscard]] double gain() const;
};

/// Refuses coefficients that `Value` cannot hold.
template <class Value>
Weights<Value> rounded(const Coefficients& coefficients);

template <class Value>
layout::Axes axes_of(const Grid<Value>& grid) {
  const auto &shape = grid.shape, &strides = grid.strides;
  return {{{shape[0], strides[0]}, {shape[1], strides[1]}, {shape[2], strides[2]}}};
}

template <class Value>
bool is_dense(const Grid<Value>& grid) {
  return grid.strides == Grid<Value>{.shape = grid.shape}.strides;
}

template <class Value>
struct Grids {
  Grid<const Value> input;
  Grid<Value> output;
  /// Has no data if there is none.
  Grid<const Value> source;
  /// The GPU that holds any of them, or else the host.
  Device home = Device::cpu();

  Grids(Grid<const Value> given_input, Grid<Value> given_output, Grid<const Value> given_source);

  [[nodiscard]] bool overlaps_output(const Grid<const Value>& grid) const {
    return grid.data != nullptr && layout::same_memory(grid.device, output.device) &&
           layout::spans_meet<Value>(grid.data, layout::Span(axes_of(grid)), output.data,
                                     layout::Span(axes_of(output)));
  }
};

}  // namespace indwell::stepping
