// A network's layers as matrix products, for the general path of training and of prediction.
#pragma once

#include "learn/network/cuda/image.hpp"
#include "matmul/cuda/plan.hpp"

namespace indwell::network::resident {

/// A product, with the steps that follow it in the same kernel.
struct LayerProduct {
  product::Product product;
  product::Finish finish = {};
  bool reads_features = false;  ///< row by row

  [[nodiscard]] product::Plan plan(gpu::Limits limits) const;
};

/// A layer's work on some rows. Its buffers are dense, and as wide as its padded outputs.
struct LayerRows {
  LayerImage layer;
  /// That of this layer's outputs: the identity in the last one.
  Activation activation = Activation::identity;
  const float* parameters = nullptr;
  Strided<const float> inputs;
  float* values = nullptr;
  /// For training. The last layer's values become its deltas. Where `keeps_slopes`, slopes come here first.
  float* deltas = nullptr;

  /// Otherwise a product applies the activation and its slope by itself.
  [[nodiscard]] bool keeps_slopes() const {
    return activation != Activation::relu && activation != Activation::identity;
  }

  [[nodiscard]] LayerProduct forward() const;
  /// The deltas of the layer `below`.
  [[nodiscard]] LayerProduct backward(const LayerRows& below) const;
  /// These set an image of `gradients`, or add to it.
  [[nodiscard]] LayerProduct weight_gradients(float* gradients, bool add) const;
  [[nodiscard]] LayerProduct bias_gradients(float* gradients, bool add, const float* one) const;
};

/// The buffers of all layers, for a chunk of rows.
class LayerBuffers {
 public:
  /// They have no memory until `allocate`, but serve for estimates.
  LayerBuffers(const Image& image, Activation activation, const float* parameters);
  void allocate(gpu::Scope& scope, int rows, bool training);

  /// The layers, at work on the rows of `features`.
  [[nodiscard]] std::vector<LayerRows> fed_with(Strided<const float> features) const;

  /// The most rows whose buffers take `floats`, and whose work is well under a launch's time.
  static int rows_within(const Image& image, double floats);

 private:
  std::vector<LayerRows> layers_;
};

/// Queues products that run one after another, and so share a workspace.
class ProductQueue {
 public:
  /// `owner` allocates, and `queue` launches.
  explicit ProductQueue(gpu::Scope& owner) : owner_(owner) {}

  void launch(const gpu::Scope& queue, const LayerProduct& work, const product::Plan& plan);
  void launch(const gpu::Scope& queue, const LayerProduct& work) {
    launch(queue, work, work.plan(queue.limits()));
  }

 private:
  gpu::Scope& owner_;
  std::byte* workspace_ = nullptr;
  std::size_t bytes_ = 0;
};

/// Where a layer `keeps_slopes`, turns its sums into values and, in training, slopes.
void launch_activation(const gpu::Scope& scope, const LayerRows& layer);

}  // namespace indwell::network::resident
