#include "network/reference.hpp"

#include <algorithm>
#include <cmath>
#include <numbers>
#include <numeric>

#include "learn/network/course.hpp"
#include "learn/network/split.hpp"

namespace indwell::reference {
namespace {

using Rows = std::span<const std::int32_t>;

constexpr double kink_width = 1e-5;

double logistic(double z) { return 1 / (1 + std::exp(-z)); }
double normal_cdf(double z) { return std::erfc(-z / std::numbers::sqrt2) / 2; }

double activation(Activation kind, double z) {
  switch (kind) {
    case Activation::relu: return std::max(z, 0.0);
    case Activation::tanh: return std::tanh(z);
    case Activation::sigmoid: return logistic(z);
    case Activation::gelu: return z * normal_cdf(z);
    default: return z;
  }
}

double slope(Activation kind, double z) {
  switch (kind) {
    case Activation::relu: return z > 0 ? 1 : 0;
    case Activation::tanh: return std::pow(std::cosh(z), -2);
    case Activation::sigmoid: return logistic(z) * logistic(-z);
    case Activation::gelu: return normal_cdf(z) + z * std::exp(-z * z / 2) / std::sqrt(2 * std::numbers::pi);
    default: return 1;
  }
}

/// Each layer's inputs, and its sums before the activation.
struct Trace {
  std::vector<Values> inputs, sums;
};

Trace forward(const Model& model, MatrixView features, std::int64_t row) {
  Trace trace;
  Values values(features.data + row * features.cols, features.data + (row + 1) * features.cols);
  const double* parameter = model.parameters.data();
  for (const int units : std::span(model.architecture.widths).subspan(1)) {
    trace.inputs.push_back(values);
    values.push_back(1);  // The biases follow the weights, as those of one more input.
    Values sums(units);
    for (const double input : values) {
      for (double& sum : sums) sum += input * *parameter++;
    }
    trace.sums.push_back(sums);
    values = sums;
    for (double& value : values) value = activation(model.architecture.activation, value);
  }
  return trace;
}

Values means(Loss loss, Values z) {
  const double largest = std::ranges::max(z);
  double total = 0;
  for (const double value : z) total += std::exp(value - largest);
  for (double& value : z) {
    if (loss == Loss::poisson) value = std::exp(value);
    if (loss == Loss::binary_cross_entropy) value = logistic(value);
    if (loss == Loss::softmax_cross_entropy) value = std::exp(value - largest) / total;
  }
  return z;
}

double output_loss(Loss loss, double mean, double y) {
  switch (loss) {
    case Loss::squared_error: return (mean - y) * (mean - y) / 2;
    case Loss::poisson: return (y > 0 ? y * std::log(y / mean) : 0) - y + mean;
    case Loss::binary_cross_entropy: return -y * std::log(mean) - (1 - y) * std::log1p(-mean);
    default: return y > 0 ? -std::log(mean) : 0;
  }
}

double target(const Architecture& architecture, const Dataset& data, std::int64_t row, int output) {
  if (architecture.loss == Loss::softmax_cross_entropy) return data.targets.data[row] == output ? 1 : 0;
  return data.targets.data[row * data.targets.cols + output];
}

double weight(const Dataset& data, std::int64_t row) {
  return data.weights.rows > 0 ? data.weights.data[row] : 1;
}

template <class Term>
double weighted_mean(const Dataset& data, Rows rows, Term term) {
  double sum = 0, total = 0;
  for (const int row : rows) {
    sum += weight(data, row) * term(row);
    total += weight(data, row);
  }
  return sum / total;
}

/// The share of rows with every output right, or the outputs' mean R^2.
double score(const Model& model, const Dataset& data, Rows rows) {
  const Architecture& architecture = model.architecture;
  const auto y = [&](int row, int output) { return target(architecture, data, row, output); };
  if (architecture.loss == Loss::softmax_cross_entropy || architecture.loss == Loss::binary_cross_entropy) {
    return weighted_mean(data, rows, [&](int row) {
      const Values p = model.predict(data.features, row);
      if (architecture.loss == Loss::softmax_cross_entropy) {
        return y(row, static_cast<int>(std::ranges::max_element(p) - p.begin()));
      }
      double right = 1;
      for (int j = 0; j < architecture.outputs(); ++j) right *= (p[j] > 0.5) == (y(row, j) > 0.5) ? 1 : 0;
      return right;
    });
  }
  double sum = 0;
  for (int j = 0; j < architecture.outputs(); ++j) {
    const double mean = weighted_mean(data, rows, [&](int row) { return y(row, j); });
    const auto error = [&](int row) { return std::pow(model.predict(data.features, row)[j] - y(row, j), 2); };
    const auto deviation = [&](int row) { return std::pow(y(row, j) - mean, 2); };
    sum += 1 - weighted_mean(data, rows, error) / weighted_mean(data, rows, deviation);
  }
  return sum / architecture.outputs();
}

double scheduled_rate(const TrainingOptions& options, int epoch, int rows) {
  if (options.schedule == Schedule::inverse_scaling) {
    return options.learning_rate * std::pow(1.0 + epoch * rows, -options.decay_power);
  }
  if (options.schedule != Schedule::cosine && options.schedule != Schedule::warm_restarts) {
    return options.learning_rate;
  }
  int period = options.schedule == Schedule::cosine ? options.epochs : options.restart_period;
  for (; epoch >= period; period *= options.restart_growth) epoch -= period;
  const double height = (1 + std::cos(std::numbers::pi * epoch / period)) / 2;
  return std::lerp(options.min_learning_rate, options.learning_rate, height);
}

class Rule {
 public:
  explicit Rule(const TrainingOptions& options) : options_(options) {}

