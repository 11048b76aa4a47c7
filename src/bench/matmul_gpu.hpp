// The ladder's rungs on a GPU. Call these under `if constexpr (gpu::built)`.
#pragma once

#include "bench/matmul_case.hpp"

namespace indwell::bench {

using Skipped = std::function<void(const std::string&)>;
using GpuLadder = std::function<std::vector<MatmulResult>(const MatmulCase&)>;

/// What runs the textbook kernels, then cuBLAS if it can be loaded, then indwell.
GpuLadder gpu_ladder(Device card, const Skipped& skipped);

MatmulResult time_on_gpu(const MatmulCase& job, Device card);

}  // namespace indwell::bench
