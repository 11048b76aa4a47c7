// Lets a slab cool between two cold faces, and compares its middle with the exact solution.
#include <cmath>
#include <indwell/stencil.hpp>
#include <iostream>
#include <numbers>
#include <vector>

int main() try {
  using enum indwell::Boundary;
  constexpr int side = 33, steps = 1000;
  constexpr double rate = 0.1, wavenumber = std::numbers::pi / (side - 1);
  std::vector<double> values(side * side * side);
  for (int cell = 0; cell < side * side * side; ++cell) values[cell] = std::sin(wavenumber * (cell % side));

  const indwell::Grid<double> slab{values.data(), {side, side, side}};
  const indwell::StencilResult result =
      indwell::stencil(slab, slab,
                       {.coefficients = indwell::heat(rate),
                        .boundaries = indwell::Boundaries{periodic, periodic, fixed},
                        .steps = steps});

  const double middle = values[side / 2], exact = std::exp(-rate * steps * wavenumber * wavenumber);
  std::cout << "on " << result.device.name() << ": " << middle << ", against " << exact << '\n';
  return std::abs(middle - exact) < 1e-3 ? 0 : 1;
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