  void next_step() {
    step_ += 1;
    const auto mu = [&](int step) { return options_.beta1 * (1 - std::pow(0.96, 0.004 * step) / 2); };
    mu_ = mu(step_);
    next_mu_ = mu(step_ + 1);
    mu_product_ *= mu_;
    first_bias_ = 1 - std::pow(options_.beta1, step_);
    second_bias_ = 1 - std::pow(options_.beta2, step_);
  }

  /// How far a parameter with gradient `g` moves, for a learning rate of one.
  double direction(double g, double& m, double& v) const {
    switch (options_.optimizer) {
      case Optimizer::sgd: return g;
      case Optimizer::momentum: return m = options_.momentum * m + g;
      case Optimizer::nesterov: return g + options_.momentum * (m = options_.momentum * m + g);
      case Optimizer::rmsprop:
        v = options_.rms_decay * v + (1 - options_.rms_decay) * g * g;
        return m = options_.momentum * m + g / (std::sqrt(v) + options_.epsilon);
      default: break;
    }
    m = options_.beta1 * m + (1 - options_.beta1) * g;
    v = options_.beta2 * v + (1 - options_.beta2) * g * g;
    const double root = std::sqrt(v / second_bias_) + options_.epsilon;
    if (options_.optimizer != Optimizer::nadam) return m / first_bias_ / root;
    return (next_mu_ * m / (1 - mu_product_ * next_mu_) + (1 - mu_) * g / (1 - mu_product_)) / root;
  }

 private:
  TrainingOptions options_;
  int step_ = 0;
  double mu_ = 0, next_mu_ = 0, mu_product_ = 1, first_bias_ = 0, second_bias_ = 0;
};

struct Training {
  Model model;
  const Dataset& data;
  const TrainingOptions& options;
  Rows rows;
  Rule rule = Rule(options);
  Values first_moment = Values(model.parameters.size()), second_moment = first_moment;

  /// Returns the penalty before the step.
  double step(const Values& gradient, double batch_weight, double rate) {
    const std::vector<int>& widths = model.architecture.widths;
    const double decay = options.optimizer == Optimizer::adamw ? options.weight_decay : 0;
    rule.next_step();
    double penalty = 0;
    std::size_t at = 0;
    for (std::size_t layer = 1; layer < widths.size(); ++layer) {
      for (int i = 0; i < (widths[layer - 1] + 1) * widths[layer]; ++i, ++at) {
        const bool bias = i >= widths[layer - 1] * widths[layer];
        if (bias && !model.architecture.bias) continue;
        double& parameter = model.parameters[at];
        const double l2 = bias ? 0 : options.l2;
        penalty += l2 * parameter * parameter / 2;
        const double g = (gradient[at] + l2 * parameter) / batch_weight;
        if (!bias) parameter *= 1 - rate * decay;
        parameter -= rate * rule.direction(g, first_moment[at], second_moment[at]);
      }
    }
    return penalty;
  }

