#pragma once

#include <vector>

#include "learn/network/cuda/on_chip_plan.hpp"

namespace indwell::network::resident {

/// The deep pass's work on one chunk.
struct DeepTasks {
  /// Needs the plan's rows, planes, and places of features, gradients and activations.
  DeepTasks(const Image& image, const OnChipPlan& plan);

  std::vector<Task> tasks;
  std::vector<int> phase_ends;
  double cycles = 0;  ///< an estimate
};

}  // namespace indwell::network::resident
