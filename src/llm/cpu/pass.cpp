#include "llm/cpu/pass.hpp"

#include <algorithm>

#include "matmul/product.hpp"

namespace indwell::llm::cpu {
namespace {

/// Floats in a cache line, and in the widest vector.
constexpr int line = 16;
/// One token's products are shared out in multiples of RoPE's pairs, and of the kernel's streams.
constexpr int row_unit = 4;
/// Rows of a matrix that multiply a batch at once. It is fixed, as it may change the order of the sums.
constexpr int panel = 48;

Matrix rows_of(int rows, int cols) { return {rows, round_up(cols, line)}; }

/// Into how many spans a single token's attention is cut, so that many workers can share few heads. More
/// would break up the streams from memory.
int spans_for(int positions, int heads) {
  constexpr int least_span = 64, enough = 24;
  return std::clamp(std::min(positions / least_span, ceil_div(enough, heads)), 1, most_spans);
}

}  // namespace

Pass::Pass(const Weights& weights, int positions, int batch, Workers& workers)
    : weights_(weights),
      shape_(weights.shape),
      workers_(workers),
      positions_(positions),
      cache_(allocate((std::int64_t{2} * shape_.layers * shape_.kv_heads * positions + Span::overrun) *
                      shape_.head_size * value_bytes(weights.cache_type()))),
      turns_(rope_turns(weights, positions)),
      residual_(rows_of(batch, shape_.width)),
      normed_(rows_of(batch, shape_.width)),
      qkv_(rows_of(batch, (shape_.heads + 2 * shape_.kv_heads) * shape_.head_size + line)),
      attended_(rows_of(batch, shape_.heads * shape_.head_size)),
      gates_(rows_of(batch, shape_.hidden)),
      spare_(rows_of(batch, std::max(shape_.hidden, shape_.width))),
      partials_(std::max(batch, most_spans) * shape_.heads, partial_size(shape_.head_size)),
      integers_(std::max(spare_.cols(), attended_.cols())),
      scores_(rows_of(workers.size(), positions)) {
  if (batch > 1 && weights.type != WeightType::float32)
    panels_ = Matrix(workers.size(), panel * std::ssize(integers_));
}

void Pass::run(std::span<const Token> tokens, float* logits) {
  const auto batch = static_cast<std::size_t>(residual_.rows());
  for (std::size_t first = 0; first < tokens.size(); first += batch) {
    run_batch(tokens.subspan(first, std::min(batch, tokens.size() - first)),
              logits == nullptr ? nullptr : logits + first * shape_.vocabulary);
  }
}

void Pass::run_batch(std::span<const Token> tokens, float* logits) {
  position_ += std::exchange(count_, static_cast<int>(tokens.size()));
  const std::int64_t width = shape_.width;
  for (int row = 0; row < count_; ++row) {
    kernels_.expand(weights_.embedding, tokens[row] * width, width, &residual_(row, 0));
  }
  workers_.poll();
  for (int index = 0; index < shape_.layers; ++index) {
    const Layer& layer = weights_.layers[index];
    workers_.begin(Operation::qkv);
    project_qkv(index);
    if (logits == nullptr && index + 1 == shape_.layers) return;
    workers_.begin(Operation::attention);
    attend(index);
    workers_.begin(Operation::output);
    add_product(layer.output, attended_);
    workers_.begin(Operation::gate_up);
    gate(layer);
    workers_.begin(Operation::down);
    add_product(layer.down, gates_);
  }
  workers_.begin(Operation::classifier);
  classify(logits);
}

template <class Body>
void Pass::for_rows(int rows, const Tensor& model, int matrices, const Body& body) {
  if (count_ == 1) {
    return workers_.for_ranges(rows, row_unit,
                               std::int64_t{rows} * matrices * model.cols * value_bytes(model.type), body);
  }
  workers_.for_each(ceil_div(rows, panel), [&](int index, int member) {
    if (member == 0) workers_.poll();
    body(index * panel, std::min((index + 1) * panel, rows), member);
  });
}

void Pass::project_qkv(int layer) {
  const Layer& weights = weights_.layers[layer];
  normalise(weights.attention_gains);
  const Tensor* matrices[] = {&weights.query, &weights.key, &weights.value};
  for_rows(weights.query.rows + 2 * weights.key.rows, weights.query, 1, [&](int from, int to, int member) {
    for (int kind = 0, start = 0; kind < 3; start += matrices[kind++]->rows) {
      const int begin = std::max(from - start, 0), end = std::min(to - start, matrices[kind]->rows);
      if (begin >= end) continue;
      multiply(*matrices[kind], begin, end, member, &qkv_(0, start), qkv_.cols());
      for (int row = 0; row < count_; ++row) {
        if (kind < 2) turn(&qkv_(row, start), begin, end, position_ + row);
        if (kind > 0) keep(&qkv_(row, start), begin, end, 2 * layer + kind - 1, position_ + row);
      }
    }
  });
}

void Pass::attend(int layer) {
  const int size = shape_.head_size, sharing = shape_.heads / shape_.kv_heads;
  const int spans = count_ == 1 ? spans_for(position_ + 1, shape_.heads) : 1;
  const auto partial = [&](int row, int head, int span) {
    return &partials_((row * shape_.heads + head) * spans + span, 0);
  };
  // Heads that share keys and values come one after another, while those are in the CPU's cache.
  const auto attend_to = [&](int index, int member) {
    const int part = index / sharing, kv_head = part / (count_ * spans);
    const int head = kv_head * sharing + index % sharing, row = part / spans % count_, span = part % spans;
    kernels_.attend(&qkv_(row, head * size),
                    {weights_.cache_type(), cached(2 * layer, kv_head, 0), cached(2 * layer + 1, kv_head, 0),
                     position_ + row + 1, size, span, spans},
                    &scores_(member, 0), partial(row, head, span));
  };
  const std::int64_t bytes = std::int64_t{8} * count_ * (position_ + count_) * shape_.heads * size;
  workers_.for_ranges(shape_.heads * count_ * spans, 1, bytes, [&](int begin, int end, int member) {
    if (member == 0 && count_ > 1) workers_.poll();
    for (int index = begin; index < end; ++index) attend_to(index, member);
  });
  workers_.for_each(count_, [&](int row, int /*member*/) {
    for (int head = 0; head < shape_.heads; ++head) {
      kernels_.merge(partial(row, head, 0), spans, size, &attended_(row, head * size));
    }
  });
}

void Pass::gate(const Layer& layer) {
  normalise(layer.ffn_gains);
  for_rows(shape_.hidden, layer.gate, 2, [&](int begin, int end, int member) {
    multiply(layer.gate, begin, end, member, gates_.data(), gates_.cols());
    multiply(layer.up, begin, end, member, spare_.data(), spare_.cols());
    for (int row = 0; row < count_; ++row)
      kernels_.swiglu(&gates_(row, begin), &spare_(row, begin), end - begin);
  });
}

void Pass::add_product(const Tensor& matrix, const Matrix& input) {
  set_operand(input, matrix.cols);
  for_rows(matrix.rows, matrix, 1, [&](int begin, int end, int member) {
    multiply(matrix, begin, end, member, spare_.data(), spare_.cols());
    for (int row = 0; row < count_; ++row) {
      float* sums = &residual_(row, 0);
      std::transform(sums + begin, sums + end, &spare_(row, begin), sums + begin, std::plus());
    }
  });
}

void Pass::classify(float* logits) {
  normalise(weights_.final_gains);
  for_rows(shape_.vocabulary, weights_.classifier, 1, [&](int begin, int end, int member) {
    multiply(weights_.classifier, begin, end, member, logits, shape_.vocabulary);
  });
}

void Pass::normalise(const float* gains) {
  workers_.for_each(count_, [&](int row, int /*member*/) {
    kernels_.normalise(&residual_(row, 0), gains, shape_.width, weights_.norm_epsilon, &normed_(row, 0));
  });
  set_operand(normed_, shape_.width);
}

void Pass::set_operand(const Matrix& input, int cols) {
  operand_ = {input.data(), integers_.data()};
  operand_step_ = input.cols();
  if (count_ == 1 && weights_.type == WeightType::int8) {
    operand_.unit = kernels_.to_integers(input.data(), cols, integers_.data());
  }
}

void Pass::multiply(const Tensor& matrix, int begin, int end, int member, float* results, std::int64_t step) {
  const int rows = end - begin;
  if (count_ == 1) return kernels_.multiply(matrix, begin, rows, operand_, results + begin);
  const std::int64_t depth = matrix.cols;
  const float* floats = nullptr;
  if (matrix.type == WeightType::float32) {
    floats = reinterpret_cast<const float*>(matrix.values) + begin * depth;
  } else {
    kernels_.expand(matrix, begin * depth, rows * depth, &panels_(member, 0));
    floats = &panels_(member, 0);
  }
  product::multiply_on_cpu({{operand_.floats, count_, depth, operand_step_, 1},
                            {floats, depth, rows, 1, depth},
                            {results + begin, count_, rows, step, 1},
                            {}},
                           {.threads = 1});
}

void Pass::turn(float* row, int begin, int end, int position) const {
  const int pairs = shape_.head_size / 2;
  const Turn* turns = &turns_[static_cast<std::size_t>(position) * pairs];
  for (int at = begin, pair = begin / 2 % pairs; at < end; pair = 0) {
    const int count = std::min(pairs - pair, (end - at) / 2);
    for (int i = 0; i < count; ++i) turns[pair + i].apply(row[at + 2 * i], row[at + 2 * i + 1]);
    at += 2 * count;
  }
}

void Pass::keep(const float* row, int begin, int end, int table, int position) {
  const int size = shape_.head_size;
  const WeightType type = weights_.cache_type();
  for (int at = begin, head = begin / size; at < end; ++head) {
    const int count = std::min((head + 1) * size, end) - at;
    kernels_.narrow(row + at, count, type,
                    cached(table, head, position) + (at - head * size) * value_bytes(type));
    at += count;
  }
}

std::byte* Pass::cached(int table, int kv_head, int position) {
  const std::int64_t row = (std::int64_t{table} * shape_.kv_heads + kv_head) * positions_ + position;
  return reinterpret_cast<std::byte*>(cache_.data()) +
         row * shape_.head_size * value_bytes(weights_.cache_type());
}

}  // namespace indwell::llm::cpu
