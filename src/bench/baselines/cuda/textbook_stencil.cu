// The textbook's four stencil kernels. Each takes one step, and copies the outer cells.
#include <algorithm>

#include "bench/baselines/cuda/textbook_stencil.hpp"
#include "core/portable.hpp"

namespace indwell::bench {
namespace {

constexpr int cube_side = 8, tile_width = 32, tile_height = 8, coarse_planes = 8;
/// A block that swept all of z would leave a large card with too few blocks to hide its loads.
constexpr int window_planes = 32;

struct Step {
  int nx, ny, nz;
  float c[7];
  /// The first row and plane of this launch.
  int first_y = 0, first_z = 0;

  [[nodiscard]] __device__ std::int64_t plane() const { return std::int64_t{ny} * nx; }
  [[nodiscard]] __device__ std::int64_t offset(int x, int y, int z) const {
    return z * plane() + std::int64_t{y} * nx + x;
  }
  [[nodiscard]] __device__ bool is_inner(int x, int y, int z) const {
    return x > 0 && x < nx - 1 && y > 0 && y < ny - 1 && z > 0 && z < nz - 1;
  }
  [[nodiscard]] __device__ float weigh(float cell, float below, float above, float before, float after,
                                       float left, float right) const {
    return c[0] * cell + c[1] * below + c[2] * above + c[3] * before + c[4] * after + c[5] * left +
           c[6] * right;
  }
};

// A thread for each cell, which reads all seven values from global memory.
__global__ void stencil_naive(const float* __restrict__ in, float* __restrict__ out, Step step) {
  const int x = static_cast<int>(blockIdx.x * cube_side + threadIdx.x);
  const int y = step.first_y + static_cast<int>(blockIdx.y * cube_side + threadIdx.y);
  const int z = step.first_z + static_cast<int>(blockIdx.z * cube_side + threadIdx.z);
  if (x >= step.nx || y >= step.ny || z >= step.nz) return;
  const std::int64_t at = step.offset(x, y, z), plane = step.plane();
  out[at] = step.is_inner(x, y, z) ? step.weigh(in[at], in[at - plane], in[at + plane], in[at - step.nx],
                                                in[at + step.nx], in[at - 1], in[at + 1])
                                   : in[at];
}

using Tile = float[tile_height + 2][tile_width + 2];

// Threads on a tile's rim fetch their neighbours beyond it, where the grid has any.
__device__ void load_halo(Tile& tile, const float* cell, int x, int y, const Step& step) {
  const int col = static_cast<int>(threadIdx.x) + 1, row = static_cast<int>(threadIdx.y) + 1;
  if (col == 1 && x > 0) tile[row][0] = cell[-1];
  if (col == tile_width && x + 1 < step.nx) tile[row][col + 1] = cell[1];
  if (row == 1 && y > 0) tile[0][col] = cell[-step.nx];
  if (row == tile_height && y + 1 < step.ny) tile[row + 1][col] = cell[step.nx];
}

// A block takes a tile through `Planes` planes, and a thread a column of it. Each plane's tile and halo pass
// through shared memory. With a `Window`, the neighbours along z stay in registers; else they are read again.
// Threads beyond the grid load and store nothing, but all reach every barrier.
template <int Planes, bool Window>
__device__ void step_tile(const float* __restrict__ in, float* __restrict__ out, const Step& step) {
  __shared__ Tile tile;
  const int col = static_cast<int>(threadIdx.x) + 1, row = static_cast<int>(threadIdx.y) + 1;
  const int x = static_cast<int>(blockIdx.x * tile_width + threadIdx.x);
  const int y = step.first_y + static_cast<int>(blockIdx.y * tile_height + threadIdx.y);
  const int first = step.first_z + static_cast<int>(blockIdx.z) * Planes;
  const bool in_grid = x < step.nx && y < step.ny;
  const std::int64_t plane = step.plane();

  std::int64_t at = step.offset(x, y, first);
  float below = 0, cell = 0, above = 0;
  if (Window && in_grid) {
    if (first > 0) below = in[at - plane];
    cell = in[at];
  }
  for (int index = 0; index < Planes && first + index < step.nz; ++index, at += plane) {
    const int z = first + index;
    if (index > 0) __syncthreads();
    if (in_grid) {
      if (!Window) cell = in[at];
      if (!Window && z > 0) below = in[at - plane];
      if (z + 1 < step.nz) above = in[at + plane];
      tile[row][col] = cell;
      load_halo(tile, in + at, x, y, step);
    }
    __syncthreads();
    if (in_grid) {
      out[at] = step.is_inner(x, y, z)
                    ? step.weigh(cell, below, above, tile[row - 1][col], tile[row + 1][col],
                                 tile[row][col - 1], tile[row][col + 1])
                    : cell;
    }
    below = cell;
    cell = above;
  }
}

__global__ void stencil_shared(const float* __restrict__ in, float* __restrict__ out, Step step) {
  step_tile<1, false>(in, out, step);
}

__global__ void stencil_coarsened(const float* __restrict__ in, float* __restrict__ out, Step step) {
  step_tile<coarse_planes, false>(in, out, step);
}

__global__ void stencil_register(const float* __restrict__ in, float* __restrict__ out, Step step) {
  step_tile<window_planes, true>(in, out, step);
}

}  // namespace

void queue_textbook_step(const gpu::Scope& scope, StencilMode kernel, Grid<const float> input,
                         float* output) {
  const std::int64_t nz = input.shape[0], ny = input.shape[1], nx = input.shape[2];
  Step step{static_cast<int>(nx), static_cast<int>(ny), static_cast<int>(nz), {}};
  for (int index = 0; index < 7; ++index) step.c[index] = static_cast<float>(ladder_coefficients[index]);

  // A launch has at most 65,535 blocks along y and along z, so a long grid takes several.
  const auto launch = [&](void (*function)(const float*, float*, Step), dim3 threads, std::int64_t planes) {
    constexpr std::int64_t most_blocks = 65'535;
    const std::int64_t rows = threads.y;
    for (std::int64_t z = 0; z < nz; z += most_blocks * planes) {
      for (std::int64_t y = 0; y < ny; y += most_blocks * rows) {
        step.first_y = static_cast<int>(y);
        step.first_z = static_cast<int>(z);
        const dim3 blocks(ceil_div<std::int64_t>(nx, threads.x),
                          std::min(ceil_div(ny - y, rows), most_blocks),
                          std::min(ceil_div(nz - z, planes), most_blocks));
        void* arguments[] = {static_cast<void*>(&input.data), static_cast<void*>(&output), &step};
        gpu::check(cudaLaunchKernel(reinterpret_cast<const void*>(function), blocks, threads, arguments, 0,
                                    scope.stream()));
      }
    }
  };
  const dim3 tile(tile_width, tile_height);
  if (kernel == StencilMode::naive) launch(stencil_naive, {cube_side, cube_side, cube_side}, cube_side);
  if (kernel == StencilMode::shared) launch(stencil_shared, tile, 1);
  if (kernel == StencilMode::coarsened) launch(stencil_coarsened, tile, coarse_planes);
  if (kernel == StencilMode::register_window) launch(stencil_register, tile, window_planes);
}

}  // namespace indwell::bench
