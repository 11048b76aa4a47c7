// A sweeping thread's place in its tile, and the swapping of sides with its neighbours.
#pragma once

#include "stencil/cuda/patch.cuh"

namespace indwell::stepping {

/// Where a thread's patch lies along y or x.
struct Place {
  __device__ Place(const Cut& cut, int tile, int index, int patch, std::int64_t extent, Boundary boundary) {
    const bool periodic = boundary == Boundary::periodic;
    const std::int64_t start = cut.start(tile, patch, extent, periodic);
    const int span = cut.patches * patch, offset = index * patch;
    cell = start + offset;
    cell += cell < 0 ? extent : cell >= extent ? -extent : 0;
    const bool whole = cut.tiles == 1;
    owned = (offset >= levels || whole || (!periodic && start == 0)) &&
            (offset < span - levels || whole || (!periodic && start + span == extent));
    first = !periodic && cell == 0;
    last = !periodic && cell + patch == extent;
    before = index == 0 ? cut.patches - 1 : -1;
    after = index == cut.patches - 1 ? -index : 1;
  }

  std::int64_t cell;
  /// Outside the halo.
  bool owned;
  /// On a face of the grid.
  bool first, last;
  /// How many patches away the neighbours are. They wrap round, which is right for a whole periodic axis, and
  /// harmless in a halo.
  int before, after;
};

/// The cells round a patch.
template <class Value>
struct Surroundings {
  // Where a patch's sides lie in its thread's slots.
  static constexpr int column_floats = patch_rows / patch_width<Value> * slot_floats;
  static constexpr int top = 0, bottom = slot_floats, left = 2 * slot_floats, right = left + column_floats;
  static constexpr int floats = right + column_floats;

  Cells<Value, patch_width<Value>> above, below;
  Cells<Value, patch_rows> leftward, rightward;
};

template <class Value>
class Seat {
  using Sides = Surroundings<Value>;
  static constexpr int width = patch_width<Value>;

 public:
  __device__ Seat(const Pass<Value>& pass, const Tiling& tiling, int slot_count) {
    const int across = tiling.x.patches, patches = across * tiling.y.patches;
    // The last warp's spare threads work on the first patch again, in slots that nobody reads.
    const int thread = static_cast<int>(threadIdx.x), patch = thread < patches ? thread : 0;
    const int block = static_cast<int>(blockIdx.x), band = block / tiling.x.tiles % tiling.y.tiles;
    const Place x(tiling.x, block % tiling.x.tiles, patch % across, width, pass.shape[2], pass.boundaries[2]);
    const Place y(tiling.y, band, patch / across, patch_rows, pass.shape[1], pass.boundaries[1]);
    offset = y.cell * pass.shape[2] + x.cell;
    owned = x.owned && y.owned && thread < patches;

    const bool holds_x = holds_its_cells(pass.boundaries[2]), holds_y = holds_its_cells(pass.boundaries[1]);
    holds_left_ = holds_x && x.first;
    holds_right_ = holds_x && x.last;
    holds_top_ = holds_y && y.first;
    holds_bottom_ = holds_y && y.last;

    // At a face a patch is its own neighbour, which insulates it.
    const auto beside = [&](int distance) { return slots_of(patch + distance, slot_count); };
    slots = slots_of(thread, slot_count).opaque();
    above_ = (y.first ? slots + Sides::top : beside(y.before * across) + Sides::bottom).opaque();
    below_ = (y.last ? slots + Sides::bottom : beside(y.after * across) + Sides::top).opaque();
    leftward_ = (x.first ? slots + Sides::left : beside(x.before) + Sides::right).opaque();
    rightward_ = (x.last ? slots + Sides::right : beside(x.after) + Sides::left).opaque();
  }

  /// Whether a face of y or x keeps this cell of the patch as it is.
  [[nodiscard]] __device__ bool holds(int row, int col) const {
    return (row == 0 && holds_top_) || (row == patch_rows - 1 && holds_bottom_) ||
           (col == 0 && holds_left_) || (col == width - 1 && holds_right_);
  }

  /// Writes the patch's sides, `floats` into this thread's slots.
  __device__ void show(const Patch<Value>& patch, int floats) const {
    const gpu::Shared place = slots + floats;
    write_slots<Value, width>(place + Sides::top, [&](int col) { return patch[0][col]; });
    write_slots<Value, width>(place + Sides::bottom, [&](int col) { return patch[patch_rows - 1][col]; });
    write_slots<Value, patch_rows>(place + Sides::left, [&](int row) { return patch[row][0]; });
    write_slots<Value, patch_rows>(place + Sides::right, [&](int row) { return patch[row][width - 1]; });
  }

  /// What the neighbours showed there, before the last barrier.
  [[nodiscard]] __device__ Sides look_round(int floats) const {
    return {read_slots<Value, width>(above_ + floats), read_slots<Value, width>(below_ + floats),
            read_slots<Value, patch_rows>(leftward_ + floats),
            read_slots<Value, patch_rows>(rightward_ + floats)};
  }

  /// Of the patch's first cell, in a plane.
  std::int64_t offset;
  bool owned;
  gpu::Shared slots{gpu::dynamic_shared()};

 private:
  bool holds_left_, holds_right_, holds_top_, holds_bottom_;
  gpu::Shared above_ = slots, below_ = slots, leftward_ = slots, rightward_ = slots;
};

}  // namespace indwell::stepping
