#include "llm/shape.hpp"

#include <fmt/format.h>

#include "indwell/error.hpp"

namespace indwell::llm {

void check_shape(const Shape& shape, std::string_view subject) {
  const auto refuse = [&](const std::string& cause) {
    throw InputError(fmt::format("{} has {}; export the model again, or use another", subject, cause));
  };
  const auto require = [&](std::string_view what, int value, int most) {
    if (value < 1 || value > most) refuse(fmt::format("{} of {}, outside 1 to {}", what, value, most));
  };
  require("a width", shape.width, most_width);
  require("a feed-forward width", shape.hidden, most_width);
  require("a layer count", shape.layers, most_layers);
  require("a head size", shape.head_size, most_head_size);
  require("a head count", shape.heads, most_width / shape.head_size);
  require("a key-value head count", shape.kv_heads, shape.heads);
  require("a vocabulary", shape.vocabulary, most_vocabulary);
  require("a context", shape.context, most_context);
  if (shape.head_size % 2 != 0) {
    refuse(fmt::format("an odd head size, {}, and RoPE turns pairs", shape.head_size));
  }
  if (shape.heads % shape.kv_heads != 0) {
    refuse(
        fmt::format("{} heads, which cannot share {} key-value heads evenly", shape.heads, shape.kv_heads));
  }
}

}  // namespace indwell::llm
