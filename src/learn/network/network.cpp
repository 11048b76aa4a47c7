#include "indwell/network.hpp"

#include <cmath>

#include "core/random.hpp"
#include "learn/network/checks.hpp"

namespace indwell {
namespace {

std::size_t width(const Architecture& architecture, int index) {
  return static_cast<std::size_t>(architecture.widths[static_cast<std::size_t>(index)]);
}

auto weights_of(auto& network, int layer) {
  const Architecture& shape = network.architecture;
  return std::span(network.parameters)
      .subspan(shape.offset(layer), width(shape, layer) * width(shape, layer + 1));
}

auto biases_of(auto& network, int layer) {
  const std::size_t count = width(network.architecture, layer + 1);
  return std::span(network.parameters).subspan(network.architecture.offset(layer + 1) - count, count);
}

}  // namespace

std::size_t Architecture::offset(int layer) const {
  std::size_t count = 0;
  for (int below = 0; below < layer; ++below) count += (width(*this, below) + 1) * width(*this, below + 1);
  return count;
}

std::span<float> Network::weights(int layer) { return weights_of(*this, layer); }
std::span<float> Network::biases(int layer) { return biases_of(*this, layer); }
std::span<const float> Network::weights(int layer) const { return weights_of(*this, layer); }
std::span<const float> Network::biases(int layer) const { return biases_of(*this, layer); }

Network Network::random(Architecture architecture, std::uint64_t seed, Initializer initializer) {
  network::check(architecture);
  Network network{.architecture = std::move(architecture), .parameters = {}};
  const Architecture& shape = network.architecture;
  network.parameters.resize(shape.offset(shape.layers()));

  const Random random(seed, Purpose::initial_weights);
  std::uint64_t position = 0;
  for (int layer = 0; layer < shape.layers(); ++layer) {
    // Glorot draws the biases too, and narrows the range for sigmoids, as scikit-learn does.
    const bool glorot = initializer == Initializer::glorot;
    const std::size_t fan = width(shape, layer) + (glorot ? width(shape, layer + 1) : 0);
    const float gain = glorot && shape.activation == Activation::sigmoid ? 2 : 6;
    const float bound = std::sqrt(gain / static_cast<float>(fan));
    const auto draw = [&](std::span<float> values) {
      for (float& value : values) value = bound * (2 * random.uniform(position++) - 1);
    };
    draw(network.weights(layer));
    if (glorot && shape.bias) draw(network.biases(layer));
  }
  return network;
}

}  // namespace indwell
