// Several steps in one pass over memory.
//
// A block owns a tile of y and x, with a halo that it works out again, and streams along a slab of z. A
// thread owns a patch of the tile. For each time level it keeps two planes of that patch in registers: the
// newest values, and the unfinished sums of the next level. Neighbours' edges cross through shared memory.
// The levels do that in two groups, half a turn apart, so that each of a turn's two barriers has both
// arithmetic and shared-memory traffic before it.
#include "core/cuda/memory.cuh"
#include "core/cuda/sync.cuh"
#include "stencil/cuda/cells.cuh"

#ifndef EARLY
#define EARLY 2
#endif
#ifndef RAMP
#define RAMP 0
#endif

namespace indwell::stepping {
namespace {

constexpr int early_levels = EARLY;
/// A warp's slots lie one after another, and each holds 16 bytes for every lane.
constexpr int slot_floats = 4 * 32;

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

template <class Value>
class Sweeper {
  static constexpr int width = 16 / sizeof(Value);
  using Row = Cells<Value, width>;
  using Column = Cells<Value, patch_rows>;
  using Patch = Row[patch_rows];

  // Places in a thread's slots, in floats.
  static constexpr int column_floats = sizeof(Column) / 16 * slot_floats;
  static constexpr int plane_floats = patch_rows * slot_floats;
  static constexpr int top = 0, bottom = top + slot_floats, left = bottom + slot_floats,
                       right = left + column_floats;
  static constexpr int level_floats = 2 * slot_floats + 2 * column_floats;
  static constexpr int sources = levels * level_floats;

 public:
  __device__ Sweeper(const Pass<Value>& pass, const Tiling& tiling) : pass_(pass) {
    const int across = tiling.x.patches, patches = across * tiling.y.patches;
    // The last warp's spare threads work on the first patch again, in slots that nobody reads.
    const int thread = static_cast<int>(threadIdx.x), patch = thread < patches ? thread : 0;
    const int block = static_cast<int>(blockIdx.x), band = block / tiling.x.tiles;
    const auto [planes, rows, cols] = pass.shape;
    const Place x(tiling.x, block % tiling.x.tiles, patch % across, width, cols, pass.boundaries[2]);
    const Place y(tiling.y, band % tiling.y.tiles, patch / across, patch_rows, rows, pass.boundaries[1]);
    offset_ = y.cell * cols + x.cell;
    owned_ = x.owned && y.owned && thread < patches;
    first_plane_ = std::int64_t{band / tiling.y.tiles} * tiling.slab_planes;
    planes_ = static_cast<int>(min(planes - first_plane_, std::int64_t{tiling.slab_planes}));

    const bool holds_x = holds_its_cells(pass.boundaries[2]), holds_y = holds_its_cells(pass.boundaries[1]);
    holds_left_ = holds_x && x.first;
    holds_right_ = holds_x && x.last;
    holds_top_ = holds_y && y.first;
    holds_bottom_ = holds_y && y.last;

    // At a face a patch is its own neighbour, which insulates it.
    const int warp_floats = slots_per_thread(sizeof(Value), pass.source != nullptr) * slot_floats;
    const auto slots = [&](int index) {
      return gpu::Shared(gpu::dynamic_shared()) + (index / 32 * warp_floats + index % 32 * 4);
    };
    own_ = slots(thread).opaque();
    above_ = (y.first ? own_ + top : slots(patch + y.before * across) + bottom).opaque();
    below_ = (y.last ? own_ + bottom : slots(patch + y.after * across) + top).opaque();
    leftward_ = (x.first ? own_ + left : slots(patch + x.before) + right).opaque();
    rightward_ = (x.last ? own_ + right : slots(patch + x.after) + left).opaque();
  }

  /// In turn `z`, counted from the slab's first plane, level `s` receives its plane `z - s`.
  __device__ void run() {
    const bool periodic = pass_.boundaries[0] == Boundary::periodic;
    // The turns in which the first level receives the grid's outer planes.
    constexpr std::int64_t far = 1 << 30;
    const int opening = periodic ? -far : -static_cast<int>(min(first_plane_, far));
    const int closing = periodic ? far : static_cast<int>(min(pass_.shape[0] - 1 - first_plane_, far));
    const bool plain = pass_.steps == levels && pass_.watch.overflowed == nullptr;
    unsigned moved = pass_.watch.moved == nullptr ? all_moved : 0;

    int z = max(-levels, opening);
    const std::int64_t plane_cells = pass_.shape[1] * pass_.shape[2], cells = pass_.shape[0] * plane_cells;
    std::int64_t reading = (first_plane_ + z) * plane_cells, writing = reading - levels * plane_cells;
    while (reading < 0) reading += cells;
    Patch next;
    load(pass_.from + reading, next);
    for (;; ++z, writing += plane_cells) {
      if (pass_.source != nullptr) {
        add_source(z);
        fetch_source(z, pass_.source + reading);
      }
      Patch plane;
      memcpy(plane, next, sizeof(Patch));
      reading = reading + plane_cells == cells ? 0 : reading + plane_cells;
      if (z < closing && z < planes_ + levels - 1) load(pass_.from + reading, next);

      if (plain && z > opening + levels && z <= closing && (moved == all_moved || z <= 0)) {
        descend(plane);
      } else {
        moved = descend_with_care(plane, z, z - opening, z - closing);
      }
      if (z >= levels && owned_) store(pass_.to + writing, plane);
      if (z == planes_ + levels - 1) return;

#pragma unroll
      for (int level = 0; level < early_levels; ++level) publish(level);
      __syncthreads();
#pragma unroll
      for (int level = 0; level < levels; ++level) {
        if (level == early_levels) __syncthreads();
        if (RAMP && z + levels <= 2 * level && level >= 2) continue;
        add_plane(level, [&] {
          if (level < early_levels) {
#pragma unroll
            for (int late = early_levels + level; late < levels; late += early_levels) publish(late);
          }
        });
      }
      if (early_levels == levels) __syncthreads();
    }
  }

