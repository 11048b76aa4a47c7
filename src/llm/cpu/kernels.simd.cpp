#include "llm/cpu/kernels.hpp"

#include <cfloat>

#include "llm/cpu/attention.hpp"
#include "llm/cpu/rows.hpp"
#include "llm/formulas.hpp"

namespace indwell::llm::cpu {
namespace {

void normalise(const float* floats, const float* gains, int count, float epsilon, float* results) {
  Vec squares(0);
  for (int i = 0; i < count; i += lanes) {
    const Vec values = load(floats + i, count - i);
    squares = multiply_add(values, values, squares);
  }
  const Vec factor(norm_factor(sum_of_lanes(squares) / static_cast<float>(count), epsilon));
  for (int i = 0; i < count; i += lanes) {
    store(load(floats + i, count - i) * factor * load(gains + i, count - i), results + i, count - i);
  }
}

void apply_swiglu(float* gates, const float* ups, int count) {
  for (int i = 0; i < count; i += lanes) {
    store(swiglu(load(gates + i, count - i), load(ups + i, count - i)), gates + i, count - i);
  }
}

void weigh(const float* logits, Token first, int count, const Weighing& weighing, std::int32_t* masses,
           std::uint8_t* bins, std::int64_t* totals) {
  const Weighing how = weighing;
  const Token end = first + count;
  for (Token token = first; token < end; token += lanes) {
    const Vec values = load(logits + token, end - token);
    const Vec below = hn::Min((Vec(how.most) - values).raw, Vec(FLT_MAX).raw);
    const Vec ids = hn::Iota(tag, token), last(how.last_logit);
    const auto tie_kept = hn::And(values == last, ids < Vec(static_cast<float>(how.last_token + 1)));
    const auto kept = hn::And(hn::Or(last < values, tie_kept), ids < Vec(static_cast<float>(end)));
    const Vec mass = select(kept, hn::Exp(tag, max(-below * Vec(how.coldness), Vec(-30)).raw), Vec(0)) *
                     Vec(Weighing::top_mass);
    store(mass, masses + token);
    const Vec bin = hn::Min((below * Vec(how.bin_scale)).raw, Vec(Weighing::bins - 1).raw);
    store(select(Vec(0.5F) < mass, bin, Vec(Weighing::bins)), bins + token);
  }
  for (Token token = first; token < end; ++token) {
    if (masses[token] != 0) totals[bins[token]] += masses[token];
  }
}

int list_bin(const std::uint8_t* bins, int count, int bin, Token* tokens) {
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

}  // namespace

template <>
const Kernels& kernels<simd::level>() {
  static constexpr Kernels table{expand,   narrow,    quantise,     extremes, to_multiples<std::int16_t>,
                                 multiply, normalise, apply_swiglu, attend,   merge,
                                 weigh,    list_bin};
  return table;
}

}  // namespace indwell::llm::cpu
