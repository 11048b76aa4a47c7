#pragma once

#include <gtest/gtest.h>

#include <array>
#include <string>

#include "core/backend.hpp"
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

class NetworkTest : public test::BackendTest {
 public:
  static Trained train(const Problem& problem, const RunOptions& run = on_device());
  /// Whether the parameters, moments, curves and stop are the reference's, to float32 rounding.
  static testing::AssertionResult trains_as_reference(const Problem& problem);
  static testing::AssertionResult predicts_as_reference(const Problem& problem);
};

std::vector<float> values_of(const Matrix& matrix);

}  // namespace indwell::network_test
