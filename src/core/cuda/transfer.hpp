#pragma once

#include "core/cuda/runtime.hpp"

namespace indwell::gpu {

/// As `Scope::copy`, but several times faster for much ordinary host memory, which the driver copies on one
/// thread. `threads` is the call's `RunOptions::threads`.
void transfer(const Scope& scope, const void* from, void* to, std::size_t bytes, int threads);

}  // namespace indwell::gpu
