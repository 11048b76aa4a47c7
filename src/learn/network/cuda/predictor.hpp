#pragma once

#include <functional>
#include <optional>

#include "learn/network/cuda/image.hpp"
#include "learn/network/engine.hpp"

namespace indwell::network::resident {

/// What to work out for each row.
struct Question {
  const float* parameters = nullptr;  ///< an image
  int inputs = 0, outputs = 0;
  Activation activation = Activation::relu;
  Loss loss = Loss::squared_error;
  Answer answer = Answer::means;
};

/// Queues the kernels that answer up to `most_rows` rows, which are on the card.
struct Predictor {
  int most_rows = 0;
  std::function<void(const float* features, int rows, float* answers)> launch;
};

/// If the network fits in a block.
std::optional<Predictor> on_chip_predictor(const gpu::Scope& scope, const Image& image,
                                           const Question& question);
Predictor layered_predictor(gpu::Scope& scope, const Image& image, const Question& question,
                            std::int64_t rows);

}  // namespace indwell::network::resident
