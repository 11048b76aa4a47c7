#include "llm/reference.hpp"

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstring>
#include <numeric>

#include "core/random.hpp"

namespace indwell::llm_test {
namespace {

// Under sanitizers, these two loops would take most of the suite's time.
[[gnu::no_sanitize("address", "undefined")]] double dot(const double* a, const double* b, std::size_t count) {
  double sum = 0;
  for (std::size_t i = 0; i < count; ++i) sum += a[i] * b[i];
  return sum;
}

[[gnu::no_sanitize("address", "undefined")]] void add_scaled(double* sums, double scale, const double* terms,
                                                             int count) {
  for (int i = 0; i < count; ++i) sums[i] += scale * terms[i];
}

Vector times(const Rows& matrix, const Vector& x) {
  Vector y;
  y.reserve(matrix.size());
  for (const Vector& row : matrix) y.push_back(dot(row.data(), x.data(), x.size()));
  return y;
}

void add(Vector& sum, const Vector& term) { std::ranges::transform(sum, term, sum.begin(), std::plus()); }

Vector normed(Vector x, const Vector& gains, double epsilon) {
  const double root = std::sqrt(dot(x.data(), x.data(), x.size()) / static_cast<double>(x.size()) + epsilon);
  for (std::size_t i = 0; i < x.size(); ++i) x[i] *= gains[i] / root;
  return x;
}

Vector rotated(Vector x, std::size_t position, int head_size) {
  for (std::size_t i = 0; i < x.size(); i += 2) {
    const double angle = position * std::pow(10000.0, -static_cast<double>(i % head_size) / head_size);
    const double even = x[i], odd = x[i + 1];
    x[i] = even * std::cos(angle) - odd * std::sin(angle);
    x[i + 1] = even * std::sin(angle) + odd * std::cos(angle);
  }
  return x;
}

Vector softmax(Vector x, double temperature) {
  const double most = std::ranges::max(x);
  for (double& value : x) value = std::exp((value - most) / temperature);
  const double sum = std::accumulate(x.begin(), x.end(), 0.0);
  for (double& value : x) value /= sum;
  return x;
}

Vector attended(const Vector& query, const Rows& keys, const Rows& values, const llm::Shape& shape) {
  const int size = shape.head_size;
  Vector result(query.size()), scores(keys.size());
  for (int head = 0; head < shape.heads; ++head) {
    const int own = head * size, shared = head / (shape.heads / shape.kv_heads) * size;
    for (std::size_t at = 0; at < keys.size(); ++at) scores[at] = dot(&query[own], &keys[at][shared], size);
    const Vector shares = softmax(scores, std::sqrt(size));
    for (std::size_t at = 0; at < keys.size(); ++at) {
      add_scaled(&result[own], shares[at], &values[at][shared], size);
    }
  }
  return result;
}

/// Cuts `value` to a float16, and returns its bits.
std::uint16_t to_float16(double& value) {
  const int exponent = std::max(std::ilogb(value), -14);
  const auto digits = static_cast<int>(std::ldexp(std::abs(value), 10 - exponent));
  value = std::copysign(std::ldexp(digits, exponent - 10), value);
  return (std::signbit(value) ? 0x8000 : 0) + ((exponent + 14) << 10) + digits;
}

std::uint16_t to_bfloat16(double& value) {
  const std::uint32_t bits = std::bit_cast<std::uint32_t>(static_cast<float>(value)) >> 16;
  value = std::bit_cast<float>(bits << 16);
  return bits;
}

float to_float32(double& value) {
  value = static_cast<float>(value);
  return static_cast<float>(value);
}

/// Each array has an allocation that ends where it does, so that a sanitizer sees a read past it.
class Store {
 public:
  Store(llm::Weights& weights, int group) : weights_(weights), group_(group) {}

  const float* gains(Vector& values) { return reinterpret_cast<const float*>(encode(values, to_float32)); }

