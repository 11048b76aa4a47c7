#pragma once

#include <cstdint>

#include "core/portable.hpp"

namespace indwell::gpu {

/// Divides with one multiplication. Exact while the dividend times the divisor is under 2^31.
struct Divisor {
  Divisor() = default;
  explicit Divisor(int divisor)
      : value(divisor), inverse(ceil_div(std::uint32_t{1} << 31, static_cast<std::uint32_t>(divisor))) {}

  struct Result {
    int quotient, remainder;
  };

  [[nodiscard]] INDWELL_PORTABLE Result divide(int dividend) const {
    const auto doubled = static_cast<std::uint32_t>(2 * dividend);
    const auto quotient = static_cast<int>((std::uint64_t{doubled} * inverse) >> 32);
    return {quotient, dividend - quotient * value};
  }

  int value = 1;
  std::uint32_t inverse = std::uint32_t{1} << 31;
};

}  // namespace indwell::gpu
