// The sampler's loops over the whole vocabulary. For kernels.simd.cpp only.
#pragma once

#include <cfloat>

#include "llm/cpu/power.hpp"
#include "llm/cpu/values.hpp"

namespace indwell::llm::cpu::inline INDWELL_SIMD_LEVEL {

inline void weigh(const float* logits, Token first, Token end, const Weighing& weighing, std::int32_t* masses,
                  std::uint8_t* bins, std::int64_t* totals) {
  constexpr hn::Rebind<std::uint8_t, decltype(tag)> bytes;
  constexpr int run = 512;
  const Vec most(weighing.most), slope(-weighing.halvings), bin_scale(weighing.bin_scale), no_mass(-32);
  const Vec last_logit(weighing.last_logit), after_last(static_cast<float>(weighing.last_token + 1));
  const bool limited = weighing.last_token >= 0;
  // Most tokens may be weightless, and adding them all to one total would make each wait for the one before.
  const auto spare_bins = hn::Or(hn::Iota(integer_tag, 0), hn::Set(integer_tag, Weighing::bins));
  for (Token start = first; start < end; start += run) {
    const Token stop = least_of(start + run, end);
    for (Token token = start; token < stop; token += lanes) {
      const Vec values = load(logits + token, end - token);
      const Vec below = hn::Min((most - values).raw, Vec(FLT_MAX).raw);
      Vec exponent = max(below * slope, no_mass);
      if (limited || end - token < lanes) {
        const auto tie_kept = hn::And(values == last_logit, Vec(hn::Iota(tag, token)) < after_last);
        const auto kept =
            hn::And(hn::Or(last_logit < values, tie_kept), hn::FirstN(tag, least_of(lanes, end - token)));
        exponent = select(kept, exponent, no_mass);
      }
      const Vec mass = multiply_add(power_of_two(exponent), Vec(Weighing::top_mass), Vec(0.5F));
      hn::StoreU(hn::ConvertInRangeTo(integer_tag, mass.raw), integer_tag, masses + token);
      const auto bin =
          hn::ConvertInRangeTo(integer_tag, hn::Min((below * bin_scale).raw, Vec(Weighing::bins - 1).raw));
      const auto weightless = hn::RebindMask(integer_tag, exponent == no_mass);
      hn::StoreU(hn::DemoteTo(bytes, hn::IfThenElse(weightless, spare_bins, bin)), bytes, bins + token);
    }
    INDWELL_UNROLL for (std::int64_t i = start; i < stop; ++i) totals[bins[i]] += masses[i];
  }
}

inline int list_bin(const std::uint8_t* bins, int count, int bin, Token* tokens) {
  constexpr hn::ScalableTag<std::uint8_t> bytes;
  constexpr int width = hn::MaxLanes(bytes);
  const auto wanted = hn::Set(bytes, static_cast<std::uint8_t>(bin));
  int found = 0;
  for (int first = 0; first < count; first += 64) {
    std::uint64_t hits = 0;
    INDWELL_UNROLL for (int at = 0; at < 64; at += width) {
      hits |= hn::BitsFromMask(bytes, hn::Eq(hn::LoadU(bytes, bins + first + at), wanted)) << at;
    }
    for (; hits != 0; hits &= hits - 1) tokens[found++] = first + __builtin_ctzll(hits);
  }
  return found;
}

}  // namespace indwell::llm::cpu::inline INDWELL_SIMD_LEVEL
