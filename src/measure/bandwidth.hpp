#pragma once

#include <cstddef>

#include "core/simd.hpp"
#include "indwell/device.hpp"

namespace indwell::measure {

/// The bytes a second at which `run.device` reads a buffer too large for its caches: the best of a few
/// passes. On the CPU it uses `run.threads`.
double memory_bandwidth(const RunOptions& run);

/// `count` is a multiple of 1,024.
template <SimdLevel Level>
float sum_floats(const float* values, std::size_t count);

/// Call it under `gpu::built`.
double gpu_memory_bandwidth(Device card);

}  // namespace indwell::measure
