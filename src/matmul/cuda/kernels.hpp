// Each of these queues one kernel on the scope's stream.
#pragma once

#include "core/cuda/runtime.hpp"
#include "matmul/cuda/packed.hpp"

namespace indwell::product {

/// The depth is not split.
void launch_untiled(const gpu::Scope& scope, const Work& work);
/// `tile` is an index into `tile_shapes`.
void launch_direct(const gpu::Scope& scope, const Work& work, int tile);

void launch_packing(const gpu::Scope& scope, const PackedWork& job, Precision precision);
/// Tiles are 64 or 128 columns wide for float32, 128 for tf32, and 256 for bfloat16.
void launch_on_hopper(const gpu::Scope& scope, const PackedWork& job, Precision precision, int cols);
/// Tiles are 64 columns wide, and there is no bfloat16.
void launch_portably(const gpu::Scope& scope, const PackedWork& job, Precision precision);

/// Adds up the splits that `work` has left, which lie densely and in `c`'s order.
void launch_adding(const gpu::Scope& scope, const Work& work, const Output& c);

}  // namespace indwell::product
