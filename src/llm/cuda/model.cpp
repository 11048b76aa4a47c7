#include "llm/cuda/model.hpp"

#include <algorithm>
#include <cstring>
#include <numeric>
#include <utility>

#include "core/cancel.hpp"

namespace indwell::llm::resident {
namespace {

constexpr std::size_t alignment = 256;

/// The layout for `count` rows like those of `tensor`.
Rows rows_like(const Tensor& tensor, int count) {
  Rows rows{.count = count, .units = ceil_div(tensor.cols, 4), .type = tensor.type};
  int scales = 0;
  if (tensor.type == WeightType::int8) {
    // Groups that straddle rows are cut into equal pieces that do not.
    const int piece = 1 << std::countr_zero(static_cast<unsigned>(std::gcd(tensor.group, tensor.cols)));
    if (piece < 4) {
      rows.type = WeightType::float32;
    } else {
      rows.scale_shift = std::countr_zero(static_cast<unsigned>(piece / 4));
      scales = tensor.cols / piece;
    }
  }
  rows.row_bytes = round_up(4 * rows.units * value_bytes(rows.type) + 4 * scales, 16);
  rows.layer_bytes = std::int64_t{count} * rows.row_bytes;
  return rows;
}

/// Writes `tensor` to every `step`th row from `first` on.
void put(const gpu::Scope& scope, const Tensor& tensor, const Rows& rows, int layer, int first,
         int step = 1) {
  const auto copy = [&](const void* source, std::size_t offset, std::size_t bytes) {
    gpu::check(cudaMemcpy2DAsync(const_cast<std::byte*>(rows.row(layer, first)) + offset,
                                 step * rows.row_bytes, source, bytes, bytes, tensor.rows,
                                 cudaMemcpyHostToDevice, scope.stream()));
  };
  if (rows.type != tensor.type) {
    std::vector<float> floats(tensor.size());
    expand_rows(tensor, 0, tensor.rows, floats.data());
    return copy(floats.data(), 0, tensor.cols * sizeof(float));
  }
  copy(tensor.values, 0, tensor.cols * value_bytes(tensor.type));
  if (tensor.type != WeightType::int8) return;
  const int piece = 4 << rows.scale_shift, repeats = tensor.group / piece;
  std::vector<float> scales(tensor.size() / piece);
  for (std::size_t index = 0; index < scales.size(); ++index)
    std::memcpy(&scales[index], tensor.scales + index / repeats * sizeof(float), sizeof(float));
  copy(scales.data(), tensor.cols, tensor.cols / piece * sizeof(float));
}

std::size_t all_bytes(const Model& model, int stage) {
  return model.stages[stage].layer_bytes * (stage == classifier ? 1 : model.shape.layers);
}

}  // namespace

Model lay_out(const Weights& weights) {
  const Shape& shape = weights.shape;
  const Layer& layer = weights.layers.front();
  Model model{.shape = shape,
              .padded_width = round_up(shape.width, 4),
              .padded_head = gpu_head_size(shape),
              .group = shape.heads / shape.kv_heads,
              .norm_epsilon = weights.norm_epsilon,
              .reciprocal_width = 1 / static_cast<float>(shape.width),
              .cache_type = weights.cache_type(),
              .embedding = rows_like(weights.embedding, shape.vocabulary),
              .stages = {}};
  model.stages[qkv] = rows_like(layer.query, model.query_width() + 2 * model.kv_width());
  model.stages[output] = rows_like(layer.output, model.padded_width);
  model.stages[gate_up] = rows_like(layer.gate, 2 * round_up(shape.hidden, 4));
  model.stages[down] = rows_like(layer.down, model.padded_width);
  model.stages[classifier] = rows_like(weights.classifier, round_up(shape.vocabulary, 2));
  return model;
}

double Model::token_bytes() const {
  double bytes = 0;
  for (int stage = 0; stage < stage_count; ++stage) bytes += static_cast<double>(all_bytes(*this, stage));
  return bytes;
}

gpu::Memory upload(const gpu::Scope& scope, const Weights& weights, Model& model, const Cancel& cancelled) {
  const Shape& shape = weights.shape;
  std::vector<float> gains(std::size_t{2U * shape.layers + 1} * model.padded_width);
  const std::size_t gain_bytes = gains.size() * sizeof(float);
  const std::size_t embedding_bytes = weights.tied() ? 0 : model.embedding.layer_bytes;
  const std::size_t bytes = static_cast<std::size_t>(model.token_bytes()) + embedding_bytes + gain_bytes +
                            (stage_count + 1) * alignment;
  gpu::Memory memory = scope.keep(bytes, "convert the weights to a smaller type, or use the CPU");
  scope.clear(memory.get(), bytes);

  std::byte* next = memory.get();
  const auto take = [&next](std::size_t count) {
    return std::exchange(next, next + round_up(count, alignment));
  };
  for (int stage = 0; stage < stage_count; ++stage) model.stages[stage].data = take(all_bytes(model, stage));
  model.embedding.data = weights.tied() ? model.stages[classifier].data : take(embedding_bytes);
  model.gains = reinterpret_cast<const float*>(next);

  const auto keep_gains = [&](const float* source, std::size_t half) {
    std::copy_n(source, shape.width, &gains[half * model.padded_width]);
  };
  for (int index = 0; index < shape.layers; ++index) {
    obey(cancelled);
    const Layer& layer = weights.layers[index];
    keep_gains(layer.attention_gains, 2 * index);
    put(scope, layer.query, model.stages[qkv], index, 0);
    put(scope, layer.key, model.stages[qkv], index, model.query_width());
    put(scope, layer.value, model.stages[qkv], index, model.query_width() + model.kv_width());
    put(scope, layer.output, model.stages[output], index, 0);
    keep_gains(layer.ffn_gains, 2 * index + 1);
    put(scope, layer.gate, model.stages[gate_up], index, 0, 2);
    put(scope, layer.up, model.stages[gate_up], index, 1, 2);
    put(scope, layer.down, model.stages[down], index, 0);
  }
  keep_gains(weights.final_gains, 2 * shape.layers);
  put(scope, weights.classifier, model.stages[classifier], 0, 0);
  if (!weights.tied()) put(scope, weights.embedding, model.embedding, 0, 0);
  scope.copy(gains.data(), reinterpret_cast<float*>(next), gains.size());
  scope.wait();
  return memory;
}

}  // namespace indwell::llm::resident
