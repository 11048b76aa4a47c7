// The mathematics that every device shares.
#pragma once

#include <cstdint>
#include <vector>

#include "core/portable.hpp"
#include "llm/weights.hpp"

namespace indwell::llm {

/// What RMSNorm multiplies by, apart from its gains.
INDWELL_PORTABLE float norm_factor(float mean_square, float epsilon) {
  return 1 / sqrt(mean_square + epsilon);
}

template <class V>
INDWELL_PORTABLE V swiglu(V gate, V up) {
  return gate * up / (V(1) + exp(-gate));
}

/// RoPE's rotation of one pair.
struct alignas(8) Turn {
  float cosine, sine;

  INDWELL_PORTABLE void apply(float& even, float& odd) const {
    const float turned = even * cosine - odd * sine;
    odd = even * sine + odd * cosine;
    even = turned;
  }
};

/// `head_size / 2` turns for each of the first `positions`.
std::vector<Turn> rope_turns(const Weights& weights, int positions);

/// llama2.c's xorshift64*, so that a seed gives its text. The state is never 0.
struct Draws {
  std::uint64_t state;

  /// In [0, 1).
  INDWELL_PORTABLE float next() {
    state ^= state >> 12;
    state ^= state << 25;
    state ^= state >> 27;
    return static_cast<float>((state * 0x2545F4914F6CDD1DULL) >> 40) * 0x1p-24F;
  }
};

}  // namespace indwell::llm
