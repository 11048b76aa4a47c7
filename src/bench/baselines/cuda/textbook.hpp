#pragma once

#include <cstdint>

#include "core/cuda/runtime.hpp"

namespace indwell::bench {

enum class TextbookKernel : std::uint8_t { naive, tiled_16, tiled_32 };

/// The kernels index with `int`, and a grid has at most 65,535 rows of blocks.
constexpr bool suits_textbook(MatrixView a, MatrixView b) {
  constexpr std::int64_t most = INT32_MAX - 32;
  return a.size() <= most && b.size() <= most && a.rows * b.cols <= most && a.rows <= 65'535 * 16;
}

/// Queues `c = a * b`. All three are on the scope's card.
void queue_textbook_product(const gpu::Scope& scope, TextbookKernel kernel, MatrixView a, MatrixView b,
                            float* c);

}  // namespace indwell::bench
