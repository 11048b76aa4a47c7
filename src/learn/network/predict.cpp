// The front of prediction: checks the arguments, and picks the device.
#include "core/gpu.hpp"
#include "core/placement.hpp"
#include "indwell/error.hpp"
#include "learn/network/checks.hpp"
#include "learn/network/engine.hpp"
#include "learn/network/forecast.hpp"
#include "learn/network/loss.hpp"

namespace indwell {
namespace network {
namespace {

Matrix answer_rows(const Network& network, MatrixView features, Answer answer, RunOptions run) {
  run.device = prediction_device(network, features, run);
  check_features(features, run);
  const Architecture& architecture = network.architecture;
  const bool one_column = answer == Answer::classes && architecture.loss == Loss::softmax_cross_entropy;
  const int columns = one_column ? 1 : architecture.outputs();
  if (features.rows == 0) return {0, columns, features.device};

  Matrix answers(features.rows, columns, features.device == run.device ? run.device : Device::cpu());
  if (!run.device.is_cuda()) {
    cpu::predict(network, Placed(features, run.device, run.stream).view(), answer, answers, run);
  } else if constexpr (gpu::built) {
    resident::predict(network, features, answer, answers, run);
  }
  if (answers.device() == features.device) return answers;
  return Matrix::copy_of(answers, features.device, run.stream);
}

}  // namespace
}  // namespace network

Device prediction_device(const Network& network, MatrixView features, const RunOptions& run) {
  network::check(network);
  network::check_shape(network.architecture, features);
  const auto rows = static_cast<double>(std::max<std::int64_t>(features.rows, 1));
  return choose_device(run.device, features,
                       network::forecast(network.architecture, rows, rows, 1, run.threads));
}

Matrix predict(const Network& network, MatrixView features, const RunOptions& run) {
  return network::answer_rows(network, features, network::Answer::means, run);
}

Matrix classify(const Network& network, MatrixView features, const RunOptions& run) {
  if (!network::is_classification(network.architecture.loss)) {
    throw InputError("this network predicts values, not classes; call predict");
  }
  return network::answer_rows(network, features, network::Answer::classes, run);
}

}  // namespace indwell
