#pragma once

#include <string>

#include "core/cuda/runtime.hpp"

namespace indwell::gpu {

/// What is set up once for each card.
struct Card {
  std::string problem;
  Limits limits;
  cudaMemPool_t pool = nullptr;
};

/// Starts CUDA on the card, on first use.
const Card& card(int index);

}  // namespace indwell::gpu
