#include "stencil/course.hpp"

#include "core/portable.hpp"

namespace indwell::stepping {
namespace {

/// Whole passes over memory, for most numbers of steps that an engine takes in one.
constexpr std::int64_t whole_passes = 24;

std::int64_t as_steps(double count) {
  return static_cast<std::int64_t>(std::min(count, static_cast<double>(endless)));
}

}  // namespace

std::int64_t leg_steps(std::int64_t left, double step_seconds) {
  constexpr double leg_seconds = 0.1;
  std::int64_t steps = as_steps(leg_seconds / step_seconds) / whole_passes * whole_passes;
  if (steps == 0) {
    // Fewer steps to a pass would slow a large grid down, so its legs may be longer.
    constexpr double longest_seconds = 0.8;
    steps = std::clamp<std::int64_t>(as_steps(longest_seconds / step_seconds), 1, whole_passes);
    while (whole_passes % steps != 0) --steps;
  }
  return left <= steps + steps / 2 ? left : steps;
}

std::int64_t settling_steps(const Rule& rule, const Extents& shape) {
  // Along an axis, the slowest mode decays by a factor of e^(pi^2) in extent^2 / rate steps. Faces that hold
  // their values drain every mode, and all such axes help. With none, the slowest axis sets the time.
  double drain = 0, slowest = 0;
  for (int axis = 0; axis < 3; ++axis) {
    const double rate =
        (std::abs(rule.coefficients[2 * axis + 1]) + std::abs(rule.coefficients[2 * axis + 2])) / 2;
    if (rate == 0) continue;
    const double steps = std::pow(static_cast<double>(shape[axis]), 2) / rate;
    slowest = std::max(slowest, steps);
    if (holds_its_cells(rule.boundaries[axis])) drain += 1 / steps;
  }
  constexpr double least_steps = 1000;
  const double steps = (drain > 0 && !rule.amplifies() ? 1 / drain : slowest) / 2;
  return round_up(as_steps(std::max(steps, least_steps)), whole_passes);
}

bool Patience::has_run_out(double change) {
  // Any fall counts that is more than the rounding of the weights explains, as damping may be far slower than
  // diffusion. Looks grow rarer, so that such a fall shows above the rounding of the cells.
  const double least_fall = std::min(8 * epsilon_ * static_cast<double>(next_look_ - last_look_), 0.1);
  const double excess = change - tolerance_;
  const bool fell = excess < std::exchange(last_excess_, excess) * (1 - least_fall);
  last_look_ = next_look_;
  next_look_ += std::max(settling_, round_up(next_look_ / 2, whole_passes));
  return !fell;
}

}  // namespace indwell::stepping
