#include "measure/bandwidth.hpp"
#include "core/vec.hpp"

namespace indwell::measure {

template <>
float sum_floats<simd::level>(const float* values, std::size_t count) {
  using simd::Vec;
  // A core's prefetcher keeps more loads in flight on several streams than on one.
  constexpr int streams = 4;
  const std::size_t length = count / streams;
  Vec sums[streams] = {Vec(0), Vec(0), Vec(0), Vec(0)};
  for (std::size_t i = 0; i < length; i += simd::lanes) {
    INDWELL_UNROLL for (int s = 0; s < streams; ++s) sums[s] = sums[s] + Vec::load(values + s * length + i);
  }
  return sum_of_lanes(sums[0] + sums[1] + sums[2] + sums[3]);
}

}  // namespace indwell::measure