  /// Returns the mean loss.
  double run_epoch(int epoch, double rate) {
    const int count = static_cast<int>(rows.size());
    network::Course course;
    course.options = options;
    course.training_rows = count;
    course.batch = std::min(options.batch_size, count);
    course.unshuffled = Permutation(count);
    const Permutation order = course.order(epoch);

    double total_weight = 0, loss = 0;
    for (const int row : rows) total_weight += weight(data, row);
    for (int first = 0; first < count; first += course.batch) {
      const int size = std::min(course.batch, count - first);
      Values gradient(model.parameters.size());
      for (int i = first; i < first + size; ++i) loss += model.differentiate(data, rows[order(i)], gradient);
      loss += step(gradient, total_weight * size / count, rate);
    }
    return loss / total_weight;
  }
};

}  // namespace

Values Model::predict(MatrixView features, std::int64_t row) const {
  return means(architecture.loss, forward(*this, features, row).sums.back());
}

double Model::differentiate(const Dataset& data, std::int64_t row, Values& gradient) {
  const Trace trace = forward(*this, data.features, row);
  Values delta = means(architecture.loss, trace.sums.back());
  double loss = 0;
  for (int j = 0; j < architecture.outputs(); ++j) {
    const double y = target(architecture, data, row, j);
    loss += weight(data, row) * output_loss(architecture.loss, delta[j], y);
    delta[j] = weight(data, row) * (delta[j] - y);
  }

  std::size_t start = parameters.size();
  for (int layer = architecture.layers() - 1; layer >= 0; --layer) {
    Values inputs = trace.inputs[layer];
    inputs.push_back(1);
    start -= inputs.size() * delta.size();
    Values before;
    std::size_t at = start;
    for (const double input : inputs) {
      double sum = 0;
      for (const double after : delta) {
        gradient[at] += input * after;
        sum += parameters[at++] * after;
      }
      before.push_back(sum);
    }
    before.pop_back();
    for (std::size_t i = 0; layer > 0 && i < before.size(); ++i) {
      const double z = trace.sums[layer - 1][i];
      const bool at_kink = architecture.activation == Activation::relu && z != 0 && std::abs(z) < kink_width;
      met_a_kink = met_a_kink || at_kink;
      before[i] *= slope(architecture.activation, at_kink && misjudge_kinks ? -z : z);
    }
    delta = before;
  }
  return loss;
}

Fit fit(Model model, const Dataset& data, const TrainingOptions& options) {
  network::Split split{std::vector<std::int32_t>(data.features.rows)};
  std::iota(split.rows.begin(), split.rows.end(), 0);
  if (options.validation_fraction > 0) {
    split =
        network::split_rows(data.targets, model.architecture.loss, options.validation_fraction, options.seed);
  }
  const Rows held_out = Rows(split.rows).last(split.validation_rows);
  Training training{std::move(model), data, options,
                    Rows(split.rows).first(split.rows.size() - held_out.size())};

  Fit result;
  double best = -HUGE_VAL, rate_share = 1;
  int stale = 0;
  for (int epoch = 0; epoch < options.epochs && !result.converged; ++epoch) {
    const double rate = rate_share * scheduled_rate(options, epoch, static_cast<int>(training.rows.size()));
    result.loss_curve.push_back(training.run_epoch(epoch, rate));
    if (!held_out.empty()) result.validation_scores.push_back(score(training.model, data, held_out));

    const double merit = held_out.empty() ? -result.loss_curve.back() : result.validation_scores.back();
    if (held_out.empty() || merit > best) result.parameters = training.model.parameters;
    stale = merit < best + options.tolerance ? stale + 1 : 0;
    best = std::max(best, merit);
    if (stale > options.patience && options.schedule == Schedule::adaptive && rate > 1e-6) {
      rate_share /= 5;
      stale = 0;
    }
    result.converged = stale > options.patience;
  }
  result.first_moment = training.first_moment;
  result.second_moment = training.second_moment;
  result.met_a_kink = training.model.met_a_kink;
  return result;
}

}  // namespace indwell::reference
