#include "llm/cpu/kernels.hpp"

#include "llm/cpu/attention.hpp"
#include "llm/cpu/rows.hpp"
#include "llm/cpu/weighing.hpp"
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

}  // namespace

template <>
const Kernels& kernels<simd::level>() {
  static constexpr Kernels table{expand,   narrow,    quantise,     extremes, to_multiples<std::int16_t>,
                                 multiply, normalise, apply_swiglu, attend,   merge,
                                 weigh,    list_bin};
  return table;
}

}  // namespace indwell::llm::cpu
