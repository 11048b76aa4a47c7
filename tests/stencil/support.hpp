#pragma once

#include <string>

#include "core/backend.hpp"
#include "stencil/reference.hpp"

namespace indwell::stencil_test {

inline constexpr std::array all_boundaries = {Boundary::fixed, Boundary::zero, Boundary::periodic,
                                              Boundary::insulated};

/// All different, and their magnitudes add up to 1, so that values neither grow nor fade quickly.
inline constexpr Coefficients lopsided = {0.37, 0.05, 0.16, 0.13, -0.02, 0.08, 0.19};

/// All that decides a call, but for the input's values.
struct Case {
  Extents shape;
  std::int64_t steps = 1;
  Boundaries boundaries = on_all_axes(Boundary::fixed);
  bool float64 = false, has_source = false, in_place = false;
  /// How many values past an aligned address the input, the output and the source start.
  std::array<int, 3> misalignment = {};
  bool on_host = false;  ///< the grids, wherever the work is done
  int threads = 0;
  Coefficients coefficients = lopsided;
  std::optional<double> until = {};

  [[nodiscard]] std::int64_t size() const { return shape[0] * shape[1] * shape[2]; }
  [[nodiscard]] Cells input() const;
  [[nodiscard]] Cells source() const;
  [[nodiscard]] std::string describe() const;
};

struct Stepped {
  Cells cells;
  StencilResult result;
};

/// Also checks that nothing but the output's cells was written.
Stepped step_on(Device device, const Case& problem, const Cells& input);

testing::AssertionResult same_bits(const Case& problem, const Cells& found, const Cells& wanted);

class StencilTest : public test::BackendTest {
 public:
  static Stepped step(const Case& problem, const Cells& input) {
    return step_on(GetParam().device, problem, input);
  }

  /// Compares every cell with the reference.
  static testing::AssertionResult steps_correctly(const Case& problem);
};

}  // namespace indwell::stencil_test