  llm::Tensor matrix(Rows& rows) {
    Vector flat;
    for (const Vector& row : rows) flat.insert(flat.end(), row.begin(), row.end());
    llm::Tensor tensor{weights_.type, static_cast<int>(rows.size()), static_cast<int>(rows[0].size())};
    switch (tensor.type) {
      case WeightType::float32: tensor.values = encode(flat, to_float32); break;
      case WeightType::float16: tensor.values = encode(flat, to_float16); break;
      case WeightType::bfloat16: tensor.values = encode(flat, to_bfloat16); break;
      case WeightType::int8: quantise(flat, tensor); break;
    }
    for (int row = 0; row < tensor.rows; ++row)
      std::copy_n(&flat[row * tensor.cols], tensor.cols, rows[row].begin());
    return tensor;
  }

 private:
  template <class Value>
  const std::byte* keep(const std::vector<Value>& values, std::size_t offset = sizeof(Value)) {
    const auto bytes = std::make_shared<std::vector<std::byte>>(offset + values.size() * sizeof(Value));
    std::memcpy(bytes->data() + offset, values.data(), bytes->size() - offset);
    weights_.owners.push_back(bytes);
    return bytes->data() + offset;
  }

  template <class Value>
  const std::byte* encode(Vector& values, Value (*round)(double&)) {
    std::vector<Value> encoded(values.size());
    std::ranges::transform(values, encoded.begin(), round);
    return keep(encoded);
  }

  void quantise(Vector& values, llm::Tensor& tensor) {
    std::vector<float> scales(values.size() / group_, 1e-30F);
    std::vector<std::int8_t> steps(values.size());
    for (std::size_t i = 0; i < values.size(); ++i) {
      scales.at(i / group_) = std::max(scales.at(i / group_), static_cast<float>(std::abs(values[i]) / 127));
    }
    for (std::size_t i = 0; i < values.size(); ++i) {
      steps[i] = static_cast<std::int8_t>(std::round(values[i] / scales[i / group_]));
      values[i] = static_cast<double>(steps[i]) * scales[i / group_];
    }
    tensor.values = keep(steps);
    tensor.scales = keep(scales, 1);
    tensor.group = group_;
  }

