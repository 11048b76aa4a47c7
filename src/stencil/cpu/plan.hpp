// How the CPU cuts a grid into tiles, and steps into passes.
#pragma once

#include "stencil/cpu/kernels.hpp"

namespace indwell::stepping::cpu {

/// The most steps in a pass.
constexpr int deepest = 32;

/// Its arrays list the axes in the order of `axes`: planes, rows, columns.
struct Plan {
  Axes axes;
  Extents shape, strides;
  Boundaries boundaries;
  int threads = 1;
  int depth = 1;  ///< the most steps in a pass
  Extents tiles = {1, 1, 1};
  /// How many planes, and how many of their rows, take all of a pass's steps before the next ones begin. An
  /// axis that has no more than that is taken whole, and so are rows.
  Extents front = {};

  [[nodiscard]] int tile_count() const { return static_cast<int>(tiles[0] * tiles[1] * tiles[2]); }
  [[nodiscard]] bool whole(int axis) const { return tiles[axis] == 1 && shape[axis] <= front[axis]; }
  /// The most cells along an axis that a tile reads.
  [[nodiscard]] Index reach(int axis) const;
  /// How many planes of a tile are in use at once.
  [[nodiscard]] Index ring_planes() const;
};

struct Job {
  Extents shape;
  Boundaries boundaries;
  Index steps;
  int value_bytes;
  bool has_source;
  int threads;
};

/// The quickest plan by a rough model. INDWELL_STENCIL_PLAN=small-tiles gives small grids many seams instead.
Plan plan_for(const Job& job);

}  // namespace indwell::stepping::cpu
