// How a run is cut into legs, and when one that does not converge is given up.
#pragma once

#include "stencil/job.hpp"

namespace indwell::stepping {

inline constexpr std::int64_t endless = std::int64_t{1} << 62;
/// A GPU lists a leg's passes before it launches them.
inline constexpr std::int64_t most_leg_steps = 24 << 12;
/// With a tolerance, legs start at this many steps, and at most double the steps done.
inline constexpr std::int64_t first_steps_to_tolerance = 240;

/// How many of the `left` steps the next leg takes, if each lasts `step_seconds`.
std::int64_t leg_steps(std::int64_t left, double step_seconds);

/// Steps in which the largest change falls to a hundredth or less, if diffusion is what brings it down.
std::int64_t settling_steps(const Rule& rule, const Extents& shape);

/// Tells a run that will never meet its tolerance from a slow one. It looks at the change only after step
/// counts that depend on the problem alone, so neither timing nor the device can change the verdict.
class Patience {
 public:
  Patience(std::int64_t settling, double tolerance, double epsilon)
      : settling_(settling), next_look_(settling), tolerance_(tolerance), epsilon_(epsilon) {}

  [[nodiscard]] std::int64_t next_look() const { return next_look_; }
  /// Told the change in step `next_look()`, which then moves on.
  bool has_run_out(double change);

 private:
  std::int64_t settling_, last_look_ = 0, next_look_;
  double tolerance_, epsilon_;
  double last_excess_ = INFINITY;
};

}  // namespace indwell::stepping
