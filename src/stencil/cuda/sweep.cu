// Several steps in one pass over memory.
//
// A block owns a tile of y and x, with a halo that it works out again, and streams along a slab of z. A
// thread owns a patch of the tile. For each time level it keeps two planes of that patch in registers: the
// newest values, and the begun sums of the next level. In each turn a plane arrives at the first level, and
// finishes the plane that arrives at the next. A patch's sides go to shared memory as it arrives, and are
// read in the next turn, so a turn has one barrier.
#include "core/cuda/sync.cuh"
#include "stencil/cuda/seat.cuh"

namespace indwell::stepping {
namespace {

template <class Value, bool Aligned, bool HasSource>
class Sweeper {
  using Plane = Patch<Value>;
  using Edges = Surroundings<Value>;
  static constexpr int width = patch_width<Value>;
  static constexpr int plane_floats = patch_rows * slot_floats, level_floats = Edges::floats;

 public:
  __device__ Sweeper(const Pass<Value>& pass, const Tiling& tiling)
      : pass_(pass), seat_(pass, tiling, slots_per_thread(sizeof(Value), HasSource)) {
    const auto [planes, rows, cols] = pass.shape;
    constexpr std::int64_t far = 1 << 30;
    const bool periodic = pass.boundaries[0] == Boundary::periodic;
    const std::int64_t first =
        std::int64_t{blockIdx.x / (tiling.y.tiles * tiling.x.tiles)} * tiling.slab_planes;
    planes_ = static_cast<int>(min(planes - first, std::int64_t{tiling.slab_planes}));
    opening_ = -static_cast<int>(periodic ? far : min(first, far));
    closing_ = static_cast<int>(periodic ? far : min(planes - 1 - first, far));
    z_ = max(-levels, opening_);
    plane_cells_ = rows * cols;
    reading_ = (first + z_) * plane_cells_;
    writing_ = reading_ - levels * plane_cells_;
    while (reading_ < 0) reading_ += planes * plane_cells_;
  }

  __device__ void run() {
#pragma unroll
    for (int ahead = 0; ahead < planes_ahead; ++ahead) fetch(ahead);
    const bool plain = pass_.steps == levels && pass_.watch.overflowed == nullptr;
    const int end = planes_ + levels, plain_end = min(closing_ + 1, end);
    const bool starts_inside = opening_ < -levels;
    // Level `s` has its first work in turn `2 s + 2` of a slab.
    if (pass_.steps == levels && starts_inside && closing_ >= levels) {
      plain_turns<0>(2 - levels);
      if (!watching_) plain_turns<2>(6 - levels);
    }
    while (z_ < end) {
      if (plain && !watching_ && (starts_inside || z_ > opening_ + levels) && z_ < plain_end) {
        plain_turns<levels>(plain_end);
      } else {
        any_turn();
      }
    }
    gpu::await_copies();
  }

 private:
  /// Level `s` receives its plane `z_ - s`.
  __device__ void any_turn() {
    const bool watching = watching_ && z_ > 0;
    const unsigned known = watching ? __ldcv(pass_.watch.moved) : all_moved;
    unsigned found = 0;
    Plane plane = start_turn();
#pragma unroll
    for (int level = 0; level < levels; ++level) {
      const int arriving = z_ - level, leaving = arriving - 1;
      if (arriving < max(opening_, level - levels)) break;
      Plane& newest = newest_[level];
      const bool on_face = leaving == opening_ || leaving == closing_;
      const bool is_needed = leaving >= max(opening_, level + 1 - levels) && leaving <= closing_;
      Plane next;
      if (is_needed && level < pass_.steps && !(on_face && holds_its_cells(pass_.boundaries[0]))) {
        next = finished(with_plane(level, read_sides(level)), plane, newest);
        if (watching && leaving >= 0 && leaving < planes_) found |= moves(newest, next) << level;
        begin(level);
      } else {
        // What stands in for the plane after the last is the last.
        next = leaving > closing_ ? newest_[min(level + 1, levels - 1)] : newest;
        if (arriving == opening_) newest = plane;
        begin(level);
      }
      receive(level, plane);
      plane = next;
    }
    if (z_ >= levels && seat_.owned && pass_.watch.overflowed != nullptr) report_overflow(plane);
    if (watching) report_movement(known, found);
    store(plane);
    end_turn();
  }

