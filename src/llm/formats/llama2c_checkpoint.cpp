// llama2.c's checkpoints: a header, then the arrays of each kind for all layers, with no names and no gaps.
#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <limits>

#include "indwell/error.hpp"
#include "io/memory.hpp"
#include "llm/formats/content.hpp"
#include "llm/formats/llama2c.hpp"
#include "llm/shape.hpp"

namespace indwell::llm {
namespace {

constexpr std::string_view magic = "24ka";
constexpr std::size_t legacy_header_bytes = 28, header_bytes = 256;
constexpr std::size_t version_offset = 4, shape_offset = 8, tied_offset = 36, group_offset = 37;

struct Header {
  Shape shape;
  bool legacy = false, tied = true;
  int group = 0;  ///< 0 for float32
};

/// The head size stays 0 unless the heads divide the width.
Shape shape_at(std::string_view bytes, std::size_t offset) {
  const auto [width, hidden, layers, heads, kv_heads, vocabulary, context] =
      value_at<std::array<std::int32_t, 7>>(bytes, offset);
  const int head_size = heads > 0 && width % heads == 0 ? width / heads : 0;
  return {width, hidden, layers, heads, kv_heads, head_size, vocabulary, context};
}

/// Having no magic number, it is known by its likely dimensions.
Header read_legacy_header(io::InputFile& file) {
  Header header{.shape = shape_at(file.peek(legacy_header_bytes), 0), .legacy = true};
  Shape& shape = header.shape;
  header.tied = shape.vocabulary > 0;
  shape.vocabulary = std::abs(std::max(shape.vocabulary, -std::numeric_limits<int>::max()));
  if (std::min({shape.width, shape.hidden, shape.layers, shape.heads, shape.kv_heads}) < 1 ||
      std::max({shape.width, shape.hidden, shape.layers, shape.heads, shape.kv_heads}) > most_width) {
    refuse_content(file, "a llama2.c checkpoint",
                   "use the model's .bin file, which llama2.c's export.py makes");
  }
  return header;
}

Header read_versioned_header(io::InputFile& file) {
  const std::string_view bytes = file.peek(header_bytes);
  if (bytes.size() < header_bytes) {
    throw InputError(
        fmt::format("{} is truncated: it ends inside its header; download it again", file.name()));
  }
  const auto version = value_at<std::int32_t>(bytes, version_offset);
  if (version != 1 && version != 2) {
    throw InputError(fmt::format("{} is a llama2.c checkpoint of version {}; export it as version 0, 1 or 2",
                                 file.name(), version));
  }
  const int group = version == 2 ? value_at<std::int32_t>(bytes, group_offset) : 0;
  if (version == 2 && group < 1) {
    throw InputError(fmt::format("{} has a group size of {}; export the model again", file.name(), group));
  }
  return {.shape = shape_at(bytes, shape_offset), .tied = bytes[tied_offset] != 0, .group = group};
}

Header read_header(io::InputFile& file) {
  const Header header =
      file.peek(magic.size()) == magic ? read_versioned_header(file) : read_legacy_header(file);
  const Shape& shape = header.shape;
  if (shape.width > 0 && shape.head_size == 0) {
    throw InputError(
        fmt::format("{} has {} heads, which do not divide its width of {}; export the model again",
                    file.name(), shape.heads, shape.width));
  }
  check_shape(shape, file.name());
  // Every matrix has the width as one side, and one of these as the other.
  for (const std::int64_t side :
       {shape.width, shape.kv_heads * shape.head_size, shape.hidden, shape.vocabulary}) {
    if (header.group == 0 || side * shape.width % header.group == 0) continue;
    throw InputError(
        fmt::format("{} has a group size of {}, which does not divide a {} x {} matrix; export "
                    "the model again",
                    file.name(), header.group, side, shape.width));
  }
  return header;
}

/// Walks the file's arrays in order. With no file, it only measures them.
class Layout {
 public:
  Layout(const Header& header, const char* file) : header_(header), file_(file) {
    const Shape& shape = header.shape;
    const int kv_width = shape.kv_heads * shape.head_size;
    weights_.shape = shape;
    weights_.type = header.group > 0 ? WeightType::int8 : WeightType::float32;
    weights_.layers.resize(shape.layers);
    take(header.legacy ? legacy_header_bytes : header_bytes);

    if (!header.legacy) {
      gains(&Layer::attention_gains);
      gains(&Layer::ffn_gains);
      weights_.final_gains = floats(shape.width);
    }
    weights_.embedding = matrix(shape.vocabulary, shape.width);
    if (header.legacy) gains(&Layer::attention_gains);
    matrices(&Layer::query, shape.width, shape.width);
    matrices(&Layer::key, kv_width, shape.width);
    matrices(&Layer::value, kv_width, shape.width);
    matrices(&Layer::output, shape.width, shape.width);
    if (header.legacy) gains(&Layer::ffn_gains);
    matrices(&Layer::gate, shape.hidden, shape.width);
    matrices(&Layer::down, shape.width, shape.hidden);
    matrices(&Layer::up, shape.hidden, shape.width);
    if (header.legacy) {
      weights_.final_gains = floats(shape.width);
      floats(shape.context * shape.head_size);  // RoPE's tables, which are computed instead
    }
    weights_.classifier = header.tied ? weights_.embedding : matrix(shape.vocabulary, shape.width);
  }

