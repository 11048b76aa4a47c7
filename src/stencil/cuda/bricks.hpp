// How a grid that fits on the chip is shared out among blocks.
#pragma once

#include <algorithm>
#include <array>
#include <optional>

#include "core/portable.hpp"
#include "stencil/cuda/job.hpp"

namespace indwell::stepping {

/// A thread holds a cube of this many cells along each axis.
inline constexpr int cube_side = 4;
inline constexpr int most_resident_threads = 256;

/// A thread's 16-byte slots in shared memory: the six faces that touch its cube, and its cube of the source.
constexpr int slots_per_cube(int value_bytes, bool has_source) {
  return (6 + (has_source ? cube_side : 0)) * cube_side * cube_side * value_bytes / 16;
}

struct Bricks {
  /// Along each axis. The last brick may have fewer cubes.
  std::array<int, 3> count = {}, cubes = {};
  /// A block holds one brick, or two that touch along axis 0 and take turns to work.
  int teams = 1;

  [[nodiscard]] constexpr int blocks() const { return count[0] * count[1] * count[2] / teams; }
  [[nodiscard]] constexpr int volume() const { return cubes[0] * cubes[1] * cubes[2]; }
  /// The cubes on one side of a brick, if that side can have another brick beside it.
  [[nodiscard]] constexpr int side(int axis) const {
    return count[axis] > 1 ? cubes[(axis + 1) % 3] * cubes[(axis + 2) % 3] : 0;
  }
  /// Sides have their couriers one after another. In a pair, only one side along axis 0 leaves the block.
  [[nodiscard]] constexpr int first_courier(int face) const {
    int first = 0;
    for (int earlier = 0; earlier < face; ++earlier)
      first += earlier == 0 && teams == 2 ? 0 : side(earlier / 2);
    return first;
  }
  [[nodiscard]] constexpr int surface() const { return first_courier(6); }
  /// Of one brick.
  [[nodiscard]] constexpr int threads() const { return round_up(std::max(volume(), surface()), 32); }
};

/// The fastest bricks, or none if the grid does not fit, or a face that holds no cells runs through a cube.
/// Tests ask for `small` ones.
std::optional<Bricks> best_bricks(const Job& job, bool small = false);

}  // namespace indwell::stepping