  template <int Working>
  __device__ void plain_turns(int end) {
#pragma unroll 1
    while (z_ < end) plain_turn<Working>();
  }

  /// A turn with no branches, for the first `Working` levels, where no face of z is near and nothing is
  /// watched. Each level starts before the last has finished, so that values land in the registers where they
  /// stay.
  template <int Working>
  __device__ void plain_turn() {
    Edges sides;
    if (Working > 0) sides = read_sides(0);
    Plane plane = start_turn(), unfinished;
#pragma unroll
    for (int level = 0; level < min(Working + 1, levels); ++level) {
      const Edges around = sides;
      if (level + 1 < Working) sides = read_sides(level + 1);
      Plane sums;
      if (level < Working) sums = with_plane(level, around);
      if (level > 0) plane = finished(unfinished, newest_[level - 1], sums_[level - 1]);
      begin(level);
      receive(level, plane);
      unfinished = sums;
    }
    if (Working == levels) store(finished(unfinished, newest_[levels - 1], sums_[levels - 1]));
    end_turn();
  }

  __device__ Plane start_turn() {
    gpu::await_copies<planes_ahead - 1>();
    const Plane plane = Plane::read(plane_slots(0));
    fetch(planes_ahead);
    return plane;
  }

  __device__ void store(const Plane& result) const {
    result.template store_if<Aligned>(z_ >= levels && seat_.owned, pass_.to + writing_ + seat_.offset,
                                      pass_.shape[2]);
  }

  __device__ void end_turn() {
    writing_ += plane_cells_;
    ++z_;
    if constexpr (HasSource) source_index_ = source_index_ == source_planes - 1 ? 0 : source_index_ + 1;
    __syncthreads();
  }

  __device__ void receive(int level, const Plane& plane) {
    newest_[level] = plane;
    seat_.show(plane, side_floats(level, z_ + 1));
  }

  /// Of plane `z_ + ahead`.
  [[nodiscard]] __device__ gpu::Shared plane_slots(int ahead) const {
    return seat_.slots + 2 * levels * level_floats + ((z_ + ahead) & (planes_ahead - 1)) * plane_floats;
  }

  [[nodiscard]] __device__ gpu::Shared source_slots(int ahead) const {
    int index = source_index_ + ahead;
    index += index < 0 ? source_planes : index >= source_planes ? -source_planes : 0;
    return seat_.slots + 2 * levels * level_floats + (planes_ahead + index) * plane_floats;
  }

  /// Starts to copy the next plane, which is `z_ + ahead`. Past the last that is needed, it takes that again.
  __device__ void fetch(int ahead) {
    Plane::template fetch<Aligned>(plane_slots(ahead), pass_.from + reading_ + seat_.offset, pass_.shape[2]);
    if constexpr (HasSource) {
      Plane::template fetch<Aligned>(source_slots(ahead), pass_.source + reading_ + seat_.offset,
                                     pass_.shape[2]);
    }
    gpu::commit_copies();
    if (z_ + ahead < min(closing_, planes_ + levels - 1)) reading_ += plane_cells_;
    if (reading_ == pass_.shape[0] * plane_cells_) reading_ = 0;
  }

  /// Even and odd turns read different sets of sides.
  __device__ static int side_floats(int level, int turn) {
    return ((turn & 1) * levels + level) * level_floats;
  }

  [[nodiscard]] __device__ Edges read_sides(int level) const {
    return seat_.look_round(side_floats(level, z_));
  }

  /// A held cell has no use for a sum, and keeps its value there.
  __device__ void begin(int level) {
    for_cells<Value>([&](int row, int col) {
      const Weights<Value> weights{.z_before = seat_.holds(row, col) ? 1 : pass_.weights.z_before};
      sums_[level][row][col] = gpu::opaque(weights.begin(newest_[level][row][col]));
    });
  }

