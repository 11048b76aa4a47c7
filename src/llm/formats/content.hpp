// Telling what a file holds from its first bytes.
#pragma once

#include <bit>
#include <cstring>
#include <string_view>

#include "io/file.hpp"

namespace indwell::llm {

/// The little-endian value at `offset`, which need not be aligned. Zero if `bytes` ends first.
template <class Value>
Value value_at(std::string_view bytes, std::size_t offset) {
  static_assert(std::endian::native == std::endian::little);
  Value value{};
  if (offset + sizeof(value) <= bytes.size()) std::memcpy(&value, bytes.data() + offset, sizeof(value));
  return value;
}

/// Throws, as `file` is not the `wanted` kind, saying what it is if that shows. `wanted` is as in "a llama2.c
/// checkpoint", and `remedy` is for a sound file of another format.
[[noreturn]] void refuse_content(io::InputFile& file, std::string_view wanted, std::string_view remedy);

}  // namespace indwell::llm
