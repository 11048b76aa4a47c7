// The stencil as its manual states it, in float64, one cell at a time.
#pragma once

#include <vector>

#include "indwell/stencil.hpp"

namespace indwell::stencil_test {

/// A dense grid's values. Those of a float32 grid are widened, which keeps every bit.
using Cells = std::vector<double>;

/// `source` may be empty.
Cells reference_step(const Cells& cells, const Extents& shape, const Coefficients& coefficients,
                     const Boundaries& boundaries, const Cells& source);

double largest_difference(const Cells& one, const Cells& other);

}  // namespace indwell::stencil_test
