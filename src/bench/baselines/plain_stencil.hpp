#pragma once

#include <algorithm>

#include "indwell/stencil.hpp"

namespace indwell::bench {

/// A step of the rows from `first` up to `end`, counted through all planes. Outer cells keep their values.
template <class Value>
void step_rows(const Value* from, Value* to, const Extents& shape, const Coefficients& coefficients,
               std::int64_t first, std::int64_t end) {
  const auto [nz, ny, nx] = shape;
  const std::int64_t plane = ny * nx;
  Value c[7];
  std::ranges::copy(coefficients, c);
  for (std::int64_t row = first; row < end; ++row) {
    const std::int64_t z = row / ny, y = row % ny;
    const Value* in = from + row * nx;
    Value* out = to + row * nx;
    if (z == 0 || z == nz - 1 || y == 0 || y == ny - 1) {
      std::copy_n(in, nx, out);
      continue;
    }
    out[0] = in[0];
    for (std::int64_t x = 1; x < nx - 1; ++x) {
      out[x] = c[0] * in[x] + c[1] * in[x - plane] + c[2] * in[x + plane] + c[3] * in[x - nx] +
               c[4] * in[x + nx] + c[5] * in[x - 1] + c[6] * in[x + 1];
    }
    out[nx - 1] = in[nx - 1];
  }
}

}  // namespace indwell::bench
