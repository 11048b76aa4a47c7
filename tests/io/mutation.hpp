#pragma once

#include <rapidcheck.h>

#include <string>

namespace indwell::testing {

/// Inside a property: `bytes` with a few of them changed, added or removed, or cut short.
inline std::string mutated(std::string bytes) {
  const auto below = [](std::size_t limit) {
    return *rc::gen::resize(100, rc::gen::inRange<std::size_t>(0, limit));
  };
  constexpr std::string_view telling = "\",;\t\r\n #-.019e{}[]():\\\xff";
  for (std::size_t edits = 1 + below(4); edits > 0 && !bytes.empty(); --edits) {
    const std::size_t at = below(bytes.size()), kind = below(8);
    const char character = telling[below(telling.size())];
    if (kind == 0) bytes.resize(at);
    if (kind == 1) bytes.erase(at, 1 + below(8));
    if (kind == 2) bytes.insert(at, 1, character);
    if (kind == 3) bytes[at] = static_cast<char>(below(256));
    if (kind > 3) bytes[at] = character;
  }
  return bytes;
}

}  // namespace indwell::testing
