// What training on the general path shares with prediction.
#pragma once

#include "core/cuda/block_product.cuh"
#include "learn/network/cuda/layered_plan.hpp"
#include "learn/network/cuda/steps.cuh"

namespace indwell::network::resident {

/// Calls `visit(row0, col0)` for this block's tiles of a matrix, starting from `task`, and leaves `task`
/// ready for the phase's next matrix.
template <class Visit>
__device__ __forceinline__ void for_each_tile(int& task, int rows, int cols, int side, Visit visit) {
  const int across = ceil_div(cols, side), count = ceil_div(rows, side) * across;
  for (; task < count; task += static_cast<int>(gridDim.x)) visit(task / across * side, task % across * side);
  task -= count;
}

/// One tile of a layer's values, and of its slopes if it keeps them.
template <int Side>
__device__ __forceinline__ void forward_tile(const gpu::BlockProduct& product, const GlobalLayer& layer,
                                             const float* parameters, Activation activation,
                                             const float* inputs, int rows, int row0, int col0) {
  const gpu::GlobalOperand<gpu::Along::depth> a{inputs, layer.inputs, rows};
  const gpu::GlobalOperand<gpu::Along::edge> b{parameters + layer.weights, layer.pitch, layer.outputs};
  // A thread finishes the same columns in every row, so their biases can load beside the first slab.
  const int my_col = col0 + gpu::BlockProduct::finished_col<Side>();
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
