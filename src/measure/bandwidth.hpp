#pragma once

#include "indwell/device.hpp"

namespace indwell::measure {

/// The bytes a second at which `run.device` reads a buffer too large for its caches: the best of a few
/// passes. On the CPU it uses `run.threads`.
double memory_bandwidth(const RunOptions& run);

/// Call it under `gpu::built`.
double gpu_memory_bandwidth(Device card);

}  // namespace indwell::measure
