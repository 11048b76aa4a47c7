#pragma once

#include "bench/stencil.hpp"
#include "core/cuda/runtime.hpp"

namespace indwell::bench {

/// Queues a step with fixed boundaries by one of the four textbook kernels. The grids are dense, and on the
/// scope's card.
void queue_textbook_step(const gpu::Scope& scope, StencilMode kernel, Grid<const float> input, float* output);

}  // namespace indwell::bench
