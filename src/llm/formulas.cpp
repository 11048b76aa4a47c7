#include "llm/formulas.hpp"

#include <cmath>

namespace indwell::llm {

std::vector<Turn> rope_turns(const Weights& weights, int positions) {
  const std::size_t pairs = weights.shape.head_size / 2;
  std::vector<Turn> turns(positions * pairs);
  for (std::size_t pair = 0; pair < pairs; ++pair) {
    const double frequency = std::pow(weights.rope_theta, -static_cast<double>(pair) / pairs);
    for (int position = 0; position < positions; ++position) {
      const double angle = position * frequency;
      turns[position * pairs + pair] = {static_cast<float>(std::cos(angle)),
                                        static_cast<float>(std::sin(angle))};
    }
  }
  return turns;
}

}  // namespace indwell::llm
