// Copies between grids of any strides.
//
// A block moves squares of cells through shared memory, so that it reads along the axis where the cells of
// one grid are nearest, and writes along that of the other.
#include <algorithm>
#include <cstdlib>

#include "core/portable.hpp"
#include "stencil/cuda/grids.hpp"

namespace indwell::stepping {
namespace {

constexpr int side = 32, threads = 256;

/// Writes along axis 2, and reads along axis 1 if `turned`.
template <class Value>
__global__ void copy_squares(Grid<const Value> from, Grid<Value> to, bool turned) {
  __shared__ Value square[side][side + 1];
  const std::int64_t across = ceil_div<std::int64_t>(to.shape[2], side);
  const std::int64_t down = ceil_div<std::int64_t>(to.shape[1], side);
  for (std::int64_t index = blockIdx.x; index < across * down * to.shape[0]; index += gridDim.x) {
    const std::int64_t x = index % across * side, y = index / across % down * side, z = index / across / down;
    const auto for_cells = [&](auto grid, bool by_columns, auto move) {
#pragma unroll
      for (int turn = 0; turn < side * side; turn += threads) {
        const int cell = turn + static_cast<int>(threadIdx.x);
        const int row = by_columns ? cell % side : cell / side, col = by_columns ? cell / side : cell % side;
        if (y + row >= grid.shape[1] || x + col >= grid.shape[2]) continue;
        move(grid.data[z * grid.strides[0] + (y + row) * grid.strides[1] + (x + col) * grid.strides[2]],
             square[row][col]);
      }
      __syncthreads();
    };
    for_cells(from, turned, [](Value cell, Value& kept) { kept = cell; });
    for_cells(to, false, [](Value& cell, Value kept) { cell = kept; });
  }
}

int nearest_axis(const Extents& strides) {
  return static_cast<int>(std::ranges::min_element(strides, {}, [](std::int64_t s) { return std::abs(s); }) -
                          strides.begin());
}

}  // namespace

template <class Value>
void copy_grid(const gpu::Scope& scope, Grid<const Value> from, Grid<Value> to) {
  const Extents dense = Grid<Value>{.shape = to.shape}.strides;
  if (from.strides == dense && to.strides == dense) return scope.copy(from.data, to.data, to.size());
  const auto swap_axes = [&](int a, int b) {
    for (Extents* numbers : {&from.shape, &from.strides, &to.shape, &to.strides}) {
      std::swap((*numbers)[a], (*numbers)[b]);
    }
  };
  swap_axes(nearest_axis(to.strides), 2);
  const bool turned = nearest_axis(from.strides) != 2;
  if (turned) swap_axes(nearest_axis(from.strides), 1);
  const auto blocks = std::min<std::int64_t>(ceil_div<std::int64_t>(to.size(), threads), 8192);
  scope.launch(copy_squares<Value>, {.blocks = static_cast<int>(blocks), .threads = threads}, from, to,
               turned);
}

template void copy_grid(const gpu::Scope&, Grid<const float>, Grid<float>);
template void copy_grid(const gpu::Scope&, Grid<const double>, Grid<double>);

}  // namespace indwell::stepping
