// Compares a product with the values that someone expects. docs/cli.md gives the bound.
#pragma once

#include <array>
#include <cmath>
#include <limits>

#include "io/array/array.hpp"

namespace indwell::product {

/// How far, as a share of |A||B|, two float32 products of this `depth` may lie apart if their roundings fall
/// at random. The constant covers rounding the operands, the scaling and the result.
inline double rounding_allowance(std::int64_t depth) {
  return (8 + 2 * std::sqrt(static_cast<double>(depth))) * std::numeric_limits<float>::epsilon();
}

/// On the host: `result` should be `alpha * a * b + beta * start`.
struct Claim {
  Strided<const float> a, b, start, result;
  MatmulOptions options = {};
};

struct Difference {
  std::array<std::int64_t, 3> place = {};  ///< matrix, row and column, from 0
  double result = 0, expected = 0;
  /// Infinite where only one of the two is finite, or they are different kinds of not being so.
  double error = 0;
  double bound = 0;
};

struct Verdict {
  std::int64_t wrong = 0;
  /// The largest error among the wrong values or, if there are none, among all.
  Difference largest = {};
  /// The file's numbers could be exact, or rounded to few digits, and were taken to be rounded.
  bool taken_as_rounded = false;
};

struct Expected {
  Strided<const double> values;
  /// How they were printed, if they were.
  std::optional<io::Digits> digits = {};
  /// The user says that whole numbers among them are rounded.
  bool rounded_to_whole = false;
  /// They were stored as float16.
  bool half_precision = false;
};

/// `expected` has the result's shape. `run` says where to multiply |A| by |B|.
Verdict check(const Claim& claim, const Expected& expected, const RunOptions& run = {});

/// The memory that `check` takes.
double bytes_to_check(const Claim& claim);

}  // namespace indwell::product
