// The five small kernels of the textbook decoder. Each call queues one on the scope's stream.
#pragma once

#include "core/cuda/runtime.hpp"
#include "llm/formulas.hpp"

namespace indwell::bench {

/// One layer's attention, all on the card.
struct AttentionBuffers {
  llm::Shape shape;
  const int* position;  ///< on the card, so that one graph serves every position
  const llm::Turn* turns;
  float* query;
  const float *key, *value;
  float *keys, *values;  ///< the cache: a row for each position
  float* scores;         ///< a row of the context's length for each head
  float* mixed;
};

void queue_norm(const gpu::Scope& scope, const float* x, const float* gains, float* normed, int width,
                float epsilon);
/// Turns the query in place, and puts the turned key and the value in the cache.
void queue_rope(const gpu::Scope& scope, const AttentionBuffers& buffers);
void queue_attention(const gpu::Scope& scope, const AttentionBuffers& buffers);
/// The result replaces `gate`.
void queue_swiglu(const gpu::Scope& scope, float* gate, const float* up, int count);
void queue_add(const gpu::Scope& scope, float* x, const float* addend, int count);

}  // namespace indwell::bench
