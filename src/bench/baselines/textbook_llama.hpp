// The textbook way to decode on a GPU: a cuBLAS GEMV for each matrix, five small kernels between them, and
// the logits to the host for each token.
#pragma once

#include "llm/engine.hpp"

namespace indwell::bench {

class TextbookLlama {
 public:
  virtual ~TextbookLlama() = default;
  /// Decodes greedily, one job at a time. With `in_graph`, a token's launches are replayed as one.
  virtual std::unique_ptr<llm::Decoding> start(const llm::Job& job, bool in_graph) = 0;
};

/// `weights` are float32. Without a usable cuBLAS, tells `skipped` why and returns null. Call it under
/// `gpu::built`.
std::unique_ptr<TextbookLlama> textbook_llama(const llm::Weights& weights, Device card,
                                              const std::function<void(const std::string&)>& skipped);

}  // namespace indwell::bench
