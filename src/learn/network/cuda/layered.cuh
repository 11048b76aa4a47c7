// What training on the general path shares with prediction.
#pragma once

#include "core/cuda/block_product.cuh"
#include "learn/network/cuda/layered_plan.hpp"
#include "learn/network/cuda/steps.cuh"

namespace indwell::network::resident {

struct Region {
  int first_row, end_row, first_col, end_col;
};

/// Calls `visit(row0, col0)` for this block's tiles of a region, starting from `task`, and leaves `task`
/// ready for the phase's next region.
template <int Side, class Visit>
__device__ __forceinline__ void for_each_tile(int& task, Region region, Visit visit) {
  const int across = ceil_div(region.end_col - region.first_col, Side);
  const int count = ceil_div(region.end_row - region.first_row, Side) * across;
#pragma unroll 1
  for (; task < count; task += static_cast<int>(gridDim.x)) {
    visit(region.first_row + task / across * Side, region.first_col + task % across * Side);
  }
  task -= count;
}

/// One tile of a layer's values, and of its slopes if it keeps them.
template <int Side>
__device__ __forceinline__ void forward_tile(const gpu::BlockProduct& product, const GlobalLayer& layer,
                                             const float* parameters, Activation activation,
                                             const float* inputs, int rows, int row0, int col0) {
  const gpu::GlobalOperand<gpu::Along::depth> a{inputs, layer.inputs, rows};
  const gpu::GlobalOperand<gpu::Along::edge> b{parameters + layer.weights, layer.pitch, layer.outputs};
  const auto fetch_biases = [&](int /*row*/, int col) { return gpu::load4(parameters + layer.biases + col); };
  const bool hidden = layer.deltas != layer.values;
  product.run<Side>(a, b, layer.inputs, row0, col0, fetch_biases,
                    [&](int row, int col, float4 z, float4 biases) {
                      z += biases;
                      const int at = row * layer.outputs + col;
                      if (!hidden) {
                        gpu::as_float4(layer.values + at) = z;
                        return;
                      }
                      with_activator(activation, [&](auto activate) {
                        const Activated<float4> units = activate(z);
                        gpu::as_float4(layer.values + at) = units.value;
                        if (layer.deltas != nullptr) gpu::as_float4(layer.deltas + at) = units.slope;
                      });
                    });
}

}  // namespace indwell::network::resident
