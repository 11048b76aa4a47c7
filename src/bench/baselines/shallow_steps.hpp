// The textbook training loop, one whole-matrix operation at a time. Each baseline brings the operations.
#pragma once

#include <algorithm>
#include <deque>
#include <span>
#include <vector>

#include "bench/baselines/shallow_sgd.hpp"
#include "core/portable.hpp"

namespace indwell::bench {

struct Copy {
  INDWELL_PORTABLE float operator()(float /*old*/, float source) const { return source; }
};
struct Relu {
  INDWELL_PORTABLE float operator()(float /*old*/, float z) const { return z > 0 ? z : 0; }
};
struct ThroughRelu {
  INDWELL_PORTABLE float operator()(float delta, float z) const { return z > 0 ? delta : 0; }
};
struct Scale {
  float factor;
  INDWELL_PORTABLE float operator()(float /*old*/, float source) const { return factor * source; }
};
struct Subtract {
  float factor = 1;
  INDWELL_PORTABLE float operator()(float old, float source) const { return old - factor * source; }
};

/// The operations on the host. Matrices are dense and row-major.
class HostOperations {
 public:
  float* buffer(int count) { return buffers_.emplace_back(static_cast<std::size_t>(count)).data(); }
  static const float* input(MatrixView matrix) { return matrix.data; }
  float* copy_of(std::span<const float> values) {
    return buffers_.emplace_back(values.begin(), values.end()).data();
  }

  static void multiply(const float* a, const float* b, float* c, int rows, int depth, int cols) {
    std::fill_n(c, rows * cols, 0);
    for (int i = 0; i < rows; ++i) {
      for (int k = 0; k < depth; ++k) {
        for (int j = 0; j < cols; ++j) c[i * cols + j] += a[i * depth + k] * b[k * cols + j];
      }
    }
  }

  static void transpose(const float* from, float* to, int rows, int cols) {
    for (int i = 0; i < rows; ++i) {
      for (int j = 0; j < cols; ++j) to[j * rows + i] = from[i * cols + j];
    }
  }

  template <class Combine>
  static void map(float* to, const float* from, int count, Combine combine) {
    std::transform(to, to + count, from, to, combine);
  }

  void clear_squares() { squares_ = 0; }
  void add_squares(const float* values, int count) {
    for (int i = 0; i < count; ++i) squares_ += values[i] * values[i];
  }
  [[nodiscard]] double squares() const { return squares_; }

 private:
  std::deque<std::vector<float>> buffers_;
  double squares_ = 0;
};

template <class Operations>
double train_with(Operations& on, const ShallowJob& job) {
  const int inputs = job.start.architecture.inputs(), units = job.start.architecture.widths[1];
  const auto all_rows = static_cast<int>(job.data.features.rows);
  const float* features = on.input(job.data.features);
  const float* targets = on.input(job.data.targets);
  float* hidden_weights = on.copy_of(job.start.weights(0));
  float* output_weights = on.copy_of(job.start.weights(1));

  const auto batch_of = [&](int cols) { return on.buffer(job.batch * cols); };
  float *x = batch_of(inputs), *y = batch_of(1), *z = batch_of(units), *hidden = batch_of(units);
  float *error = batch_of(1), *output_deltas = batch_of(1), *hidden_deltas = batch_of(units);
  float* transposed = batch_of(std::max(inputs, units));
  float *hidden_gradient = on.buffer(inputs * units), *output_gradient = on.buffer(units);

  for (int epoch = 0; epoch < job.epochs; ++epoch) {
    on.clear_squares();
    for (int first = 0; first < all_rows; first += job.batch) {
      const int rows = std::min(job.batch, all_rows - first);
      on.map(x, features + std::int64_t{first} * inputs, rows * inputs, Copy{});
      on.map(y, targets + first, rows, Copy{});

      on.multiply(x, hidden_weights, z, rows, inputs, units);
      on.map(hidden, z, rows * units, Relu{});
      on.multiply(hidden, output_weights, error, rows, units, 1);
      on.map(error, y, rows, Subtract{});
      on.add_squares(error, rows);

      on.map(output_deltas, error, rows, Scale{2 / static_cast<float>(rows)});
      on.transpose(hidden, transposed, rows, units);
      on.multiply(transposed, output_deltas, output_gradient, units, rows, 1);
      on.multiply(output_deltas, output_weights, hidden_deltas, rows, 1, units);
      on.map(hidden_deltas, z, rows * units, ThroughRelu{});
      on.transpose(x, transposed, rows, inputs);
      on.multiply(transposed, hidden_deltas, hidden_gradient, inputs, rows, units);

      on.map(hidden_weights, hidden_gradient, inputs * units, Subtract{job.rate});
      on.map(output_weights, output_gradient, units, Subtract{job.rate});
    }
  }
  return on.squares() / all_rows;
}

}  // namespace indwell::bench
