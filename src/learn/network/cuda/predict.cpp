// The host's part in predicting on a GPU: it passes the rows through, a chunk at a time.
#include <algorithm>

#include "core/cancel.hpp"
#include "learn/network/cuda/predictor.hpp"

namespace indwell::network::resident {

void predict(const Network& network, MatrixView features, Answer answer, Matrix& answers,
             const RunOptions& run) {
  const Architecture& architecture = network.architecture;
  gpu::Scope scope(run.device, run.stream);
  const Image image(architecture);
  auto* parameters = scope.zeros<float>(image.total());
  image.upload_parameters(scope, network, parameters);
  const Question question{
      parameters, architecture.inputs(), architecture.outputs(), architecture.activation, architecture.loss,
      answer};
  const std::optional<Predictor> on_chip = on_chip_predictor(scope, image, question);
  const Predictor predictor = on_chip ? *on_chip : layered_predictor(scope, image, question, features.rows);
  const std::int64_t most_rows = std::min<std::int64_t>(predictor.most_rows, features.rows);

  // Rows from elsewhere pass through these.
  const auto relay = [&](Device home, std::int64_t cols) {
    return scope.allocate<float>(home == run.device ? 0 : static_cast<std::size_t>(most_rows * cols));
  };
  float* incoming = relay(features.device, features.cols);
  float* outgoing = relay(answers.device(), answers.cols());
  constexpr int chunks_between_waits = 16;

  for (std::int64_t first = 0, chunk = 1; first < features.rows; first += most_rows, ++chunk) {
    obey(run.cancelled);
    const auto rows = static_cast<int>(std::min(most_rows, features.rows - first));
    const float* source = features.data + first * features.cols;
    float* destination = answers.data() + first * answers.cols();
    if (incoming != nullptr) scope.copy(source, incoming, static_cast<std::size_t>(rows * features.cols));
    predictor.launch(incoming != nullptr ? incoming : source, rows,
                     outgoing != nullptr ? outgoing : destination);
    if (outgoing != nullptr)
      scope.copy(outgoing, destination, static_cast<std::size_t>(rows * answers.cols()));
    if (chunk % chunks_between_waits == 0) scope.wait();
  }
  scope.wait();
}

}  // namespace indwell::network::resident
