#include "bench/random_model.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "core/random.hpp"
#include "core/threads.hpp"
#include "indwell/error.hpp"
#include "io/memory.hpp"
#include "llm/shape.hpp"

namespace indwell::bench {
namespace {

constexpr float deviation = 0.02F;

/// Picks values from a table of normal ones, four to a draw, which is twenty times faster than computing
/// each.
class NormalFiller {
 public:
  explicit NormalFiller(int threads) : team_(allowed_threads(threads)) {
    for (std::size_t i = 0; i < table_.size(); i += 2) {
      table_[i] = deviation * random_.normal(i);
      table_[i + 1] = -table_[i];
    }
  }

  /// `values.size()` is a multiple of 4.
  void fill(std::span<float> values) {
    constexpr std::size_t piece = 1 << 19;
    const Random picks = random_.branch(0);
    team_.for_each(static_cast<int>(ceil_div(values.size(), piece)), [&](int index, int /*member*/) {
      const std::size_t first = index * piece, end = std::min(first + piece, values.size());
      for (std::size_t i = first; i < end; i += 4) {
        const std::uint64_t bits = picks.bits(i);
        for (std::size_t part = 0; part < 4; ++part)
          values[i + part] = table_[(bits >> (16 * part)) & 0xFFFF];
      }
    });
  }

 private:
  Random random_{0, Purpose::initial_weights};
  std::vector<float> table_ = std::vector<float>(1 << 16);
  Team team_;
};

std::int64_t weight_count(const llm::Shape& shape) {
  const std::int64_t heads = shape.heads + shape.kv_heads;
  return shape.width * (shape.layers * (2 * heads * shape.head_size + 3 * shape.hidden) + shape.vocabulary);
}

}  // namespace

llm::Shape model_shape(int width, int hidden, int layers, int heads, int kv_heads, int vocabulary) {
  return {width, hidden, layers, heads, kv_heads, width / std::max(heads, 1), vocabulary, 1024};
}

std::array<NamedShape, 3> stories_shapes() {
  return {{{"stories15M", model_shape(288, 768, 6, 6, 6)},
           {"stories42M", model_shape(512, 1376, 8, 8, 8)},
           {"stories110M", model_shape(768, 2048, 12, 12, 12)}}};
}

void check_shape(const NamedShape& model) {
  const llm::Shape& shape = model.shape;
  const std::string subject = "the model " + model.name;
  if (shape.head_size * shape.heads != shape.width)
    throw InputError(
        fmt::format("the heads of {} cannot share its width equally; give a multiple of theirs", subject));
  llm::check_shape(shape, subject);
  // With room for a copy in a narrower type.
  io::require_memory(1.5 * sizeof(float) * static_cast<double>(weight_count(shape)), subject,
                     "use a smaller one");
}

llm::Weights random_weights(const llm::Shape& shape, const RunOptions& run) {
  const auto values = std::make_shared<Matrix>(ceil_div<std::int64_t>(weight_count(shape), 4), 4);
  NormalFiller(run.threads).fill({values->data(), static_cast<std::size_t>(values->size())});
  const auto gains = std::make_shared<std::vector<float>>(shape.width, 1.0F);

  const float* next = values->data();
  const auto take = [&](int rows, int cols) {
    const llm::Tensor tensor{.rows = rows, .cols = cols, .values = reinterpret_cast<const std::byte*>(next)};
    next += tensor.size();
    return tensor;
  };
  const int queries = shape.heads * shape.head_size, keys = shape.kv_heads * shape.head_size;
  llm::Weights weights;
  weights.shape = shape;
  weights.embedding = weights.classifier = take(shape.vocabulary, shape.width);
  for (int layer = 0; layer < shape.layers; ++layer) {
    weights.layers.push_back({.attention_gains = gains->data(),
                              .query = take(queries, shape.width),
                              .key = take(keys, shape.width),
                              .value = take(keys, shape.width),
                              .output = take(shape.width, queries),
                              .ffn_gains = gains->data(),
                              .gate = take(shape.hidden, shape.width),
                              .up = take(shape.hidden, shape.width),
                              .down = take(shape.width, shape.hidden)});
  }
  weights.final_gains = gains->data();
  weights.owners = {values, gains};
  return weights;
}

}  // namespace indwell::bench
