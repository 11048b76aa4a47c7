// One step in one pass over memory, on a grid of any shape.
//
// A thread owns `Width` neighbouring cells in each of a few planes, and loads them all before it works. Other
// neighbours come through the L1 cache. Nothing synchronises.
#include <algorithm>
#include <bit>
#include <cstdlib>

#include "core/cuda/sync.cuh"
#include "stencil/cuda/cells.cuh"

#ifndef DEPTH
#define DEPTH 4
#endif
#ifndef DEPTH1
#define DEPTH1 8
#endif

namespace indwell::stepping {
namespace {

constexpr int threads = 256;

template <int Width>
constexpr int depth = Width == 1 ? DEPTH1 : DEPTH;

/// A block's threads along x, y and z, and how many such boxes cover x and y.
struct Boxes {
  unsigned x = 1, y = 1, z = 1;
  unsigned across = 1, down = 1;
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

/// Returns the largest change.
template <class Value, int Width>
__device__ Value step_cells(const Pass<Value>& pass, std::int64_t first_plane, std::int64_t y,
                            std::int64_t x) {
  using Row = Cells<Value, Width>;
  const auto row_at = [](const Value* cells) { return *reinterpret_cast<const Row*>(cells); };
  const auto [planes, rows, cols] = pass.shape;
  const auto [along_z, along_y, along_x] = pass.boundaries;
  const std::int64_t plane_cells = rows * cols, offset = y * cols + x;

  Row window[depth<Width> + 2];
#pragma unroll
  for (int i = 0; i < depth<Width> + 2; ++i) {
    window[i] = row_at(pass.from + within(first_plane + i - 1, planes, along_z) * plane_cells + offset);
  }

  const std::int64_t up = (within(y - 1, rows, along_y) - y) * cols,
                     down = (within(y + 1, rows, along_y) - y) * cols;
  const std::int64_t left = within(x - 1, cols, along_x) - x, right = within(x + Width, cols, along_x) - x;
  // Faces by kind: bit 0 is `fixed`, and bit 1 is `zero`.
  const auto face = [](bool outer, Boundary boundary) {
    return outer ? 1U << static_cast<int>(boundary) : 0;
  };
  const unsigned y_face = face(y == 0 || y == rows - 1, along_y);
  const unsigned left_face = face(x == 0, along_x), right_face = face(x + Width == cols, along_x);

  Value change = 0;
  bool finite = true;
  Row results[depth<Width>];
#pragma unroll
  for (int plane = 0; plane < depth<Width>; ++plane) {
    const std::int64_t z = min(first_plane + plane, planes - 1), cell = z * plane_cells + offset;
    const Value* from = pass.from + cell;
    const Row &old = window[plane + 1], above = row_at(from + up), below = row_at(from + down);
    const Value before = from[left], after = from[right];
    const Row source = pass.source == nullptr ? Row{} : row_at(pass.source + cell);
    const unsigned row_faces = y_face | face(z == 0 || z == planes - 1, along_z);
#pragma unroll
    for (int i = 0; i < Width; ++i) {
      Value sum = pass.weights.add_plane(pass.weights.begin(window[plane][i]), old[i], above[i], below[i],
                                         i == 0 ? before : old[max(i - 1, 0)],
                                         i == Width - 1 ? after : old[min(i + 1, Width - 1)]);
      if (pass.source != nullptr) sum += source[i];
      const unsigned faces = row_faces | (i == 0 ? left_face : 0) | (i == Width - 1 ? right_face : 0);
      results[plane][i] = faces & face(true, Boundary::zero) ? 0
                          : faces & face(true, Boundary::fixed)
                              ? old[i]
                              : pass.weights.finish(sum, window[plane + 2][i]);
    }
  }
#pragma unroll
  for (int plane = 0; plane < depth<Width>; ++plane) {
    if (first_plane + plane >= planes) break;
    *reinterpret_cast<Row*>(pass.to + (first_plane + plane) * plane_cells + offset) = results[plane];
#pragma unroll
    for (int i = 0; i < Width; ++i) {
      finite &= is_finite(results[plane][i]);
      change = ::fmax(change, ::fabs(results[plane][i] - window[plane + 1][i]));
    }
  }
  if (!finite && pass.watch.overflowed != nullptr) *pass.watch.overflowed = 1;
  return change;
}

template <class Value, int Width>
__global__ void __launch_bounds__(threads) step_once(const __grid_constant__ Pass<Value> pass, Boxes boxes) {
  const unsigned line = threadIdx.x / boxes.x, layer = line / boxes.y, band = blockIdx.x / boxes.across;
  const std::int64_t x = (std::int64_t{blockIdx.x % boxes.across} * boxes.x + threadIdx.x % boxes.x) * Width;
  const std::int64_t y = std::int64_t{band % boxes.down} * boxes.y + line % boxes.y;
  const std::int64_t z = (std::int64_t{band / boxes.down} * boxes.z + layer) * depth<Width>;
  gpu::take_turn();
  if (has_settled(pass.watch)) return;
  const bool inside = layer < boxes.z && z < pass.shape[0] && y < pass.shape[1] && x < pass.shape[2];
  const Value change = inside ? step_cells<Value, Width>(pass, z, y, x) : 0;
  if (pass.watch.moved != nullptr) report(pass.watch, change);
}

template <class Value, int Width>
void launch(const gpu::Scope& scope, const Pass<Value>& pass) {
  const std::int64_t lines = pass.shape[2] / Width, rows = pass.shape[1];
  // Boxes of one size that cover `extent` with the least to spare.
  const auto even_share = [](std::int64_t extent, std::int64_t most) {
    return static_cast<unsigned>(ceil_div(extent, ceil_div(extent, most)));
  };
  const int wide = getenv("WIDE") ? atoi(getenv("WIDE")) : 32;
  Boxes boxes;
  boxes.x = even_share(lines, std::max<std::int64_t>(wide, threads / rows));
  boxes.y = even_share(rows, threads / boxes.x);
  boxes.z = threads / (boxes.x * boxes.y);
  boxes.across = static_cast<unsigned>(ceil_div<std::int64_t>(lines, boxes.x));
  boxes.down = static_cast<unsigned>(ceil_div<std::int64_t>(rows, boxes.y));
  const std::int64_t deep = ceil_div<std::int64_t>(pass.shape[0], boxes.z * depth<Width>);
  scope.launch(
      step_once<Value, Width>,
      {.blocks = static_cast<int>(deep * boxes.down * boxes.across), .threads = threads, .early = true}, pass,
      boxes);
}

}  // namespace

template <class Value>
void launch_step(const gpu::Scope& scope, const Pass<Value>& pass) {
  pass.aligned ? launch<Value, 16 / sizeof(Value)>(scope, pass) : launch<Value, 1>(scope, pass);
}

template void launch_step(const gpu::Scope&, const Pass<float>&);
template void launch_step(const gpu::Scope&, const Pass<double>&);

}  // namespace indwell::stepping
