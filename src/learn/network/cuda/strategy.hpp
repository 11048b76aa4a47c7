#pragma once

#include <optional>

#include "learn/network/cuda/on_chip_plan.hpp"

namespace indwell::network::resident {

struct Strategy {
  /// Without it, the job takes the general path.
  std::optional<OnChipPlan> on_chip;
  double step_cycles = 0;
};

/// The strategy with the shortest estimated step. For tests and tuning, INDWELL_GPU_PLAN=layered forces the
/// general path, and INDWELL_GPU_PLAN=SLICES,REPLICAS[,WARP_UNITS[,CLUSTERED]] the nearest on-chip plan, if
/// there is one.
Strategy choose_strategy(const gpu::Scope& scope, const Architecture& architecture, const Run& run);

}  // namespace indwell::network::resident
