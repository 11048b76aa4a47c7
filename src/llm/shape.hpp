#pragma once

#include <string_view>

#include "llm/weights.hpp"

namespace indwell::llm {

/// Within these, no count of a model's bytes overflows 64 bits, and no count of rows overflows an `int`.
inline constexpr int most_width = 1 << 20, most_layers = 1 << 12, most_context = 1 << 20;

/// Throws unless the engines can run `shape`. `subject` starts the message.
void check_shape(const Shape& shape, std::string_view subject);

}  // namespace indwell::llm
