// The safetensors format: a header's length, a JSON header, and the tensors' bytes.
#pragma once

#include <cstdint>
#include <map>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "io/file.hpp"

namespace indwell::io {

/// Little-endian row-major values that someone else owns.
struct Tensor {
  std::string dtype;
  std::vector<std::int64_t> shape;
  std::string_view bytes;

  static Tensor of_floats(std::span<const float> values, std::vector<std::int64_t> shape) {
    return {"F32", std::move(shape), {reinterpret_cast<const char*>(values.data()), values.size_bytes()}};
  }
};

struct Safetensors {
  std::map<std::string, std::string> metadata;
  std::map<std::string, Tensor> tensors;

  /// The tensors point into `bytes`, and each is as long as its shape says. Messages call the file `name`.
  static Safetensors parse(std::string_view bytes, std::string_view name);
  [[nodiscard]] std::string serialize() const;
};

/// The whole of `file`, unless its first bytes already show that it is something else, or cut short.
std::string read_safetensors_bytes(InputFile& file);

}  // namespace indwell::io
