// Language models with random weights, which cost what trained ones do and need no download.
#pragma once

#include <array>
#include <string>

#include "llm/weights.hpp"

namespace indwell::bench {

struct NamedShape {
  std::string name;
  llm::Shape shape;
};

/// Heads share the width equally, and the context is 1,024.
llm::Shape model_shape(int width, int hidden, int layers, int heads, int kv_heads, int vocabulary = 32'000);

/// Those of llama2.c's stories15M, stories42M and stories110M.
std::array<NamedShape, 3> stories_shapes();

/// Throws unless a model of this shape can run, and fits in memory.
void check_shape(const NamedShape& model);

/// Float32 matrices, normal with a deviation of 0.02; gains of 1; and a tied classifier. Every call gives the
/// same values.
llm::Weights random_weights(const llm::Shape& shape, const RunOptions& run = {});

}  // namespace indwell::bench
