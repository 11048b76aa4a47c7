// The stencil's ladder: from a plain loop, through four textbook kernels, to indwell's.
#pragma once

#include <string>
#include <vector>

#include "indwell/stencil.hpp"

namespace indwell::bench {

enum class StencilMode : std::uint8_t { all, sequential, naive, shared, coarsened, register_window, tuned };

constexpr auto names_of(StencilMode) {
  return std::array<std::string_view, 7>{"all",       "sequential", "naive", "shared",
                                         "coarsened", "register",   "tuned"};
}

/// They all differ, so that a neighbour in the wrong place shows. They are exact in float32, and average.
inline constexpr Coefficients ladder_coefficients = {22.0 / 64, 3.0 / 64, 11.0 / 64, 5.0 / 64,
                                                     9.0 / 64,  6.0 / 64, 8.0 / 64};

struct StencilSettings {
  StencilMode mode = StencilMode::all;
  Extents shape = {256, 256, 256};
  /// For the product's second row. Every other takes one step.
  std::int64_t steps = 100;
  /// With `auto`, the rungs of the CPU run, and those of a GPU if there is one.
  RunOptions run;
};

struct StencilRung {
  std::string implementation;
  Device device;
  std::int64_t steps = 1;
  /// Steps one dense host grid into another, with fixed boundaries. Gives the seconds that takes when warm,
  /// with the grids on the device.
  std::function<double(Grid<const float> input, Grid<float> output)> time = {};
};

struct StencilTiming {
  std::string implementation;
  Device device;
  Extents shape = {};
  std::int64_t steps = 1;
  double seconds = 0;
  double error = 0;  ///< the largest difference from float64 in any cell, or NaN
  bool correct = false;

  [[nodiscard]] double gcells() const {
    return 1e-9 * static_cast<double>(shape[0] * shape[1] * shape[2]) * static_cast<double>(steps) / seconds;
  }
  /// Seven multiplications and six additions a cell.
  [[nodiscard]] double gflops() const { return 13 * gcells(); }
  /// A read and a write a cell.
  [[nodiscard]] double gb_per_second() const { return 8 * gcells(); }
};

/// The rungs that can run here, those of one step first. Tells `skipped` of the others, and throws if the
/// settings cannot be met.
std::vector<StencilRung> stencil_rungs(const StencilSettings& settings,
                                       const std::function<void(const std::string&)>& skipped);

/// Times each rung, on an output full of NaN, and checks every cell. Returns whether all were right.
bool climb(const std::vector<StencilRung>& rungs, const StencilSettings& settings,
           const std::function<void(const StencilTiming&)>& report);

/// A GPU's `StencilRung::time`. Call it under `if constexpr (gpu::built)`.
double time_stencil_on_gpu(StencilMode mode, Device card, std::int64_t steps, Grid<const float> input,
                           Grid<float> output);

}  // namespace indwell::bench
