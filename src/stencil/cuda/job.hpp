#pragma once

#include "core/cuda/runtime.hpp"
#include "stencil/formula.hpp"

namespace indwell::stepping {

/// All that a GPU's plan depends on.
struct Job {
  Extents shape = {};
  Boundaries boundaries = {};
  int value_bytes = 0;
  bool has_source = false;
  /// There are steps enough to pay for a stay on the chip, and no tolerance to stop at.
  bool may_reside = false;
  gpu::Limits limits = {};

  bool operator==(const Job&) const = default;
};

}  // namespace indwell::stepping