 private:
  __device__ static int source_slot(int z) { return sources + (z & (levels - 1)) * plane_floats; }

  __device__ void load(const Value* plane, Patch& patch) const {
    const Value* cells = plane + offset_;
    if (pass_.aligned) {
#pragma unroll
      for (int row = 0; row < patch_rows; ++row) {
        const float4 words = __ldcg(reinterpret_cast<const float4*>(cells + row * pass_.shape[2]));
        memcpy(&patch[row], &words, 16);
      }
    } else {
#pragma unroll
      for (int row = 0; row < patch_rows; ++row) {
#pragma unroll
        for (int i = 0; i < width; ++i) patch[row][i] = __ldca(cells + row * pass_.shape[2] + i);
      }
    }
  }

  __device__ void store(Value* plane, const Patch& patch) const {
    Value* cells = plane + offset_;
    if (pass_.aligned) {
#pragma unroll
      for (int row = 0; row < patch_rows; ++row) {
        float4 words;
        memcpy(&words, &patch[row], 16);
        __stwb(reinterpret_cast<float4*>(cells + row * pass_.shape[2]), words);
      }
    } else {
#pragma unroll
      for (int row = 0; row < patch_rows; ++row) {
#pragma unroll
        for (int i = 0; i < width; ++i) __stwb(cells + row * pass_.shape[2] + i, patch[row][i]);
      }
    }
  }

  __device__ void fetch_source(int z, const Value* plane) const {
#pragma unroll
    for (int row = 0; row < patch_rows; ++row) {
      const auto* words = reinterpret_cast<const float*>(plane + row * pass_.shape[2] + offset_);
      const gpu::Shared slot = own_ + source_slot(z) + row * slot_floats;
      if (pass_.aligned) {
        slot.copy4_async(words);
      } else {
#pragma unroll
        for (int word = 0; word < 4; ++word) (slot + word).copy_async(words + word);
      }
    }
    gpu::commit_copies();
  }

  __device__ void add_source(int z) {
    gpu::await_copies();
#pragma unroll
    for (int level = 0; level < levels; ++level) {
      const gpu::Shared plane = own_ + source_slot(z - level - 1);
#pragma unroll
      for (int row = 0; row < patch_rows; ++row) {
        const auto terms = (plane + row * slot_floats).template load_record<Row>();
#pragma unroll
        for (int i = 0; i < width; ++i) sums_[level][row][i] += terms[i];
      }
    }
  }

  [[nodiscard]] __device__ bool is_held(int row, int i) const {
    return (row == 0 && holds_top_) || (row == patch_rows - 1 && holds_bottom_) || (i == 0 && holds_left_) ||
           (i == width - 1 && holds_right_);
  }

  /// A plane arrives at each level, and finishes the plane that arrives at the next.
  __device__ void descend(Patch& plane) {
#pragma unroll
    for (int row = 0; row < patch_rows; ++row) {
      Row& arriving = plane[row];
#pragma unroll
      for (int level = 0; level < levels; ++level) {
#pragma unroll
        for (int i = 0; i < width; ++i) {
          Value &newest = newest_[level][row][i], &sum = sums_[level][row][i];
          const Value old = newest, next = pass_.weights.finish(sum, arriving[i]);
          sum = pass_.weights.begin(old);
          newest = arriving[i];
          arriving[i] = is_held(row, i) ? old : next;
        }
      }
    }
  }

