#include "network/support.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <random>
#include <sstream>

namespace indwell::network_test {
namespace {

using reference::Values;

constexpr double float_epsilon = std::numeric_limits<float>::epsilon();

std::vector<test::Backend> backends() {
  return test::backends("INDWELL_GPU_PLAN", {{""},
                                             {"_one_block", "1,1,32"},
                                             {"_cluster", "1,5,0,1"},
                                             {"_grid", "3,7,16"},
                                             {"_layered", "layered"},
                                             {"_small_card", "", "portable"},
                                             {"_small_card_layered", "layered", "portable"}});
}

/// The root mean square of the differences from `begin` up to `end`. An empty array stands for zeros.
template <class A, class B>
double distance(const A& a, const B& b, std::size_t begin, std::size_t end) {
  double sum = 0;
  for (std::size_t i = begin; i < end; ++i) {
    sum += std::pow((a.empty() ? 0.0 : a.at(i)) - (b.empty() ? 0.0 : b.at(i)), 2);
  }
  return std::sqrt(sum / static_cast<double>(end - begin));
}

/// Collects the ways in which a result is further from the reference than it may be.
class Verdict {
 public:
  explicit Verdict(const Problem& problem) : problem_(problem) {}

  void require(const std::string& what, double error, double allowed) {
    if (!(error <= allowed)) faults_ << "\n  " << what << ": off by " << error << ", allowed " << allowed;
  }

  [[nodiscard]] testing::AssertionResult result() const {
    if (faults_.view().empty()) return testing::AssertionSuccess();
    return testing::AssertionFailure() << problem_.describe() << faults_.str();
  }

