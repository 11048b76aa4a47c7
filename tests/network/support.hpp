#pragma once

#include <gtest/gtest.h>

#include <array>
#include <map>
#include <ostream>
#include <string>

#include "indwell/error.hpp"
#include "network/reference.hpp"

namespace indwell::network_test {

inline constexpr std::array activations = {Activation::identity, Activation::relu, Activation::tanh,
                                           Activation::sigmoid, Activation::gelu};
inline constexpr std::array losses = {Loss::squared_error, Loss::poisson, Loss::binary_cross_entropy,
                                      Loss::softmax_cross_entropy};
inline constexpr std::array optimizers = {Optimizer::sgd,     Optimizer::momentum, Optimizer::nesterov,
                                          Optimizer::rmsprop, Optimizer::adam,     Optimizer::adamw,
                                          Optimizer::nadam};

/// A network with random weights and biases, data that it can learn, and options under which it does so
/// calmly, with penalties that are large enough to show.
struct Problem {
  Problem(const Architecture& architecture, int rows, int batch, int epochs, std::uint64_t seed = 1);

  /// Also sets a learning rate that suits the optimizer.
  Problem& use(Optimizer optimizer);
  /// Gives the rows uneven weights, a quarter of them zero.
  Problem& weigh();
  [[nodiscard]] Dataset data() const { return {features, targets, weights}; }
  [[nodiscard]] std::string describe() const;

  Network network;
  Matrix features, targets, weights;
  TrainingOptions options;
};

struct Trained {
  Network network;
  FitReport report;
};

/// A GPU with one of its strategies, or the CPU at one SIMD level.
struct Backend {
  std::string name;
  Device device;
  std::string simd = {};
  std::string why_missing = {};
  std::string gpu_plan = {}, gpu_limits = {};

  friend std::ostream& operator<<(std::ostream& out, const Backend& backend) { return out << backend.name; }
};

/// Runs each test on every backend, and skips those that this machine lacks.
class NetworkTest : public testing::TestWithParam<Backend> {
 public:
  static RunOptions on_device() { return {.device = GetParam().device}; }
  static Trained train(const Problem& problem, const RunOptions& run = on_device());
  /// Whether the parameters, moments, curves and stop are the reference's, to float32 rounding.
  static testing::AssertionResult trains_as_reference(const Problem& problem);
  static testing::AssertionResult predicts_as_reference(const Problem& problem);

 protected:
  void SetUp() override;
  void TearDown() override;

 private:
  std::map<std::string, std::string> outer_settings_;
};

std::vector<float> values_of(const Matrix& matrix);

}  // namespace indwell::network_test