  __device__ unsigned descend_with_care(Patch& plane, int z, int since_opening, int since_closing) {
    const Watch<Value>& watch = pass_.watch;
    const unsigned known = watch.moved == nullptr ? all_moved : __ldcv(watch.moved);
    const bool holds_z = holds_its_cells(pass_.boundaries[0]);
    unsigned moved = 0;
    bool finite = true;
#pragma unroll
    for (int row = 0; row < patch_rows; ++row) {
      Row& arriving = plane[row];
#pragma unroll
      for (int level = 0; level < levels; ++level) {
        const bool opens = since_opening == level, closes = since_closing == level + 1;
        const bool idle = level >= pass_.steps || (holds_z && (closes || since_opening == level + 1));
        bool moves = false;
#pragma unroll
        for (int i = 0; i < width; ++i) {
          Value &newest = newest_[level][row][i], &sum = sums_[level][row][i];
          const Value old = newest, next = pass_.weights.finish(sum, closes ? old : arriving[i]);
          sum = pass_.weights.begin(opens ? arriving[i] : old);
          newest = arriving[i];
          arriving[i] = idle || is_held(row, i) ? old : next;
          moves |= !(::fabs(arriving[i] - old) <= watch.tolerance);
        }
        if (moves && z > level && z - level <= planes_) moved |= 1U << level;
      }
#pragma unroll
      for (int i = 0; i < width; ++i) finite &= is_finite(arriving[i]);
    }
    if (!finite && z >= levels && owned_ && watch.overflowed != nullptr) *watch.overflowed = 1;
    moved = gpu::reduce_lanes(owned_ ? moved : 0, 32, [](unsigned a, unsigned b) { return a | b; });
    moved |= all_moved & (all_moved << pass_.steps);
    if ((moved & ~known) != 0 && gpu::lane() == 0) atomicOr(watch.moved, moved);
    return known | moved;
  }

  __device__ static void put(gpu::Shared slot, const Column& column) {
#pragma unroll
    for (int part = 0; part < patch_rows / width; ++part) {
      Row cells;
#pragma unroll
      for (int i = 0; i < width; ++i) cells[i] = column[part * width + i];
      (slot + part * slot_floats).store_record(cells);
    }
  }

  __device__ static Column get(gpu::Shared slot) {
    Column column;
#pragma unroll
    for (int part = 0; part < patch_rows / width; ++part) {
      const auto cells = (slot + part * slot_floats).template load_record<Row>();
#pragma unroll
      for (int i = 0; i < width; ++i) column[part * width + i] = cells[i];
    }
    return column;
  }

  __device__ void publish(int level) const {
    const auto& patch = newest_[level];
    const gpu::Shared slots = own_ + level * level_floats;
    (slots + top).store_record(patch[0]);
    (slots + bottom).store_record(patch[patch_rows - 1]);
    put(slots + left, {patch[0][0], patch[1][0], patch[2][0], patch[3][0]});
    put(slots + right, {patch[0][width - 1], patch[1][width - 1], patch[2][width - 1], patch[3][width - 1]});
  }

  template <class Meanwhile>
  __device__ void add_plane(int level, Meanwhile meanwhile) {
    const auto& patch = newest_[level];
    const auto above = (above_ + level * level_floats).template load_record<Row>();
    const auto below = (below_ + level * level_floats).template load_record<Row>();
    const Column lefts = get(leftward_ + level * level_floats),
                 rights = get(rightward_ + level * level_floats);
    meanwhile();
#pragma unroll
    for (int row = 0; row < patch_rows; ++row) {
#pragma unroll
      for (int i = 0; i < width; ++i) {
        Value& sum = sums_[level][row][i];
        sum =
            pass_.weights.add_plane(sum, patch[row][i], row == 0 ? above[i] : patch[max(row - 1, 0)][i],
                                    row == patch_rows - 1 ? below[i] : patch[min(row + 1, patch_rows - 1)][i],
                                    i == 0 ? lefts[row] : patch[row][max(i - 1, 0)],
                                    i == width - 1 ? rights[row] : patch[row][min(i + 1, width - 1)]);
      }
    }
  }

  const Pass<Value>& pass_;
  std::int64_t offset_, first_plane_;
  int planes_;
  bool owned_, holds_left_, holds_right_, holds_top_, holds_bottom_;
  gpu::Shared own_{gpu::dynamic_shared()}, above_ = own_, below_ = own_, leftward_ = own_, rightward_ = own_;
  Row newest_[levels][patch_rows] = {}, sums_[levels][patch_rows] = {};
};

template <class Value>
__global__ void __launch_bounds__(most_sweep_threads, 1)
    sweep(const __grid_constant__ Pass<Value> pass, const __grid_constant__ Tiling tiling) {
  Sweeper<Value> sweeper(pass, tiling);
  gpu::take_turn();
  if (!has_settled(pass.watch)) sweeper.run();
}

}  // namespace

template <class Value>
void launch_sweep(const gpu::Scope& scope, const Pass<Value>& pass, const Tiling& tiling) {
  scope.launch(sweep<Value>,
               {.blocks = tiling.blocks(),
                .threads = tiling.threads(),
                .shared_bytes = tiling.shared_bytes,
                .early = true},
               pass, tiling);
}

template void launch_sweep(const gpu::Scope&, const Pass<float>&, const Tiling&);
template void launch_sweep(const gpu::Scope&, const Pass<double>&, const Tiling&);

}  // namespace indwell::stepping
