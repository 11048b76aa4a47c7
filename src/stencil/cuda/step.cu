// One step in one pass over memory, on a grid of any shape.
//
// A thread owns a few cells of a plane: 16 bytes of a row where rows are aligned, and else a short column. It
// walks through a few planes, with its cells of three in registers and those of the fourth on their way.
// Other neighbours come through the L1 cache. Nothing synchronises.
#include <algorithm>
#include <bit>

#include "core/cuda/sync.cuh"
#include "stencil/cuda/cells.cuh"

namespace indwell::stepping {
namespace {

constexpr int thread_bits = 8, threads = 1 << thread_bits;
constexpr unsigned most_block_rows = 65535;
/// Deeper walks read the planes where they meet from memory twice; with these, the L2 cache still has them.
constexpr int usual_depth = 4, usual_x_bits = 6;

/// The shortest axis has three cells.
template <int Width>
constexpr int height = Width == 1 ? 3 : 1;

/// Bits in a set of the kinds of face that hold a cell.
constexpr unsigned kept = 1, cleared = 2;

/// Distances are in bytes.
struct Axis {
  [[nodiscard]] __device__ std::int64_t before(unsigned index) const { return index == 0 ? wrap : -stride; }
  [[nodiscard]] __device__ std::int64_t after(unsigned index) const { return index == last ? -wrap : stride; }

  unsigned last = 0;
  unsigned face = 0;
  std::int64_t stride = 0;
  /// From the first cell to the one that serves as its neighbour.
  std::int64_t wrap = 0;
};

struct Walk {
  Axis z, y, x;
  /// The bits of a thread's index stand for x, then y, then z.
  int x_bits = 0, y_bits = 0;
  unsigned blocks_across = 1;
  /// A thread's planes.
  unsigned depth = 1;
};

/// Numbers that are not negative sort as their bits do.
__device__ void raise(float* largest, float value) {
  atomicMax(reinterpret_cast<unsigned*>(largest), __float_as_uint(value));
}

__device__ void raise(double* largest, double value) {
  atomicMax(reinterpret_cast<long long*>(largest), __double_as_longlong(value));
}

template <class Value>
__device__ void report(const Watch<Value>& watch, Value change) {
  change = gpu::reduce_lanes(change, 32, [](Value a, Value b) { return ::fmax(a, b); });
  if (gpu::lane() != 0) return;
  if (change > watch.tolerance && __ldcg(watch.moved) == 0) atomicOr(watch.moved, all_moved);
  if (watch.change != nullptr && change > __ldcg(watch.change)) raise(watch.change, change);
}

template <class Value, int Width>
class Walker {
  using Row = Cells<Value, Width>;
  static constexpr int rows = height<Width>;
  using Patch = std::array<Row, rows>;

 public:
  __device__ Walker(const Pass<Value>& pass, const Walk& walk, unsigned y, unsigned x)
      : pass_(pass),
        walk_(walk),
        offset_(y * walk.y.stride + x * walk.x.stride),
        up_(walk.y.before(y)),
        down_((rows - 1) * walk.y.stride + walk.y.after(y + rows - 1)),
        left_(walk.x.before(x)),
        right_((Width - 1) * walk.x.stride + walk.x.after(x + Width - 1)),
        top_face_(y == 0 ? walk.y.face : 0),
        bottom_face_(y + rows - 1 == walk.y.last ? walk.y.face : 0),
        left_face_(x == 0 ? walk.x.face : 0),
        right_face_(x + Width - 1 == walk.x.last ? walk.x.face : 0) {}

