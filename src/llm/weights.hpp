// A model in host memory, whatever file it came from.
#pragma once

#include <cstddef>
#include <memory>
#include <vector>

#include "indwell/language_model.hpp"

namespace indwell::llm {

using Shape = LanguageModelShape;

inline constexpr int most_head_size = 256;
inline constexpr int most_vocabulary = 1 << 20;

/// What one value takes, without int8's scales.
constexpr int value_bytes(WeightType type) {
  if (type == WeightType::float32) return 4;
  return type == WeightType::int8 ? 1 : 2;
}

/// A matrix with a row for each output, stored without gaps.
struct Tensor {
  WeightType type = WeightType::float32;
  int rows = 0, cols = 0;
  const std::byte* values = nullptr;  ///< aligned to one value
  /// For int8, a float32 for each `group` values of the flattened matrix, so a group can straddle rows. They
  /// may be unaligned.
  const std::byte* scales = nullptr;
  int group = 0;

  [[nodiscard]] std::int64_t size() const { return std::int64_t{rows} * cols; }
  [[nodiscard]] std::int64_t bytes() const {
    return size() * value_bytes(type) + (type == WeightType::int8 ? size() / group * 4 : 0);
  }
};

struct Layer {
  const float* attention_gains = nullptr;
  Tensor query, key, value, output;
  const float* ffn_gains = nullptr;
  Tensor gate, up, down;
};

/// The head size is even, and `kv_heads` divides `heads`. RoPE turns adjacent pairs.
struct Weights {
  Shape shape;
  WeightType type = WeightType::float32;
  float norm_epsilon = 1e-5F;
  double rope_theta = 10000;
  Tensor embedding;
  std::vector<Layer> layers;
  const float* final_gains = nullptr;
  Tensor classifier;  ///< the embedding itself, if they are tied
  /// The mapped file, or whatever else the pointers lead into.
  std::vector<std::shared_ptr<const void>> owners;
  /// Whether the matrices lie in an unchanged mapping of a file, whose pages can be dropped and read again.
  bool mapped = false;

  [[nodiscard]] bool tied() const { return classifier.values == embedding.values; }
  /// That of the keys and values in the cache. In bfloat16 they would put a trained model's logits 2% out.
  [[nodiscard]] WeightType cache_type() const {
    return type == WeightType::float32 ? type : WeightType::float16;
  }
  /// What `Tensor::size` or `Tensor::bytes` adds up to over the matrices that each token reads whole.
  [[nodiscard]] double per_token(std::int64_t (Tensor::*measure)() const) const;
};

/// Writes `count` rows from `first` on, as float32.
void expand_rows(const Tensor& tensor, int first, int count, float* floats);

/// The same model with every matrix as `type`, rounded to nearest even. Tied matrices stay tied. Unless the
/// type is the same, the result shares nothing with `weights`, whose mapped pages are dropped once read.
/// An int8 group divides its matrix, and its rows too if they are a multiple of 32 long.
Weights convert(const Weights& weights, WeightType type, const RunOptions& run);

}  // namespace indwell::llm
