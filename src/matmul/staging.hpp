#pragma once

#include "matmul/product.hpp"

namespace indwell::product {

/// The GPU that holds an operand, or else the host.
inline Device home_of(const Product& product) {
  for (const Device device : {product.c.device, product.a.device, product.b.device}) {
    if (device.is_cuda()) return device;
  }
  return Device::cpu();
}

/// Multiplies on `worker` when it is a GPU or an operand is on one. The operands may be anywhere, and `c` may
/// overlap the inputs. The work is only queued if `c` is on the GPU that does it, and otherwise waited for.
void multiply_staged(const Product& product, Device worker, const RunOptions& run);

void wait_for(Device gpu, void* stream);

/// Multiplies on the CPU, with all operands in host memory. `c` may overlap the inputs.
void multiply_on_host(const Product& product, const RunOptions& run);

}  // namespace indwell::product
