// Multiplies two matrices, and then adds a product of a block and its transpose to a part of the result.
#include <indwell/matmul.hpp>
#include <iostream>

int main() try {
  const float left[] = {1, 2, 3, 4, 5, 6};
  const float right[] = {1, 0, 1, 0, 1, 0, 1, 0, 1};
  const indwell::MatrixView a{.data = left, .rows = 2, .cols = 3};
  const indwell::MatrixView b{.data = right, .rows = 3, .cols = 3};
  indwell::Matrix c = indwell::matmul(a, b);

  // Blocks and transposes are views, and copy nothing.
  const auto corner = indwell::strided(a).block(0, 0, 2, 2);
  const indwell::Device device = indwell::matmul(
      corner, corner.transposed(), indwell::strided(c).block(0, 1, 2, 2), {.alpha = 2, .beta = 1});

  std::cout << "on " << device.name() << ":\n";
  for (int row = 0; row < c.rows(); ++row)
    std::cout << c(row, 0) << ' ' << c(row, 1) << ' ' << c(row, 2) << '\n';
  return c(1, 0) == 10 && c(1, 2) == 92 ? 0 : 1;
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
