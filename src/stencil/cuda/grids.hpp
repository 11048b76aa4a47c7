#pragma once

#include "core/cuda/runtime.hpp"
#include "indwell/stencil.hpp"

namespace indwell::stepping {

/// As `Engine::copy`.
template <class Value>
void copy_grid(const gpu::Scope& scope, Grid<const Value> from, Grid<Value> to);

}  // namespace indwell::stepping
