// How a sweep shares the grid out among blocks.
#pragma once

#include <cstdint>
#include <optional>

#include "core/portable.hpp"
#include "stencil/cuda/job.hpp"

namespace indwell::stepping {

/// The steps in a sweep, and so the depth of a tile's halo.
inline constexpr int levels = 4;
/// A thread's patch of a plane is this many rows of 16 bytes.
inline constexpr int patch_rows = 4;
/// With more, a thread's registers would not hold two planes of each level, and the work on one.
inline constexpr int most_sweep_threads = 256;

/// Planes of the grid that are on their way.
inline constexpr int planes_ahead = 2;
/// A plane of the source comes with the grid's, and then serves every level in turn.
inline constexpr int source_planes = planes_ahead + 1 + levels;

/// A thread's 16-byte slots in shared memory: each level's sides, and planes of the grid and the source.
constexpr int slots_per_thread(int value_bytes, bool has_source) {
  const int sides = 2 + 2 * patch_rows * value_bytes / 16;
  return 2 * levels * sides + patch_rows * (planes_ahead + (has_source ? source_planes : 0));
}

/// Overlapping tiles along y or x. Tiles are moved so that a face of the grid never runs through a patch.
struct Cut {
  int patches = 0;  ///< along one tile
  int tiles = 0;

  /// The first cell of `tile`, which is negative where its halo wraps round.
  [[nodiscard]] INDWELL_PORTABLE std::int64_t start(int tile, int patch, std::int64_t extent,
                                                    bool periodic) const {
    const std::int64_t span = patches * patch, overhang = periodic && tiles > 1 ? levels : 0;
    if (tile == tiles - 1) return extent - span + overhang;
    const std::int64_t even = tile * (span - 2 * levels) - overhang;
    return even < extent - span ? even : extent - span;
  }
};

struct Tiling {
  Cut y, x;
  int slabs = 1, slab_planes = 0;
  int shared_bytes = 0;

  [[nodiscard]] int threads() const { return round_up(y.patches * x.patches, 32); }
  [[nodiscard]] int blocks() const { return y.tiles * x.tiles * slabs; }
};

/// The fastest tiling, or none if the planes are too narrow for patches. Tests ask for `small` tiles and
/// slabs.
std::optional<Tiling> best_tiling(const Job& job, bool small = false);

/// How long a sweep takes.
double microseconds(const Job& job, const Tiling& tiling);

}  // namespace indwell::stepping
