// The general path, for a network of any size: parameters and activations live in global memory, and a chunk
// of rows is a graph of matrix products and a few small kernels.
#pragma once

#include <map>
#include <tuple>

#include "core/cuda/graph.hpp"
#include "learn/network/cuda/layer_products.hpp"
#include "learn/network/cuda/layered_steps.hpp"

namespace indwell::network::resident {

/// An estimate of a step's time, in an H100's cycles.
double layered_step_cycles(const Image& image, Activation activation, int batch, gpu::Limits limits);

class LayeredTrainer {
 public:
  /// `run` must outlive it.
  LayeredTrainer(gpu::Scope& scope, const Image& image, const Run& run);

  [[nodiscard]] int chunk_rows() const { return rows_; }

  /// Queues up to `Run::chunk_budget` chunks from `Run::start` on, and returns how many. It ends at the first
  /// epoch after which the run may stop.
  int launch();

 private:
  void record(gpu::Graph& graph, const Chunk& chunk);

  gpu::Scope& scope_;
  const Run& run_;
  int rows_;
  LayerBuffers buffers_;
  LayeredSteps steps_;
  const float* one_;
  ProductQueue main_products_{scope_}, weight_products_{scope_}, bias_products_{scope_};
  /// Chunks with the same number of rows and the same marks share a graph.
  std::map<std::tuple<int, bool, bool, bool, bool>, gpu::Graph> graphs_;
};

}  // namespace indwell::network::resident
