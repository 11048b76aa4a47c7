// How a sweep shares the grid out among blocks.
#pragma once

#include <cstdint>
#include <optional>

#include "core/cuda/runtime.hpp"
#include "core/portable.hpp"
#include "indwell/stencil.hpp"

namespace indwell::stepping {

/// The steps in a sweep, and so the depth of a tile's halo.
inline constexpr int levels = 4;
/// A thread's patch of a plane is this many rows of 16 bytes.
inline constexpr int patch_rows = 4;
/// With more, a thread's registers would not hold two planes of each level.
inline constexpr int most_sweep_threads = 256;

/// A thread's 16-byte slots in shared memory: each level's edges, and planes of the source.
constexpr int slots_per_thread(int value_bytes, bool has_source) {
  return levels * (2 + 2 * patch_rows * value_bytes / 16) + (has_source ? levels * patch_rows : 0);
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

struct SweepJob {
  Extents shape = {};
  Boundaries boundaries = {};
  int value_bytes = 0;
  bool has_source = false;
  gpu::Limits limits = {};

  bool operator==(const SweepJob&) const = default;
};

/// The fastest tiling, or none if single steps are faster or the planes are too narrow for patches.
std::optional<Tiling> tiling_for(const SweepJob& job);

}  // namespace indwell::stepping