  [[nodiscard]] __device__ Plane with_plane(int level, const Edges& sides) const {
    constexpr int last_row = patch_rows - 1, last_col = width - 1;
    const Plane& cells = newest_[level];
    Plane sums;
    for_cells<Value>([&](int row, int col) {
      sums[row][col] = pass_.weights.add_plane(
          sums_[level][row][col], cells[row][col], row == 0 ? sides.above[col] : cells[max(row - 1, 0)][col],
          row == last_row ? sides.below[col] : cells[min(row + 1, last_row)][col],
          col == 0 ? sides.leftward[row] : cells[row][max(col - 1, 0)],
          col == last_col ? sides.rightward[row] : cells[row][min(col + 1, last_col)]);
    });
    if constexpr (HasSource) {
      const Plane source = Plane::read(source_slots(-level - 1));
      for_cells<Value>([&](int row, int col) { sums[row][col] += source[row][col]; });
    }
    return sums;
  }

  [[nodiscard]] __device__ Plane finished(const Plane& sums, const Plane& after, const Plane& kept) const {
    Plane next;
    for_cells<Value>([&](int row, int col) {
      const Value value = pass_.weights.finish(sums[row][col], after[row][col]);
      next[row][col] = seat_.holds(row, col) ? kept[row][col] : value;
    });
    return next;
  }

  [[nodiscard]] __device__ unsigned moves(const Plane& old, const Plane& next) const {
    bool still = true;
    for_cells<Value>(
        [&](int row, int col) { still &= ::fabs(next[row][col] - old[row][col]) <= pass_.watch.tolerance; });
    return seat_.owned && !still ? 1 : 0;
  }

  /// Once some block has seen every level move, none needs to look any more.
  __device__ void report_movement(unsigned known, unsigned found) {
    found = gpu::reduce_lanes(found, 32, [](unsigned a, unsigned b) { return a | b; });
    found |= all_moved & (all_moved << pass_.steps);
    if ((found & ~known) != 0 && gpu::lane() == 0) atomicOr(pass_.watch.moved, found);
    watching_ = __syncthreads_or((known | found) == all_moved) == 0;
  }

  __device__ void report_overflow(const Plane& plane) const {
    bool finite = true;
    for_cells<Value>([&](int row, int col) { finite &= is_finite(plane[row][col]); });
    if (!finite) *pass_.watch.overflowed = 1;
  }

  const Pass<Value>& pass_;
  Seat<Value> seat_;
  std::int64_t plane_cells_, reading_, writing_;
  /// Planes count from the slab's first. `opening_` and `closing_` are the grid's faces.
  int z_, planes_, opening_, closing_;
  int source_index_ = 0;
  bool watching_ = pass_.watch.moved != nullptr;
  Plane newest_[levels] = {}, sums_[levels] = {};
};

template <class Value, bool Aligned, bool HasSource>
__global__ void __launch_bounds__(most_sweep_threads, 1)
    sweep(const __grid_constant__ Pass<Value> pass, const __grid_constant__ Tiling tiling) {
  Sweeper<Value, Aligned, HasSource> sweeper(pass, tiling);
  gpu::take_turn();
  if (!has_settled(pass.watch)) sweeper.run();
}

}  // namespace

template <class Value>
void launch_sweep(const gpu::Scope& scope, const Pass<Value>& pass, const Tiling& tiling) {
  const auto kernel = pass.source != nullptr
                          ? (pass.aligned ? sweep<Value, true, true> : sweep<Value, false, true>)
                          : (pass.aligned ? sweep<Value, true, false> : sweep<Value, false, false>);
  scope.launch(kernel,
               {.blocks = tiling.blocks(),
                .threads = tiling.threads(),
                .shared_bytes = tiling.shared_bytes,
                .early = true},
               pass, tiling);
}

template void launch_sweep(const gpu::Scope&, const Pass<float>&, const Tiling&);
template void launch_sweep(const gpu::Scope&, const Pass<double>&, const Tiling&);

}  // namespace indwell::stepping
