// The exponential of attention and of the sampler. For kernels.simd.cpp only.
#pragma once

#include "llm/cpu/values.hpp"

namespace indwell::llm::cpu::inline INDWELL_SIMD_LEVEL {

/// Within 2e-7 for `x` from -100 to 0. Highway's, which covers every float, takes twice as long.
INDWELL_PORTABLE Vec power_of_two(Vec x) {
  const Vec rounder(0x1.8p23F), whole = x + rounder, rest = x - (whole - rounder), square = rest * rest;
  const Vec high = Vec(0.00967151281F) + rest * Vec(0.00132647272F);
  const Vec middle = Vec(0.240222421F) + rest * Vec(0.0555073374F);
  // NOLINTNEXTLINE(modernize-use-std-numbers): the best fit is near ln 2, but not at it
  const Vec power = Vec(1) + rest * Vec(0.693146978F) + square * (middle + square * high);
  const auto exponent = hn::ShiftLeft<23>(hn::BitCast(integer_tag, whole.raw));
  return hn::BitCast(tag, hn::Add(hn::BitCast(integer_tag, power.raw), exponent));
}

}  // namespace indwell::llm::cpu::inline INDWELL_SIMD_LEVEL
