// What a `LanguageModel` is made of.
#pragma once

#include <memory>
#include <optional>

#include "llm/engine.hpp"
#include "llm/tokenizer/tokenizer.hpp"

namespace indwell::llm {

struct Loaded {
  Shape shape;
  WeightType type = WeightType::float32;
  Device device;
  int threads = 0;
  /// What the keys and values of one position take.
  double cache_bytes_per_position = 0;
  /// The weights that each token is multiplied by, and what they take.
  double weights_per_token = 0, weight_bytes_per_token = 0;
  std::optional<Tokenizer> tokenizer;
  std::unique_ptr<Engine> engine;

  /// The least that is read to decode a token that follows so many `positions`.
  [[nodiscard]] double token_bytes(double positions) const {
    return weight_bytes_per_token + positions * cache_bytes_per_position;
  }
};

struct ModelFiles {
  Weights weights;
  std::optional<Tokenizer> tokenizer;
};

/// `tokenizer` is as in `LanguageModelOptions`.
ModelFiles read_files(const std::filesystem::path& checkpoint, const std::filesystem::path& tokenizer,
                      const RunOptions& run);

/// Converts the weights if `options` asks, and puts them on a device. `options.tokenizer` is not read: with
/// no `tokenizer`, the model takes only ids, and its tokens have no text.
LanguageModel load(Weights weights, const LanguageModelOptions& options = {}, const RunOptions& run = {},
                   std::optional<Tokenizer> tokenizer = {});

}  // namespace indwell::llm