 private:
  const Problem& problem_;
  std::ostringstream faults_;
};

}  // namespace

Problem::Problem(const Architecture& architecture, int rows, int batch, int epochs, std::uint64_t seed)
    : network(Network::random(architecture, seed)),
      features(rows, architecture.inputs()),
      targets(rows, architecture.loss == Loss::softmax_cross_entropy ? 1 : architecture.outputs()) {
  std::mt19937_64 engine(seed);
  const auto random = [&] { return std::uniform_real_distribution<float>(-1, 1)(engine); };
  for (int layer = 0; architecture.bias && layer < architecture.layers(); ++layer) {
    for (float& bias : network.biases(layer)) bias = random() / 4;
  }
  std::generate_n(features.data(), features.size(), random);
  for (int row = 0; row < rows; ++row) {
    for (int output = 0; output < targets.cols(); ++output) {
      const float level = 0.5F + 0.4F * features(row, output % features.cols()) + 0.099F * random();
      float& y = targets(row, output);
      switch (architecture.loss) {
        case Loss::squared_error: y = 3 * level - 1; break;
        case Loss::poisson: y = std::floor(4 * level); break;
        case Loss::binary_cross_entropy: y = std::round(level); break;
        default: y = std::floor(level * static_cast<float>(architecture.outputs()));
      }
    }
  }
  options.epochs = epochs;
  options.batch_size = batch;
  options.seed = seed;
  options.patience = TrainingOptions::never_stop;
  options.l2 = 0.01;
  options.weight_decay = 0.3;
  // With a smaller one, the sign of a gradient that rounding decides would move a parameter a whole step.
  options.epsilon = 1e-3;
  use(Optimizer::sgd);
}

Problem& Problem::use(Optimizer optimizer) {
  const std::vector<int>& widths = network.architecture.widths;
  const double share = optimizer == Optimizer::sgd ? 0.5 : optimizer == Optimizer::rmsprop ? 0.005 : 0.1;
  options.optimizer = optimizer;
  options.learning_rate = share / std::accumulate(widths.begin(), widths.end(), 10);
  return *this;
}

Problem& Problem::weigh() {
  weights = Matrix(features.rows(), 1);
  for (int row = 0; row < weights.rows(); ++row) {
    weights(row, 0) = row % 4 == 1 ? 0 : 2 + 1.5F * std::sin(static_cast<float>(row));
  }
  return *this;
}

std::string Problem::describe() const {
  const Architecture& architecture = network.architecture;
  std::ostringstream text;
  text << "widths " << testing::PrintToString(architecture.widths) << ", activation "
       << static_cast<int>(architecture.activation) << ", loss " << static_cast<int>(architecture.loss)
       << ", optimizer " << static_cast<int>(options.optimizer) << ", schedule "
       << static_cast<int>(options.schedule) << ", " << features.rows() << " rows, batch "
       << options.batch_size << ", " << options.epochs << " epochs, seed " << options.seed
       << (architecture.bias ? "" : ", no bias") << (weights.size() > 0 ? ", weighted" : "");
  return text.str();
}

Trained NetworkTest::train(const Problem& problem, const RunOptions& run) {
  Trained trained{problem.network, {}};
  trained.report = fit(trained.network, problem.data(), problem.options, run);
  return trained;
}

testing::AssertionResult NetworkTest::trains_as_reference(const Problem& problem) {
  constexpr double tolerance = 1e-4;  // of the distance moved; products in TF32 would miss it
  const auto [network, report] = train(problem);
  reference::Model model(problem.network);
  const reference::Fit exact = reference::fit(model, problem.data(), problem.options);
  // Where ReLU's kink leaves float32 a choice, the run that chooses wrongly each time shows what that can
  // cost.
  model.misjudge_kinks = true;
  const reference::Fit other =
      exact.met_a_kink ? reference::fit(model, problem.data(), problem.options) : exact;

  Verdict verdict(problem);
  verdict.require("device", report.device == GetParam().device ? 0 : 1, 0);
  verdict.require("converged", report.converged == exact.converged ? 0 : 1, 0);
  const auto compare_curve = [&](const std::string& name, const Values& curve,
                                 Values reference::Fit::* field) {
    const Values& wanted = exact.*field;
    verdict.require(name + " count", std::abs(static_cast<double>(std::ssize(curve) - std::ssize(wanted))),
                    0);
    for (std::size_t i = 0; i < std::min({curve.size(), wanted.size(), (other.*field).size()}); ++i) {
      verdict.require(name + " of epoch " + std::to_string(i), std::abs(curve[i] - wanted[i]),
                      2e-5 * (std::abs(wanted[i]) + 0.5) + 3 * std::abs((other.*field)[i] - wanted[i]));
    }
  };
  compare_curve("loss", report.loss_curve, &reference::Fit::loss_curve);
  compare_curve("score", report.validation_scores, &reference::Fit::validation_scores);

  // Each tensor is judged alone, so that a large one cannot hide a small one's error.
  const std::size_t size = network.parameters.size();
  const double rounding = float_epsilon * std::sqrt(static_cast<double>(report.optimizer.clock.steps) + 1);
  const auto compare = [&](const std::string& name, const std::vector<float>& result, const Values& start,
                           Values reference::Fit::* field) {
    const Values& wanted = exact.*field;
    const auto allowed = [&](std::size_t begin, std::size_t end) {
      return tolerance * distance(wanted, start, begin, end) +
             rounding * distance(wanted, Values(), begin, end) +
             3 * distance(wanted, other.*field, begin, end);
    };
    const double overall = allowed(0, size);
    for (int layer = 0; layer < network.architecture.layers(); ++layer) {
      const std::size_t begin = network.architecture.offset(layer),
                        end = network.architecture.offset(layer + 1);
      const std::size_t biases = end - network.biases(layer).size();
      const std::string where = name + " in layer " + std::to_string(layer);
      verdict.require(where + "'s weights", distance(result, wanted, begin, biases),
                      std::max(overall, allowed(begin, biases)));
      verdict.require(where + "'s biases", distance(result, wanted, biases, end),
                      network.architecture.bias ? std::max(overall, allowed(biases, end)) : 0);
    }
  };
  compare("parameters", network.parameters, model.parameters, &reference::Fit::parameters);
  compare("first moment", report.optimizer.first_moment, {}, &reference::Fit::first_moment);
  compare("second moment", report.optimizer.second_moment, {}, &reference::Fit::second_moment);
  return verdict.result();
}

testing::AssertionResult NetworkTest::predicts_as_reference(const Problem& problem) {
  const Architecture& architecture = problem.network.architecture;
  const bool softmax = architecture.loss == Loss::softmax_cross_entropy;
  const bool classifies = softmax || architecture.loss == Loss::binary_cross_entropy;
  const Matrix means = predict(problem.network, problem.features, on_device());
  const Matrix classes = classifies ? classify(problem.network, problem.features, on_device()) : Matrix();
  if (means.rows() != problem.features.rows() || means.cols() != architecture.outputs() ||
      (classifies && (classes.rows() != means.rows() || classes.cols() != problem.targets.cols()))) {
    return testing::AssertionFailure() << problem.describe() << ": an answer has the wrong shape";
  }

  Verdict verdict(problem);
  const reference::Model model(problem.network);
  for (int row = 0; row < means.rows() && verdict.result(); ++row) {
    const std::string where = "row " + std::to_string(row);
    const Values exact = model.predict(problem.features, row);
    for (int j = 0; j < means.cols(); ++j) {
      verdict.require(where, std::abs(means(row, j) - exact[j]),
                      1e-5 * (std::abs(exact[j]) + (softmax ? 1e-6 : 1)));
      if (classifies && !softmax && std::abs(exact[j] - 0.5) > 1e-5) {
        verdict.require(where + "'s class", std::abs(classes(row, j) - std::round(exact[j])), 0);
      }
    }
    if (softmax) {
      const double picked = exact.at(static_cast<std::size_t>(classes(row, 0)));
      verdict.require(where + "'s class", 1 - picked / std::ranges::max(exact), 1e-5);
    }
  }
  return verdict.result();
}

std::vector<float> values_of(const Matrix& matrix) {
  const Matrix host = Matrix::copy_of(matrix);
  return {host.data(), host.data() + host.size()};
}

INSTANTIATE_TEST_SUITE_P(On, NetworkTest, testing::ValuesIn(backends()), testing::PrintToStringParamName());

}  // namespace indwell::network_test
