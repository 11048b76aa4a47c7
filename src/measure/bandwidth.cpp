#include "measure/bandwidth.hpp"

#include <algorithm>
#include <array>
#include <numeric>

#include "core/gpu.hpp"
#include "core/threads.hpp"
#include "indwell/error.hpp"
#include "io/memory.hpp"
#include "measure/stopwatch.hpp"

namespace indwell::measure {
namespace {

constexpr int pieces = 256, piece = 1 << 19, line = 64 / sizeof(float);

/// Adds up one value of each of a piece's cache lines, which brings the whole line from memory. A core keeps
/// more lines in flight on several streams than on one.
float sum_of_lines(const float* values) {
  constexpr int streams = 8, length = piece / streams;
  std::array<float, streams> sums{};
  for (int i = 0; i < length; i += line) {
    for (int stream = 0; stream < streams; ++stream) sums[stream] += values[stream * length + i];
  }
  return std::accumulate(sums.begin(), sums.end(), 0.0F);
}

}  // namespace

double memory_bandwidth(const RunOptions& run) {
  if constexpr (gpu::built) {
    if (run.device.is_cuda()) return gpu_memory_bandwidth(run.device);
  }
  constexpr double bytes = double{pieces} * piece * sizeof(float);
  io::require_memory(bytes, "measuring the memory's bandwidth", "close other programs");
  Matrix buffer(pieces, piece);
  Team team(allowed_threads(run.threads));
  team.for_each(pieces, [&](int index, int /*member*/) { std::fill_n(&buffer(index, 0), piece, 1.0F); });

  const auto read = [&](int index, int /*member*/) {
    if (sum_of_lines(&buffer(index, 0)) * line != piece)
      throw Error("the memory misread; please report this");
  };
  return bytes / least_seconds(5, [&] { team.for_each(pieces, read); });
}

}  // namespace indwell::measure
