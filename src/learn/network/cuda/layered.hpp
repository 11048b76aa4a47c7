// The general path, for a network of any size: parameters and activations live in global memory, and a chunk
// of rows is a graph of matrix products and a few small kernels.
#pragma once

#include <map>
#include <optional>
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
  /// Chunks of one kind run the same kernels.
  using Kind = std::tuple<int, bool, bool, bool, bool>;
  static Kind kind_of(const Chunk& chunk) {
    const auto [training, starts_batch, ends_batch, ends_epoch] = chunk.marks;
    return {chunk.rows, training, starts_batch, ends_batch, ends_epoch};
  }

  /// Where a whole graph of chunks like `first` would end, if that many come in a row.
  [[nodiscard]] std::optional<Chunk> last_repeat(const Chunk& first) const;
  /// Adds a chunk's kernels to `graph`, after those of its chain `main`.
  void record(gpu::Graph& graph, gpu::Scope& main, const Chunk& chunk);

  gpu::Scope& scope_;
  const Run& run_;
  int rows_;
  LayerBuffers buffers_;
  LayeredSteps steps_;
  const float* one_;
  ProductQueue main_products_{scope_}, weight_products_{scope_}, bias_products_{scope_};
  std::map<std::pair<Kind, int>, gpu::Graph> graphs_;  ///< for each kind, and number of chunks
};

}  // namespace indwell::network::resident
