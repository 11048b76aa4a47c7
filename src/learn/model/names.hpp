// How model files and the command line spell the enumerations. Each list is in its enumeration's order.
#pragma once

#include <algorithm>
#include <array>
#include <optional>
#include <string_view>

#include "indwell/model.hpp"

namespace indwell {

template <class... Words>
constexpr auto spelt(Words... words) {
  return std::array<std::string_view, sizeof...(Words)>{words...};
}

constexpr auto names_of(ColumnKind) { return spelt("number", "date", "text"); }
constexpr auto names_of(Task) { return spelt("regress", "classify", "multilabel"); }
constexpr auto names_of(LabelType) { return spelt("text", "integer", "real", "boolean"); }
constexpr auto names_of(Activation) { return spelt("identity", "relu", "tanh", "sigmoid", "gelu"); }
constexpr auto names_of(Loss) {
  return spelt("squared-error", "poisson", "binary-cross-entropy", "softmax-cross-entropy");
}
constexpr auto names_of(Initializer) { return spelt("glorot", "he"); }
constexpr auto names_of(Optimizer) {
  return spelt("sgd", "momentum", "nesterov", "rmsprop", "adam", "adamw", "nadam");
}
constexpr auto names_of(Schedule) {
  return spelt("constant", "cosine", "warm-restarts", "inverse-scaling", "adaptive");
}

template <class Enum>
constexpr std::string_view name_of(Enum value) {
  return names_of(value).at(static_cast<std::size_t>(value));
}

template <class Enum>
constexpr std::optional<Enum> from_name(std::string_view name) {
  const auto names = names_of(Enum{});
  const auto found = std::ranges::find(names, name);
  return found == names.end() ? std::nullopt : std::optional(static_cast<Enum>(found - names.begin()));
}

}  // namespace indwell