  /// Returns the largest change, if it `Measures`.
  template <bool Measures>
  __device__ Value walk(unsigned z) const {
    const Axis& axis = walk_.z;
    const unsigned end = min(z + walk_.depth - 1, axis.last);
    const char* from = reinterpret_cast<const char*>(pass_.from) + offset_ + z * axis.stride;
    Patch before = patch_at(from + axis.before(z)), old = patch_at(from),
          after = patch_at(from + axis.after(z));
#pragma unroll
    for (int ahead = 2; ahead < usual_depth; ++ahead) {
      if (z + ahead <= end) prefetch(from + ahead * axis.stride);
    }

    Value change = 0, poison = 0;
#pragma unroll 1
    for (; z <= end; ++z, from += axis.stride) {
      Patch later;
      if (z < end) later = patch_at(from + axis.stride + axis.after(z + 1));
      Patch next = stepped(from, before, old, after);
      hold(next, old, z == 0 || z == axis.last ? axis.face : 0);
#pragma unroll
      for (int row = 0; row < rows; ++row) {
        *reinterpret_cast<Row*>(const_cast<char*>(in(pass_.to, from)) + row * walk_.y.stride) = next[row];
#pragma unroll
        for (int col = 0; col < Width; ++col) {
          poison = fma(next[row][col], Value{0}, poison);
          if constexpr (Measures) change = ::fmax(change, ::fabs(next[row][col] - old[row][col]));
        }
      }
      before = old;
      old = after;
      after = later;
    }
    if (poison != 0 && pass_.watch.overflowed != nullptr) *pass_.watch.overflowed = 1;
    return change;
  }

 private:
  template <class T>
  __device__ static T at(const char* address) {
    return *reinterpret_cast<const T*>(address);
  }

  /// The place in `grid` that `from` is in the input.
  __device__ const char* in(const Value* grid, const char* from) const {
    return from + (reinterpret_cast<std::intptr_t>(grid) - reinterpret_cast<std::intptr_t>(pass_.from));
  }

  __device__ Patch patch_at(const char* corner) const {
    Patch patch;
#pragma unroll
    for (int row = 0; row < rows; ++row) patch[row] = at<Row>(corner + row * walk_.y.stride);
    return patch;
  }

  __device__ void prefetch(const char* corner) const {
#pragma unroll
    for (int row = 0; row < rows; ++row) gpu::prefetch(corner + row * walk_.y.stride);
  }

  __device__ Patch stepped(const char* from, const Patch& before, const Patch& old,
                           const Patch& after) const {
    const Row top = at<Row>(from + up_), bottom = at<Row>(from + down_);
    Patch source, next;
    if (pass_.source != nullptr) source = patch_at(in(pass_.source, from));
#pragma unroll
    for (int row = 0; row < rows; ++row) {
      const Row &cells = old[row], above = row == 0 ? top : old[max(row - 1, 0)];
      const Row below = row == rows - 1 ? bottom : old[min(row + 1, rows - 1)];
      const auto leftward = at<Value>(from + row * walk_.y.stride + left_);
      const auto rightward = at<Value>(from + row * walk_.y.stride + right_);
#pragma unroll
      for (int col = 0; col < Width; ++col) {
        Value sum = pass_.weights.add_plane(pass_.weights.begin(before[row][col]), cells[col], above[col],
                                            below[col], col == 0 ? leftward : cells[max(col - 1, 0)],
                                            col == Width - 1 ? rightward : cells[min(col + 1, Width - 1)]);
        if (pass_.source != nullptr) sum += source[row][col];
        next[row][col] = pass_.weights.finish(sum, after[row][col]);
      }
    }
    return next;
  }

  __device__ void hold(Patch& next, const Patch& old, unsigned z_face) const {
    if ((z_face | top_face_ | bottom_face_ | left_face_ | right_face_) == 0) return;
#pragma unroll
    for (int cell = 0; cell < rows * Width; ++cell) {
      const int row = cell / Width, col = cell % Width;
      const unsigned faces = z_face | (row == 0 ? top_face_ : 0) | (row == rows - 1 ? bottom_face_ : 0) |
                             (col == 0 ? left_face_ : 0) | (col == Width - 1 ? right_face_ : 0);
      if ((faces & kept) != 0) next[row][col] = old[row][col];
      if ((faces & cleared) != 0) next[row][col] = 0;
    }
  }