  [[nodiscard]] std::uint64_t bytes() const { return offset_; }
  [[nodiscard]] const Weights& weights() const { return weights_; }

 private:
  const std::byte* take(std::uint64_t bytes) {
    offset_ += bytes;
    return file_ ? reinterpret_cast<const std::byte*>(file_) + (offset_ - bytes) : nullptr;
  }

  const float* floats(int count) { return reinterpret_cast<const float*>(take(sizeof(float) * count)); }

  Tensor matrix(int rows, int cols) {
    Tensor tensor{.type = weights_.type, .rows = rows, .cols = cols, .group = header_.group};
    tensor.values = take(tensor.size() * (header_.group > 0 ? 1 : sizeof(float)));
    if (header_.group > 0) tensor.scales = take(tensor.size() / header_.group * sizeof(float));
    return tensor;
  }

  void gains(const float* Layer::* kind) {
    for (Layer& layer : weights_.layers) layer.*kind = floats(header_.shape.width);
  }

  void matrices(Tensor Layer::* kind, int rows, int cols) {
    for (Layer& layer : weights_.layers) layer.*kind = matrix(rows, cols);
  }

  Header header_;
  const char* file_;
  std::uint64_t offset_ = 0;
  Weights weights_;
};

void check_size(const io::InputFile& file, std::uint64_t size, std::uint64_t expected) {
  if (size == expected) return;
  throw InputError(fmt::format("{} is {}: it has {} bytes, and its header describes {}; download it again",
                               file.name(), size < expected ? "truncated" : "too long", size, expected));
}

std::shared_ptr<const char> read_whole(io::InputFile& file, std::uint64_t expected) {
  io::require_memory(static_cast<double>(expected), file.name(), "save it as a file, which can be mapped");
  const auto bytes = std::make_shared<std::string>();
  bytes->reserve(expected + 1);
  file.append_to(*bytes, expected + 1);
  check_size(file, bytes->size(), expected);
  return {bytes, bytes->data()};
}

}  // namespace

Weights read_llama2c_checkpoint(io::InputFile& file) {
  const Header header = read_header(file);
  const std::uint64_t expected = Layout(header, nullptr).bytes();
  check_size(file, file.remaining().value_or(expected), expected);
  const std::shared_ptr<const char> mapped = file.map(), bytes = mapped ? mapped : read_whole(file, expected);
  Weights weights = Layout(header, bytes.get()).weights();
  weights.owners = {bytes};
  weights.mapped = mapped != nullptr;
  return weights;
}

}  // namespace indwell::llm
