// A cell's next value. Every kernel on every device adds its terms in this order, so they give the same bits,
// but for denormals, which a CPU flushes.
#pragma once

#include "core/portable.hpp"
#include "indwell/stencil.hpp"

namespace indwell::stepping {

/// Whether a face's cells take no step.
constexpr bool holds_its_cells(Boundary boundary) {
  return boundary == Boundary::fixed || boundary == Boundary::zero;
}

/// Axis 0 is z, axis 1 is y, and axis 2, along which memory runs, is x. `V` is a number or a SIMD vector.
///
/// The sum comes in three parts, as a kernel that streams along z meets the three planes one after another.
/// A source is added between the second and the third.
template <class V>
struct Weights {
  V centre, z_before, z_after, y_before, y_after, x_before, x_after;

  [[nodiscard]] INDWELL_PORTABLE V begin(V plane_before) const { return z_before * plane_before; }

  [[nodiscard]] INDWELL_PORTABLE V add_plane(V sum, V cell, V row_before, V row_after, V left,
                                             V right) const {
    sum = fma(centre, cell, sum);
    sum = fma(y_before, row_before, sum);
    sum = fma(y_after, row_after, sum);
    sum = fma(x_before, left, sum);
    return fma(x_after, right, sum);
  }

  [[nodiscard]] INDWELL_PORTABLE V finish(V sum, V plane_after) const {
    return fma(z_after, plane_after, sum);
  }
};

}  // namespace indwell::stepping