  const Pass<Value>& pass_;
  const Walk& walk_;
  /// The patch's place in a plane, and the distances from there to its neighbours.
  std::int64_t offset_, up_, down_, left_, right_;
  unsigned top_face_, bottom_face_, left_face_, right_face_;
};

template <class Value, int Width, bool Measures>
__global__ void __launch_bounds__(threads, sizeof(Cells<Value, Width>) == 8 ? 3 : 4)
    step_once(const __grid_constant__ Pass<Value> pass, const __grid_constant__ Walk walk) {
  const auto place = [](unsigned block, int bits, unsigned thread) {
    return block << bits | (thread & ((1U << bits) - 1));
  };
  const int plane_bits = walk.x_bits + walk.y_bits;
  const unsigned x = place(blockIdx.x % walk.blocks_across, walk.x_bits, threadIdx.x) * Width;
  const unsigned y =
      place(blockIdx.x / walk.blocks_across, walk.y_bits, threadIdx.x >> walk.x_bits) * height<Width>;
  const unsigned z = place(blockIdx.y, thread_bits - plane_bits, threadIdx.x >> plane_bits) * walk.depth;
  // The last patch of a column moves up to fit, and does some cells again.
  const Walker<Value, Width> walker(pass, walk, min(y, walk.y.last + 1 - height<Width>), x);
  gpu::take_turn();
  if (Measures && has_settled(pass.watch)) return;
  const bool inside = z <= walk.z.last && y <= walk.y.last && x <= walk.x.last;
  const Value change = inside ? walker.template walk<Measures>(z) : 0;
  if constexpr (Measures) report(pass.watch, change);
}

template <class Value>
Axis axis_of(const Pass<Value>& pass, int index) {
  const std::int64_t last = pass.shape[index] - 1;
  const std::int64_t stride = Grid<Value>{.shape = pass.shape}.strides[index] * std::int64_t{sizeof(Value)};
  const Boundary boundary = pass.boundaries[index];
  return {.last = static_cast<unsigned>(last),
          .face = boundary == Boundary::fixed  ? kept
                  : boundary == Boundary::zero ? cleared
                                               : 0,
          .stride = stride,
          .wrap = boundary == Boundary::periodic ? last * stride : 0};
}

template <class Value, int Width>
void launch(const gpu::Scope& scope, const Pass<Value>& pass) {
  Walk walk{axis_of(pass, 0), axis_of(pass, 1), axis_of(pass, 2)};
  const unsigned across = walk.x.last / Width + 1, down = walk.y.last / height<Width> + 1;
  const auto bits_for = [](unsigned count) { return static_cast<int>(std::bit_width(count - 1)); };
  walk.x_bits = std::min(bits_for(across), std::max(usual_x_bits, thread_bits - bits_for(down)));
  walk.y_bits = std::min(bits_for(down), thread_bits - walk.x_bits);
  walk.blocks_across = ceil_div(across, 1U << walk.x_bits);
  const unsigned layers = (walk.z.last >> (thread_bits - walk.x_bits - walk.y_bits)) + 1;
  walk.depth = std::max<unsigned>(usual_depth, ceil_div(layers, most_block_rows));
  scope.launch(pass.watch.moved != nullptr ? step_once<Value, Width, true> : step_once<Value, Width, false>,
               {.blocks = static_cast<int>(walk.blocks_across * ceil_div(down, 1U << walk.y_bits)),
                .block_rows = static_cast<int>(ceil_div(layers, walk.depth)),
                .threads = threads,
                .early = true},
               pass, walk);
}

}  // namespace

template <class Value>
void launch_step(const gpu::Scope& scope, const Pass<Value>& pass) {
  pass.aligned ? launch<Value, slot_cells<Value>>(scope, pass) : launch<Value, 1>(scope, pass);
}

template void launch_step(const gpu::Scope&, const Pass<float>&);
template void launch_step(const gpu::Scope&, const Pass<double>&);

}  // namespace indwell::stepping
