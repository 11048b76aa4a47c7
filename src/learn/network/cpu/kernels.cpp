#include "learn/network/cpu/kernels.hpp"

namespace indwell::network::cpu {

Kernels Kernels::for_this_cpu() {
  return with_simd_level([](auto level) {
    return Kernels{product_kernels<decltype(level)::value>(), formula_kernels<decltype(level)::value>()};
  });
}

}  // namespace indwell::network::cpu
