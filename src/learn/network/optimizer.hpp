// The update rules, as PyTorch defines them.
#pragma once

#include "core/portable.hpp"
#include "indwell/network.hpp"

namespace indwell::network {

/// The optimizers that differ in more than their `StepFactors`.
enum class Rule : std::uint8_t { plain, momentum, rmsprop, adam };

/// How many of the two moments a rule keeps.
INDWELL_PORTABLE constexpr int moment_count(Rule rule) {
  return rule == Rule::plain ? 0 : rule == Rule::momentum ? 1 : 2;
}

/// Everything about one step that is the same for all parameters, but the learning rate.
struct StepFactors {
  float gradient_scale = 1;  ///< turns a batch's summed gradient into its mean
  float first_keep = 0, first_gain = 1;
  float second_keep = 0, second_gain = 0;
  float moment_share = 1, gradient_share = 0;  ///< the direction is this mix of first moment and gradient
  float root_scale = 1, epsilon = 0;
};

/// What holds weights back. Biases get the default: nothing.
struct Penalty {
  float l2 = 0, decay = 0;
};

/// An optimizer's settings, prepared once.
class Stepper {
 public:
  Stepper() = default;
  explicit Stepper(const TrainingOptions& options)
      : optimizer_(options.optimizer),
        beta1_(static_cast<float>(options.beta1)),
        log_beta1_(static_cast<float>(std::log(options.beta1))),
        log_beta2_(static_cast<float>(std::log(options.beta2))) {
    const bool adam = rule() == Rule::adam;
    const double second_keep = adam ? options.beta2 : options.rms_decay;
    fixed_.first_keep = static_cast<float>(adam ? options.beta1 : options.momentum);
    fixed_.first_gain = static_cast<float>(adam ? 1 - options.beta1 : 1);
    fixed_.second_keep = static_cast<float>(second_keep);
    fixed_.second_gain = static_cast<float>(1 - second_keep);
    fixed_.epsilon = static_cast<float>(options.epsilon);
    if (optimizer_ == Optimizer::nesterov) {
      fixed_.moment_share = fixed_.first_keep;
      fixed_.gradient_share = 1;
    }
    penalty_.l2 = static_cast<float>(options.l2);
    penalty_.decay = optimizer_ == Optimizer::adamw ? static_cast<float>(options.weight_decay) : 0;
  }

  [[nodiscard]] INDWELL_PORTABLE Rule rule() const {
    if (optimizer_ == Optimizer::sgd) return Rule::plain;
    if (optimizer_ == Optimizer::momentum || optimizer_ == Optimizer::nesterov) return Rule::momentum;
    return optimizer_ == Optimizer::rmsprop ? Rule::rmsprop : Rule::adam;
  }

  [[nodiscard]] INDWELL_PORTABLE Penalty penalty() const { return penalty_; }

  /// Counts a step over `rows` rows on `clock`, and gives its factors. The gradient is divided by the weight
  /// that so many rows have on average, which keeps it unbiased and lets a batch weigh nothing.
  INDWELL_PORTABLE StepFactors next(TrainingClock& clock, int rows, float mean_weight) const {
    clock.steps += 1;
    clock.rows += rows;
    StepFactors factors = fixed_;
    factors.gradient_scale = 1 / (static_cast<float>(rows) * mean_weight);
    if (rule() != Rule::adam) return factors;
    const auto step = static_cast<float>(clock.steps);
    factors.root_scale = 1 / sqrt(-::expm1f(step * log_beta2_));
    if (optimizer_ == Optimizer::nadam) {
      const float now = nadam_momentum(step);
      const float coming = nadam_momentum(step + 1);
      clock.momentum_product *= now;
      const auto product = static_cast<float>(clock.momentum_product);
      factors.gradient_share = (1 - now) / (1 - product);
      factors.moment_share = coming / (1 - product * coming);
    } else {
      factors.moment_share = -1 / ::expm1f(step * log_beta1_);
    }
    return factors;
  }

 private:
  [[nodiscard]] INDWELL_PORTABLE float nadam_momentum(float step) const {
    constexpr float log_decay = -1.6328798e-4F;  // 0.004 log(0.96)
    return beta1_ * (1 - 0.5F * exp(step * log_decay));
  }

  Optimizer optimizer_ = Optimizer::sgd;
  float beta1_ = 0, log_beta1_ = 0, log_beta2_ = 0;
  StepFactors fixed_;
  Penalty penalty_;
};

/// Moves one parameter and the moments that its rule keeps. `sum` is its gradient, summed over the batch.
template <Rule Kind, class V>
INDWELL_PORTABLE void update(V& parameter, V& first, V& second, V sum, const StepFactors& step, float rate,
                             Penalty penalty) {
  const V gradient = (sum + V(penalty.l2) * parameter) * V(step.gradient_scale);
  V direction = gradient;
  if constexpr (Kind == Rule::momentum || Kind == Rule::adam) {
    first = V(step.first_keep) * first + V(step.first_gain) * gradient;
    direction = V(step.moment_share) * first + V(step.gradient_share) * gradient;
  }
  if constexpr (Kind == Rule::rmsprop || Kind == Rule::adam) {
    second = V(step.second_keep) * second + V(step.second_gain) * gradient * gradient;
    direction = direction / (sqrt(second) * V(step.root_scale) + V(step.epsilon));
  }
  if constexpr (Kind == Rule::rmsprop) direction = first = V(step.first_keep) * first + direction;
  if constexpr (Kind == Rule::adam) direction = direction + V(penalty.decay) * parameter;
  parameter = parameter - V(rate) * direction;
}

/// Calls `body(Constant<rule>{})`, which keeps the choice out of the body's loops.
template <class Body>
INDWELL_PORTABLE void with_rule(Rule rule, Body body) {
  if (rule == Rule::plain) return body(Constant<Rule::plain>{});
  if (rule == Rule::momentum) return body(Constant<Rule::momentum>{});
  if (rule == Rule::rmsprop) return body(Constant<Rule::rmsprop>{});
  body(Constant<Rule::adam>{});
}

}  // namespace indwell::network
