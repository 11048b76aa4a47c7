#include "io/safetensors.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cstring>

#include "indwell/error.hpp"
#include "io/json.hpp"

namespace indwell::io {
namespace {

constexpr std::size_t prefix_size = 8;
/// The format's own limit.
constexpr std::uint64_t longest_header = 100'000'000;

[[noreturn]] void fail_as_damaged(std::string_view name) {
  throw InputError(fmt::format("{} is truncated or damaged; copy or save it again", name));
}

/// Checks a file's first bytes against its `size`.
std::uint64_t header_length(std::string_view start, std::uint64_t size, std::string_view name) {
  if (start.empty()) throw InputError(fmt::format("{} is empty; give a model file", name));
  if (start.size() <= prefix_size) fail_as_damaged(name);
  if (start[prefix_size] != '{') {
    throw InputError(fmt::format("{} is not a safetensors file; give a model file", name));
  }
  std::uint64_t length = 0;
  std::memcpy(&length, start.data(), prefix_size);
  if (length > longest_header || length > size - prefix_size) fail_as_damaged(name);
  return length;
}

/// A type's name holds its width: "F32", "BF16", "F8_E4M3".
int item_bits(const std::string& dtype) {
  return dtype == "BOOL" ? 8 : std::stoi(dtype.substr(dtype.find_first_of("0123456789")));
}

Tensor parse_tensor(const nlohmann::json& entry, std::string_view data, std::string_view name) {
  Tensor tensor{entry.at("dtype"), entry.at("shape"), {}};
  const std::uint64_t begin = entry.at("data_offsets").at(0), end = entry.at("data_offsets").at(1);
  double bits = item_bits(tensor.dtype);
  for (const std::int64_t extent : tensor.shape) {
    if (extent < 0) fail_as_damaged(name);
    bits *= static_cast<double>(extent);
  }
  if (begin > end || end > data.size() || bits != 8 * static_cast<double>(end - begin)) fail_as_damaged(name);
  tensor.bytes = data.substr(begin, end - begin);
  return tensor;
}

}  // namespace

Safetensors Safetensors::parse(std::string_view bytes, std::string_view name) {
  const std::uint64_t length = header_length(bytes, bytes.size(), name);
  const std::string_view data = bytes.substr(prefix_size + length);
  Safetensors file;
  std::size_t claimed = 0;
  try {
    const nlohmann::json header = parse_json(bytes.substr(prefix_size, length));
    for (const auto& [key, entry] : header.items()) {
      if (key == "__metadata__") {
        entry.get_to(file.metadata);
      } else {
        file.tensors[key] = parse_tensor(entry, data, name);
        claimed += file.tensors[key].bytes.size();
      }
    }
  } catch (const std::exception&) {
    fail_as_damaged(name);
  }
  // Tensors that shared bytes could claim any amount of memory.
  if (claimed != data.size()) fail_as_damaged(name);
  return file;
}

std::string Safetensors::serialize() const {
  nlohmann::json header = {{"__metadata__", metadata}};
  std::size_t size = 0;
  for (const auto& [key, tensor] : tensors) {
    header[key] = {{"dtype", tensor.dtype},
                   {"shape", tensor.shape},
                   {"data_offsets", {size, size + tensor.bytes.size()}}};
    size += tensor.bytes.size();
  }
  std::string text = header.dump();
  text.resize((text.size() + 7) / 8 * 8, ' ');
  const std::uint64_t length = text.size();
  if (length > longest_header)
    throw InputError("the names and labels take over 100 MB; use fewer, or shorter ones");

  std::string bytes(reinterpret_cast<const char*>(&length), prefix_size);
  bytes.reserve(prefix_size + length + size);
  bytes += text;
  for (const auto& [key, tensor] : tensors) bytes += tensor.bytes;
  return bytes;
}

std::string read_safetensors_bytes(InputFile& file) {
  const std::uint64_t size = file.remaining().value_or(UINT64_MAX);
  header_length(file.peek(prefix_size + 1), size, file.name());
  std::string bytes;
  file.append_to(bytes, size);
  return bytes;
}

}  // namespace indwell::io
