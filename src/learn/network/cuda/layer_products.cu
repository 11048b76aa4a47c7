#include <algorithm>

#include "learn/network/cuda/layer_products.hpp"
#include "learn/network/cuda/steps.cuh"

namespace indwell::network::resident {
namespace {

constexpr int activation_threads = 256;

__global__ void __launch_bounds__(activation_threads)
    activate_all(Activation kind, float* values, float* slopes, int count) {
  gpu::take_turn();
  const int first = 4 * static_cast<int>(blockIdx.x * activation_threads + threadIdx.x);
  if (first >= count) return;
  const Activated<float4> units = activate_any(kind, gpu::load4(values + first));
  gpu::as_float4(values + first) = units.value;
  if (slopes != nullptr) gpu::as_float4(slopes + first) = units.slope;
}

/// A pointer that stays null in a buffer without memory.
template <class T>
T* offset(T* data, int count) {
  return data == nullptr ? nullptr : data + count;
}

Strided<float> dense(float* data, std::int64_t rows, std::int64_t cols) { return {data, rows, cols}; }

template <class T>
Strided<T> weights_in(T* image, const LayerRows& rows) {
  return {offset(image, rows.layer.weights), rows.inputs.cols, rows.layer.outputs, rows.layer.pitch};
}

}  // namespace

product::Plan LayerProduct::plan(gpu::Limits limits) const {
  product::Plan plan = product::plan_for(product, limits);
  // Features may be on any scales. Elsewhere tiny values are dead units' weights and well-learnt rows'
  // deltas, and zeros are a rectifier's, and none is worth slower arithmetic.
  plan.care = {.lost_bits_of_a = reads_features};
  return plan;
}

LayerProduct LayerRows::forward() const {
  return {{inputs, weights_in(parameters, *this), dense(values, inputs.rows, layer.outputs), {}},
          {.biases = offset(parameters, layer.biases), .rectify = activation == Activation::relu},
          layer.weights == 0};
}

LayerProduct LayerRows::backward(const LayerRows& below) const {
  const bool gated = below.activation == Activation::relu;
  return {{dense(deltas, inputs.rows, layer.outputs),
           weights_in(parameters, *this).transposed(),
           dense(below.deltas, inputs.rows, layer.inputs),
           {}},
          {.factors = gated                  ? below.values
                      : below.keeps_slopes() ? below.deltas
                                             : nullptr,
           .factors_are_gates = gated}};
}

LayerProduct LayerRows::weight_gradients(float* gradients, bool add) const {
  return {{inputs.transposed(),
           dense(deltas, inputs.rows, layer.outputs),
           weights_in(gradients, *this),
           {.beta = add ? 1.0F : 0.0F}}};
}

LayerProduct LayerRows::bias_gradients(float* gradients, bool add, const float* one) const {
  const Strided<const float> ones{one, 1, inputs.rows, 0, 0};
  return {{ones,
           dense(deltas, inputs.rows, layer.outputs),
           dense(offset(gradients, layer.biases), 1, layer.outputs),
           {.beta = add ? 1.0F : 0.0F}}};
}

LayerBuffers::LayerBuffers(const Image& image, Activation activation, const float* parameters) {
  for (const LayerImage& layer : image.layers) layers_.push_back({layer, activation, parameters, {}});
  layers_.back().activation = Activation::identity;
}

void LayerBuffers::allocate(gpu::Scope& scope, int rows, bool training) {
  for (LayerRows& each : layers_) {
    const auto size = static_cast<std::size_t>(rows) * static_cast<std::size_t>(each.layer.outputs);
    each.values = scope.allocate<float>(size);
    if (training) each.deltas = &each == &layers_.back() ? each.values : scope.allocate<float>(size);
  }
}

std::vector<LayerRows> LayerBuffers::fed_with(Strided<const float> features) const {
  std::vector<LayerRows> layers = layers_;
  for (LayerRows& each : layers) {
    each.inputs = features;
    features = dense(each.values, features.rows, each.layer.outputs);
  }
  return layers;
}

int LayerBuffers::rows_within(const Image& image, double floats) {
  constexpr double most_multiply_adds = 3e10;
  double row_floats = image.layers.front().inputs;
  for (const LayerImage& layer : image.layers) row_floats += layer.outputs;
  return static_cast<int>(std::max(std::min(floats / row_floats, most_multiply_adds / image.size), 32.0));
}

void ProductQueue::launch(const gpu::Scope& queue, const LayerProduct& work, const product::Plan& plan) {
  if (const std::size_t needed = product::workspace_bytes(work.product, plan); needed > bytes_) {
    bytes_ = needed;
    workspace_ = owner_.allocate<std::byte>(bytes_);
  }
  product::launch(queue, work.product, plan, workspace_, work.finish);
}

void launch_activation(const gpu::Scope& scope, const LayerRows& layer) {
  if (!layer.keeps_slopes()) return;
  const int count = static_cast<int>(layer.inputs.rows) * layer.layer.outputs;
  scope.launch(
      activate_all,
      {.blocks = ceil_div(count, 4 * activation_threads), .threads = activation_threads, .early = true},
      layer.activation, layer.values, layer.deltas, count);
}

}  // namespace indwell::network::resident
