#include "measure/bandwidth.hpp"

#include <algorithm>

#include "core/gpu.hpp"
#include "core/threads.hpp"
#include "indwell/error.hpp"
#include "io/memory.hpp"
#include "measure/stopwatch.hpp"

namespace indwell::measure {

double memory_bandwidth(const RunOptions& run) {
  if constexpr (gpu::built) {
    if (run.device.is_cuda()) return gpu_memory_bandwidth(run.device);
  }
  constexpr int pieces = 256, piece = 1 << 19;
  constexpr double bytes = double{pieces} * piece * sizeof(float);
  io::require_memory(bytes, "measuring the memory's bandwidth", "close other programs");
  Matrix buffer(pieces, piece);
  Team team(allowed_threads(run.threads));
  team.for_each(pieces, [&](int index, int /*member*/) { std::fill_n(&buffer(index, 0), piece, 1.0F); });

  const auto sum = with_simd_level([](auto level) { return &sum_floats<level.value>; });
  const auto read = [&](int index, int /*member*/) {
    if (sum(&buffer(index, 0), piece) != piece) throw Error("the memory misread; please report this");
  };
  return bytes / least_seconds(5, [&] { team.for_each(pieces, read); });
}

}  // namespace indwell::measure
