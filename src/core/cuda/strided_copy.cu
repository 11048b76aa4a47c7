// A block moves squares of values through shared memory, so that it reads along the axis where those of one
// array lie closest, and writes along that of the other.
#include "core/cuda/strided_copy.hpp"

#include "core/portable.hpp"

namespace indwell::gpu {
namespace {

constexpr int square_side = 32, copy_threads = 256;
constexpr std::int64_t most_copy_blocks = 4096;

/// Writes along axis 2, and reads along axis 1 if `turned`.
template <class Value>
__global__ void copy_squares(const Value* from, layout::Axes from_axes, Value* to, layout::Axes to_axes,
                             bool turned) {
  __shared__ Value square[square_side][square_side + 1];
  const std::int64_t rows = to_axes[1].extent, cols = to_axes[2].extent;
  const auto down = ceil_div<std::int64_t>(rows, square_side),
             across = ceil_div<std::int64_t>(cols, square_side);
  for (std::int64_t index = blockIdx.x; index < to_axes[0].extent * down * across; index += gridDim.x) {
    const std::int64_t x = index % across * square_side, y = index / across % down * square_side;
    const std::int64_t z = index / across / down;
    const auto for_values = [&](const layout::Axes& axes, bool by_columns, auto move) {
#pragma unroll
      for (int turn = 0; turn < square_side * square_side; turn += copy_threads) {
        const int spot = turn + static_cast<int>(threadIdx.x), line = spot / square_side,
                  along = spot % square_side;
        const int row = by_columns ? along : line, col = by_columns ? line : along;
        if (y + row >= rows || x + col >= cols) continue;
        move(z * axes[0].stride + (y + row) * axes[1].stride + (x + col) * axes[2].stride, square[row][col]);
      }
      __syncthreads();
    };
    for_values(from_axes, turned, [&](std::int64_t offset, Value& kept) { kept = from[offset]; });
    for_values(to_axes, false, [&](std::int64_t offset, Value kept) { to[offset] = kept; });
  }
}

int closest_axis(const layout::Axes& axes) {
  for (const int axis : layout::inner_to_outer(axes)) {
    if (axes[axis].extent > 1) return axis;
  }
  return 2;
}

}  // namespace

template <class Value>
void copy_strided(const Scope& scope, const Value* from, layout::Axes from_axes, Value* to,
                  layout::Axes to_axes) {
  const auto swap_axes = [&](int a, int b) {
    std::swap(from_axes[a], from_axes[b]);
    std::swap(to_axes[a], to_axes[b]);
  };
  swap_axes(closest_axis(to_axes), 2);
  const bool turned = closest_axis(from_axes) != 2;
  swap_axes(turned ? closest_axis(from_axes) : to_axes[0].extent > to_axes[1].extent ? 0 : 1, 1);
  const std::int64_t count = to_axes[0].extent * to_axes[1].extent * to_axes[2].extent;
  const auto blocks =
      static_cast<int>(std::min(ceil_div<std::int64_t>(count, copy_threads), most_copy_blocks));
  scope.launch(copy_squares<Value>, {.blocks = blocks, .threads = copy_threads}, from, from_axes, to, to_axes,
               turned);
}

template void copy_strided(const Scope&, const float*, layout::Axes, float*, layout::Axes);
template void copy_strided(const Scope&, const double*, layout::Axes, double*, layout::Axes);

}  // namespace indwell::gpu
