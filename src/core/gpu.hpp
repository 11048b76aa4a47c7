// The CUDA runtime, for code that must also build without it. Call these under `if constexpr (gpu::built)`.
#pragma once

#include <string>

#include "indwell/matrix.hpp"

namespace indwell::gpu {

inline constexpr bool built = INDWELL_WITH_CUDA;

/// Fills in the CUDA version and the cards, and `gpu_problem` if the driver offers none.
void describe(SystemInfo& info);
/// Why the card cannot be used, or nothing. Starts CUDA on it.
std::string problem(int index);
/// Whether this process has already paid for starting CUDA.
bool started();

float* allocate(std::size_t count, Device device);
void release(float* data);
/// Copies between any two memories, after the work on `stream`, and waits for the copy.
void copy(MatrixView source, Matrix& destination, void* stream);
bool all_finite(MatrixView matrix, void* stream);

}  // namespace indwell::gpu
