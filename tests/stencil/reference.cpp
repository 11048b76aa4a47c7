#include "stencil/reference.hpp"

#include <cmath>

namespace indwell::stencil_test {

Cells reference_step(const Cells& cells, const Extents& shape, const Coefficients& coefficients,
                     const Boundaries& boundaries, const Cells& source) {
  const std::int64_t strides[] = {shape[1] * shape[2], shape[2], 1};
  std::int64_t at[] = {0, 0, 0};
  Cells next(cells.size());
  for (std::int64_t index = 0; index < std::ssize(cells); ++index) {
    const double* cell = &cells[index];
    double sum = coefficients[0] * *cell + (source.empty() ? 0 : source[index]);
    bool fixed = false, zero = false;
    for (int axis = 0; axis < 3; ++axis) {
      const bool first = at[axis] == 0, last = at[axis] == shape[axis] - 1;
      const std::int64_t across =
          boundaries[axis] == Boundary::periodic ? (shape[axis] - 1) * strides[axis] : 0;
      sum += coefficients[2 * axis + 1] * cell[first ? across : -strides[axis]];
      sum += coefficients[2 * axis + 2] * cell[last ? -across : strides[axis]];
      fixed |= (first || last) && boundaries[axis] == Boundary::fixed;
      zero |= (first || last) && boundaries[axis] == Boundary::zero;
    }
    next[index] = zero ? 0 : fixed ? *cell : sum;
    for (int axis = 2; axis >= 0 && ++at[axis] == shape[axis]; --axis) at[axis] = 0;
  }
  return next;
}

double largest_difference(const Cells& one, const Cells& other) {
  double largest = 0;
  for (std::size_t index = 0; index < one.size(); ++index) {
    largest = std::fmax(largest, std::abs(one[index] - other[index]));
  }
  return largest;
}

}  // namespace indwell::stencil_test
