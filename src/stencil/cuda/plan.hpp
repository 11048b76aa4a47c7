#pragma once

#include "stencil/cuda/bricks.hpp"
#include "stencil/cuda/tiling.hpp"

namespace indwell::stepping {

/// The kernel for passes of several steps. With neither, each pass takes one.
struct Plan {
  std::optional<Bricks> bricks = {};
  std::optional<Tiling> tiling = {};

  /// A resident pass of this many steps lasts less than 0.1 s.
  [[nodiscard]] int most_steps() const { return bricks ? 1 << 14 : tiling ? levels : 1; }
};

/// The fastest plan. Tests set INDWELL_STENCIL_PLAN to single, sweep, small-tiles or small-bricks.
Plan plan_for(const Job& job);

}  // namespace indwell::stepping
