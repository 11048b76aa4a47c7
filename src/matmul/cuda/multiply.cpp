#include "indwell/error.hpp"
#include "matmul/product.hpp"

namespace indwell::product {

void multiply_on_gpu(gpu::Scope& /*scope*/, const Product& /*product*/,
                     const std::function<bool()>& /*cancelled*/) {
  throw Error("this build cannot multiply on a GPU; use the CPU");
}

}  // namespace indwell::product
