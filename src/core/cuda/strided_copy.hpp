#pragma once

#include "core/cuda/runtime.hpp"
#include "core/layout.hpp"

namespace indwell::gpu {

/// Copies floats or doubles between two layouts of one shape, on the scope's card. They do not overlap.
template <class Value>
void copy_strided(const Scope& scope, const Value* from, layout::Axes from_axes, Value* to,
                  layout::Axes to_axes);

}  // namespace indwell::gpu
