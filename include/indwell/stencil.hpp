#pragma once

#include <array>
#include <concepts>
#include <cstdint>
#include <functional>
#include <optional>

#include "indwell/device.hpp"

namespace indwell {

using Extents = std::array<std::int64_t, 3>;

/// Values on three axes, anywhere in memory that someone else owns. Cell `(i, j, k)` is
/// `data[i * strides[0] + j * strides[1] + k * strides[2]]`. Strides count values, and may be negative or, in
/// an input, zero. By default the grid is dense, and its last index varies fastest.
template <class Value>
struct Grid {
  Value* data = nullptr;
  Extents shape = {};
  Extents strides = {shape[1] * shape[2], shape[2], 1};
  Device device = Device::cpu();

  [[nodiscard]] constexpr std::int64_t size() const { return shape[0] * shape[1] * shape[2]; }

  template <std::same_as<const Value> Readable>
  constexpr operator Grid<Readable>() const {
    return {data, shape, strides, device};
  }
};

/// The weights of the cell itself, then of its neighbours at -1 and +1 along axis 0, axis 1 and axis 2.
using Coefficients = std::array<double, 7>;

inline constexpr Coefficients laplacian = {-6, 1, 1, 1, 1, 1, 1};

/// A step of heat diffusion: `1 - 6 * rate` for the cell, and `rate` for each neighbour. Refuses an unstable
/// rate, which is one below 0 or above 1/6.
Coefficients heat(double rate);

/// What happens at both ends of an axis. Where a `fixed` face meets a `zero` one, the edge is 0.
enum class Boundary : std::uint8_t {
  fixed,      ///< outer cells keep their values, and take no source
  zero,       ///< outer cells of each step's result are 0
  periodic,   ///< the two ends are neighbours
  insulated,  ///< a missing neighbour equals the cell itself
};

using Boundaries = std::array<Boundary, 3>;

constexpr Boundaries on_all_axes(Boundary boundary) { return {boundary, boundary, boundary}; }

struct StencilOptions {
  /// The Laplacian if there are none.
  std::optional<Coefficients> coefficients = {};
  /// By default `fixed`, or `zero` if no coefficients are given.
  std::optional<Boundaries> boundaries = {};
  /// By default 1. With `until` it is a limit, and by default there is none.
  std::optional<std::int64_t> steps = {};
  /// Stops after the first step that changes no cell by more than this. With no limit on the steps, a
  /// change that stops falling short of it is an error.
  std::optional<double> until = {};
  /// After each multiple of `snapshot_every` steps the output holds the grid, finished, and `snapshot` is
  /// called on the calling thread. It must not change the output.
  std::int64_t snapshot_every = 0;
  std::function<void(std::int64_t step)> snapshot = {};
  /// Whether NaN or infinity in the result is an error. With `until` it always is.
  bool check_finite = true;
};

struct StencilResult {
  /// The device that did the work.
  Device device;
  std::int64_t steps = 0;
  /// With `until`: the largest change of a cell in the last step, and whether that is within the tolerance.
  double change = 0;
  bool converged = false;
};

/// Steps `input` with a seven-point stencil, adds `source` in each step if it has data, and leaves the result
/// in `output`. All have one shape, with every extent at least 3. `output` may overlap `input`.
///
/// The bits of the result do not depend on the threads, the strides, or how steps are grouped into calls.
/// `run.progress` is told the steps done, their limit (0 if there is none) and, with `until`, the change.
///
/// If the grids are on the GPU that does the work, and there is no `check_finite`, `until`, snapshot or
/// callback, the call only queues the work on `run.stream`, and can be captured in a CUDA graph.
StencilResult stencil(Grid<const float> input, Grid<float> output, const StencilOptions& options = {},
                      Grid<const float> source = {}, const RunOptions& run = {});
StencilResult stencil(Grid<const double> input, Grid<double> output, const StencilOptions& options = {},
                      Grid<const double> source = {}, const RunOptions& run = {});

}  // namespace indwell
