// Chooses how the CPU computes a product.
#pragma once

#include "matmul/cpu/kernels.hpp"

namespace indwell::product::cpu {

struct Plan {
  Product product;  ///< the one that was asked for, or its transpose
  Order order;
  double cycles;  ///< roughly, on one thread
};

/// The depth must not be 0.
Plan plan_for(const Product& product, const Kernels& kernels);

/// Into how many slices to cut a depth that is too long beside the result for threads to share the latter.
/// It takes no account of the threads that there are, as it changes the bits.
std::int64_t depth_slices(const Plan& plan);

}  // namespace indwell::product::cpu
