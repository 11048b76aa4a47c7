// What training on the general path shares with prediction.
#pragma once

#include "core/cuda/block_product.cuh"
#include "learn/network/cuda/layered_plan.hpp"
#include "learn/network/cuda/steps.cuh"

namespace indwell::network::resident {

__device__ __forceinline__ int tile_count(int rows, int cols, int side) {
  return ceil_div(rows, side) * ceil_div(cols, side);
}

/// Calls `body(Constant<side>{})` with the tile side that ends a phase sooner. A large tile does a small
/// one's work four times over in about three times its time, but there may be too few to go round.
template <class Body>
__device__ __forceinline__ void with_side(int small_tiles, int large_tiles, int multiprocessors, Body body) {
  const bool large = 3 * ceil_div(large_tiles, multiprocessors) <= ceil_div(small_tiles, multiprocessors);
  large ? body(Constant<64>{}) : body(Constant<32>{});
}

/// Calls `visit(row0, col0)` for this block's tiles of a matrix, starting from `task`, and leaves `task`
/// ready for the phase's next matrix.
template <class Visit>
__device__ __forceinline__ void for_each_tile(int& task, int rows, int cols, int side, Visit visit) {
  const int across = ceil_div(cols, side), count = tile_count(rows, cols, side);
  for (; task < count; task += static_cast<int>(gridDim.x)) visit(task / across * side, task % across * side);
  task -= count;
}

/// Calls `visit(row)` in one warp for each row. The last blocks come first, as they get the fewest tiles.
template <class Visit>
__device__ __forceinline__ void for_each_row(int rows, bool last_first, Visit visit) {
  constexpr int warps = gpu::BlockProduct::threads / 32;
  const unsigned block = last_first ? gridDim.x - 1 - blockIdx.x : blockIdx.x;
  const int stride = static_cast<int>(gridDim.x) * warps;
  for (int row = static_cast<int>(block * warps + threadIdx.x / 32); row < rows; row += stride) visit(row);
}

/// A warp copies `count` values, and pads them with zeros.
__device__ __forceinline__ void copy_row(const float* from, int count, float* to, int padded) {
  constexpr int in_flight = 8;
  for (int first = static_cast<int>(threadIdx.x % 32); first < padded; first += 32 * in_flight) {
    float values[in_flight];
#pragma unroll
    for (int i = 0; i < in_flight; ++i) values[i] = first + 32 * i < count ? from[first + 32 * i] : 0;
#pragma unroll
    for (int i = 0; i < in_flight; ++i) {
      if (first + 32 * i < padded) to[first + 32 * i] = values[i];
    }
  }
}

/// One tile of a layer's values, and of its slopes if it keeps them.
template <int Side>
__device__ __forceinline__ void forward_tile(const gpu::BlockProduct& product, const GlobalLayer& layer,
                                             const float* parameters, Activation activation,
                                             const float* inputs, int rows, int row0, int col0) {
  const gpu::GlobalOperand<gpu::Along::depth> a{inputs, layer.inputs, rows};
  const gpu::GlobalOperand<gpu::Along::edge> b{parameters + layer.weights, layer.pitch, layer.outputs};
  // A thread finishes the same columns in every row, so their biases can load beside the first slab.
  const int my_col = col0 + static_cast<int>(threadIdx.x % (Side / 4) * 4);
  const float4 biases = my_col < layer.outputs ? gpu::load4(parameters + layer.biases + my_col) : float4{};
  const bool hidden = layer.deltas != layer.values;
  product.run<Side>(a, b, layer.inputs, row0, col0, [&](int row, int col, float4 z) {
    z += biases;
    with_activation(hidden ? activation : Activation::identity, [&](auto kind) {
      const Activated<float> units[] = {
          activate_unit(kind, z.x, col < layer.units), activate_unit(kind, z.y, col + 1 < layer.units),
          activate_unit(kind, z.z, col + 2 < layer.units), activate_unit(kind, z.w, col + 3 < layer.units)};
      const int at = row * layer.outputs + col;
      gpu::as_float4(layer.values + at) = {units[0].value, units[1].value, units[2].value, units[3].value};
      if (!hidden || layer.deltas == nullptr) return;
      gpu::as_float4(layer.deltas + at) = {units[0].slope, units[1].slope, units[2].slope, units[3].slope};
    });
  });
}

}  // namespace indwell::network::resident
