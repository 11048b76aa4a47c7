#include "stencil/job.hpp"

#include <fmt/format.h>

#include <limits>
#include <numeric>

#include "indwell/error.hpp"
#include "io/npy.hpp"

namespace indwell {

Coefficients heat(double rate) {
  constexpr double limit = 1.0 / 6, limit_to_six_digits = 0.166667;
  if (std::isnan(rate) || rate < 0 || rate > limit_to_six_digits) {
    throw InputError(
        fmt::format("a heat rate of {} is unstable; use one from 0 up to the limit of 1/6 (0.166667), and "
                    "take more steps",
                    rate));
  }
  const double centre = rate < limit ? 1 - 6 * rate : 0, side = std::min(rate, limit);
  return {centre, side, side, side, side, side, side};
}

namespace stepping {
namespace {

std::string text_of(const Extents& shape) {
  return fmt::format("{} x {} x {}", shape[0], shape[1], shape[2]);
}

template <class Value>
void check_grid(const Grid<const Value>& grid, const char* name, const Extents& shape) {
  if (grid.shape != shape) {
    throw InputError(fmt::format("the input is {}, but the {} is {}; give it the input's shape",
                                 text_of(shape), name, text_of(grid.shape)));
  }
  if (!layout::could_fit_in_memory(axes_of(grid), sizeof(Value))) {
    throw InputError(fmt::format("the {} ({}) is larger than any memory; check its shape and strides", name,
                                 text_of(shape)));
  }
  if (grid.data == nullptr) {
    throw InputError(
        fmt::format("the {} is {}, but its data is null; point it at the values", name, text_of(shape)));
  }
}

template <class Value>
double sum_of(const std::array<Value, 7>& weights) {
  return std::accumulate(weights.begin(), weights.end(), 0.0);
}

bool averages(const Coefficients& coefficients) {
  return std::ranges::min(coefficients) >= 0 && std::abs(sum_of(coefficients) - 1) < 1e-6;
}

/// Rounded one by one, an average's weights miss their sum by up to 3e-8, and every step would gain or lose
/// that share of the heat. An axis's two weights move together, so that they stay symmetric.
void restore_sum(std::array<float, 7>& weights, const Coefficients& exact) {
  constexpr double most_nudge = 4 * std::numeric_limits<float>::epsilon();
  for (const auto& [first, count] : {std::pair{5, 2}, {3, 2}, {1, 2}, {0, 1}}) {
    const double share = (sum_of(exact) - sum_of(weights)) / count;
    for (int index = first; index < first + count; ++index) {
      weights[index] = static_cast<float>(std::clamp(weights[index] + share, exact[index] * (1 - most_nudge),
                                                     exact[index] * (1 + most_nudge)));
    }
  }
}

}  // namespace

Rule::Rule(const StencilOptions& options)
    : coefficients(options.coefficients.value_or(laplacian)),
      boundaries(
          options.boundaries.value_or(on_all_axes(options.coefficients ? Boundary::fixed : Boundary::zero))),
      steps(options.until ? options.steps : options.steps.value_or(1)),
      tolerance(options.until),
      snapshot_every(options.snapshot ? options.snapshot_every : 0),
      // NaN would make the test of the change mean nothing.
      check_finite(options.check_finite || options.until) {
  if (steps && *steps < 0) throw InputError(fmt::format("cannot take {} steps; ask for 0 or more", *steps));
  if (tolerance && (!std::isfinite(*tolerance) || *tolerance < 0)) {
    throw InputError(
        fmt::format("cannot step until a change of {}; give a finite tolerance of 0 or more", *tolerance));
  }
  if (tolerance && steps == 0)
    throw InputError("until needs a step to measure a change; allow more steps, or set no limit");
  if (options.snapshot_every < 0) {
    throw InputError(
        fmt::format("cannot take a snapshot every {} steps; give a positive number, or 0 for none",
                    options.snapshot_every));
  }
  if (std::ranges::max(boundaries) > Boundary::insulated) {
    throw InputError("a boundary is of no known kind; use fixed, zero, periodic or insulated");
  }
}

double Rule::gain() const {
  return std::accumulate(coefficients.begin(), coefficients.end(), 0.0,
                         [](double sum, double weight) { return sum + std::abs(weight); });
}

template <class Value>
Weights<Value> rounded(const Coefficients& coefficients) {
  std::array<Value, 7> weights;
  for (int index = 0; index < 7; ++index) {
    if (std::isnan(coefficients[index]) ||
        std::abs(coefficients[index]) > std::numeric_limits<Value>::max()) {
      throw InputError(fmt::format("coefficient c{} is {}; give a finite number within {}'s range", index,
                                   coefficients[index], io::type_name<Value>));
    }
    weights[index] = static_cast<Value>(coefficients[index]);
  }
  if constexpr (std::same_as<Value, float>) {
    if (averages(coefficients)) restore_sum(weights, coefficients);
  }
  return {weights[0], weights[1], weights[2], weights[3], weights[4], weights[5], weights[6]};
}

template <class Value>
Grids<Value>::Grids(Grid<const Value> given_input, Grid<Value> given_output, Grid<const Value> given_source)
    : input(given_input), output(given_output), source(given_source) {
  if (std::ranges::min(input.shape) < 3) {
    throw InputError(fmt::format("the grid is {}, too thin for a stencil; give every axis at least 3 cells",
                                 text_of(input.shape)));
  }
  check_grid<Value>(input, "input", input.shape);
  check_grid<Value>(output, "output", input.shape);
  if (source.data != nullptr) check_grid<Value>(source, "source", input.shape);
  if (layout::overlaps_itself(axes_of(output))) {
    throw InputError(
        "the output's strides make it overlap or interleave with itself; use a dense array, or a slice of "
        "one");
  }
  for (const Device device : {input.device, output.device, source.data != nullptr ? source.device : home}) {
    if (!device.is_cuda()) continue;
    if (home.is_cuda() && device != home) {
      throw InputError(
          fmt::format("the grids are on both {} and {}; move them to one GPU", home.name(), device.name()));
    }
    home = device;
  }
}

template Weights<float> rounded(const Coefficients&);
template Weights<double> rounded(const Coefficients&);
template struct Grids<float>;
template struct Grids<double>;

}  // namespace stepping
}  // namespace indwell
