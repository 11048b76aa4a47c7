// Teaches a network a sine wave, and checks it between the points that it saw.
#include <cmath>
#include <indwell/network.hpp>
#include <iostream>

int main() try {
  constexpr int rows = 1000;
  indwell::Matrix angles(rows, 1);
  indwell::Matrix sines(rows, 1);
  for (int row = 0; row < rows; ++row) {
    angles(row, 0) = 6.0F * static_cast<float>(row) / rows - 3;
    sines(row, 0) = std::sin(angles(row, 0));
  }

  auto network =
      indwell::Network::random({.widths = {1, 32, 32, 1}, .activation = indwell::Activation::tanh});
  const auto report = indwell::fit(network, {angles, sines}, {.batch_size = 50, .tolerance = 1e-6});
  std::cout << report.loss_curve.size() << " epochs on " << report.device.name() << '\n';

  const float angle = 1.2345F;
  const float guess = indwell::predict(network, {.data = &angle, .rows = 1, .cols = 1})(0, 0);
  std::cout << "sin(" << angle << ") is about " << guess << '\n';
  return std::abs(guess - std::sin(angle)) < 0.05F ? 0 : 1;
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
