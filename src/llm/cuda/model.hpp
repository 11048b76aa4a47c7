// A model as it lies on a GPU.
#pragma once

#include "core/cuda/runtime.hpp"
#include "llm/engine.hpp"
#include "llm/formulas.hpp"

namespace indwell::llm::resident {

/// One matrix of every layer. Each row is padded with zeros to whole units of 4 values and then to 16 bytes,
/// so that any run of rows is one bulk copy. An int8 row carries its own scales, after its values.
struct Rows {
  const std::byte* data = nullptr;
  std::int64_t layer_bytes = 0;
  int count = 0, units = 0, row_bytes = 0;
  int scale_shift = 0;  ///< a scale serves 2 to this power units
  WeightType type = WeightType::float32;

  [[nodiscard]] INDWELL_PORTABLE const std::byte* row(int layer, int index) const {
    return data + (layer * layer_bytes + std::int64_t{index} * row_bytes);
  }
};

/// In the order of use. Each half of a layer is a normed product, then one that adds to the residual.
/// Rows of zeros make each result a whole number of units.
enum Stage : std::uint8_t {
  qkv,  ///< the query's rows, then the key's, then the value's
  output,
  gate_up,  ///< interleaved
  down,
  classifier,
  stage_count
};

/// For a dividend under 2^20. An integer division takes a kernel a hundred cycles.
INDWELL_PORTABLE int quotient(int dividend, int divisor) {
  return static_cast<int>((static_cast<float>(dividend) + 0.5F) / static_cast<float>(divisor));
}

struct Model {
  Shape shape;
  int padded_width = 0;  ///< whole units
  int padded_head = 0;   ///< 64, 128 or 256
  int group = 0;         ///< heads that share keys and values
  float norm_epsilon = 0, reciprocal_width = 0;
  WeightType cache_type = WeightType::float32;
  Rows embedding, stages[stage_count];
  const float* gains = nullptr;  ///< `padded_width` for each half of a layer, then for the classifier

  [[nodiscard]] INDWELL_PORTABLE int query_width() const { return shape.heads * shape.head_size; }
  [[nodiscard]] INDWELL_PORTABLE int kv_width() const { return shape.kv_heads * shape.head_size; }
  [[nodiscard]] INDWELL_PORTABLE int kv_head_of(int head) const { return quotient(head, group); }
  /// What one token reads of the matrices.
  [[nodiscard]] double token_bytes() const;
};

/// Of keys and values together, in a `Page`.
inline constexpr int page_values = 1024;

/// One generation's keys and values: for each layer and head, a run of `Page`s.
struct Cache {
  [[nodiscard]] INDWELL_PORTABLE std::byte* pages_of(const Model& model, int layer, int kv_head) const {
    return pages + (layer * model.shape.kv_heads + kv_head) * head_bytes;
  }

  std::byte* pages = nullptr;
  std::int64_t head_bytes = 0;
  const Turn* turns = nullptr;  ///< as `rope_turns` gives them
};

/// Where everything will lie, but for the addresses.
Model lay_out(const Weights& weights);
/// Fills those in, and returns the memory that they lead into.
gpu::Memory upload(const gpu::Scope& scope, const Weights& weights, Model& model, const Cancel& cancelled);

}  // namespace indwell::llm::resident
