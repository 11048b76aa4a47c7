#pragma once

#include <algorithm>

namespace indwell::io {

/// How finely a file's numbers are printed. Writers drop trailing zeros, so only the most that any number
/// shows says what the file could have shown.
struct Digits {
  int decimals = -400;     ///< 2 for "1.25", and -2 for "1.5e3"
  int significant = 0;     ///< 3 for "0.0120"
  bool fractions = false;  ///< some number has a digit after its point, or a negative exponent
  bool scientific = true;  ///< every number but 0 has a digit after its point, and an exponent

  void add(const Digits& other) {
    decimals = std::max(decimals, other.decimals);
    significant = std::max(significant, other.significant);
    fractions = fractions || other.fractions;
    scientific = scientific && other.scientific;
  }
};

}  // namespace indwell::io