  llm::Weights& weights_;
  int group_;
};

}  // namespace

Rows PlainModel::logits(std::span<const Token> tokens) const {
  std::vector<Rows> keys(layers.size()), values(layers.size());
  Rows result;
  for (const Token token : tokens) {
    Vector x = embedding[token];
    for (std::size_t index = 0; index < layers.size(); ++index) {
      const PlainLayer& layer = layers[index];
      Vector input = normed(x, layer.attention_gains, norm_epsilon);
      const Vector query = rotated(times(layer.query, input), result.size(), shape.head_size);
      keys[index].push_back(rotated(times(layer.key, input), result.size(), shape.head_size));
      values[index].push_back(times(layer.value, input));
      add(x, times(layer.output, attended(query, keys[index], values[index], shape)));

      input = normed(x, layer.ffn_gains, norm_epsilon);
      const Vector gate = times(layer.gate, input);
      Vector hidden = times(layer.up, input);
      for (std::size_t i = 0; i < hidden.size(); ++i) hidden[i] *= gate[i] / (1 + std::exp(-gate[i]));
      add(x, times(layer.down, hidden));
    }
    result.push_back(
        times(classifier.empty() ? embedding : classifier, normed(x, final_gains, norm_epsilon)));
  }
  return result;
}

llm::Weights PlainModel::store(WeightType type, int group) {
  llm::Weights weights;
  weights.shape = shape;
  weights.type = type;
  weights.norm_epsilon = static_cast<float>(norm_epsilon);
  Store stored(weights, group);
  weights.embedding = stored.matrix(embedding);
  for (PlainLayer& layer : layers) {
    weights.layers.push_back({stored.gains(layer.attention_gains), stored.matrix(layer.query),
                              stored.matrix(layer.key), stored.matrix(layer.value),
                              stored.matrix(layer.output), stored.gains(layer.ffn_gains),
                              stored.matrix(layer.gate), stored.matrix(layer.up), stored.matrix(layer.down)});
  }
  weights.final_gains = stored.gains(final_gains);
  weights.classifier = classifier.empty() ? weights.embedding : stored.matrix(classifier);
  return weights;
}

PlainModel random_model(const llm::Shape& shape, bool tied) {
  const Random random(1, Purpose::synthetic_data);
  std::uint64_t drawn = 0;
  const auto vector = [&](int size, double mean, double deviation) {
    Vector values(size);
    for (double& value : values) value = mean + deviation * std::sqrt(12) * (random.uniform(drawn++) - 0.5);
    return values;
  };
  const auto matrix = [&](int rows, int cols, double gain = 1) {
    Rows values(rows);
    for (Vector& row : values) row = vector(cols, 0, gain / std::sqrt(cols));
    return values;
  };
  const int width = shape.width, queries = shape.heads * shape.head_size,
            keys = shape.kv_heads * shape.head_size;
  // Small residual terms leave the embedding a say, and long queries keep attention from being an average.
  const double residual = 1 / std::sqrt(width);
  PlainModel model{.shape = shape, .embedding = matrix(shape.vocabulary, width, 2)};
  for (int layer = 0; layer < shape.layers; ++layer) {
    model.layers.push_back({vector(width, 1, 0.2), vector(width, 1, 0.2), matrix(queries, width, 1.5),
                            matrix(keys, width), matrix(keys, width), matrix(width, queries, 2 * residual),
                            matrix(shape.hidden, width), matrix(shape.hidden, width),
                            matrix(width, shape.hidden, residual)});
  }
  model.final_gains = vector(width, 1, 0.2);
  if (!tied) model.classifier = matrix(shape.vocabulary, width, 2);
  return model;
}

Tokens random_tokens(int count, int vocabulary) {
  const Random random(count, Purpose::synthetic_data);
  Tokens tokens(count);
  for (int i = 0; i < count; ++i) tokens[i] = static_cast<Token>(random.bits(i) % vocabulary);
  return tokens;
}

PlainModel model_with_logits(const Rows& logits, int context) {
  constexpr int width = 4;
  const auto vocabulary = static_cast<int>(logits[0].size());
  PlainModel model = random_model({width, width, 1, 1, 1, width, vocabulary, context}, false);
  // The layer adds nothing, and each embedding's mean square is 1, so the norm changes nothing either.
  model.norm_epsilon = 0;
  model.layers[0].output = model.layers[0].down = Rows(width, Vector(width));
  model.final_gains.assign(width, 1);
  for (int token = 0; token < vocabulary; ++token) {
    for (int i = 0; i < width; ++i) {
      model.embedding[token][i] = i == token % width ? 2 : 0;
      model.classifier[token][i] = logits[i][token] / 2;
    }
  }
  return model;
}

Distribution::Distribution(const Vector& logits, const Sampling& sampling)
    : order_(logits.size()), mass_before_{0}, top_p_(sampling.top_p == 0 ? 1 : sampling.top_p) {
  const bool greedy = sampling.temperature == 0;
  const std::size_t top_k = greedy ? 1 : sampling.top_k;
  const bool cuts = top_k > 0 && top_k < order_.size();
  std::iota(order_.begin(), order_.end(), 0);
  if (cuts || top_p_ < 1)
    std::ranges::stable_sort(order_, std::greater(), [&](Token id) { return logits[id]; });
  if (cuts) order_.resize(top_k);
  Vector kept;
  for (const Token token : order_) kept.push_back(logits[token]);
  for (const double share : softmax(kept, greedy ? 1 : sampling.temperature)) {
    mass_before_.push_back(mass_before_.back() + share);
  }
}

std::size_t Distribution::count_through(double share) const {
  if (top_p_ == 1) return order_.size();
  return std::upper_bound(mass_before_.begin() + 1, mass_before_.end() - 1, share) - mass_before_.begin();
}

bool Distribution::allows(Token token, double draw, double slack) const {
  const std::size_t rank = std::ranges::find(order_, token) - order_.begin();
  const std::size_t fewest = std::max(count_through(top_p_ - slack), rank + 1);
  const std::size_t most = count_through(top_p_ + slack);
  return rank < most && draw * mass_before_[fewest] < mass_before_[rank + 1] + slack &&
         draw * mass_before_[most] >= mass_before_[rank] - slack;
}

}  // namespace indwell::llm_test
