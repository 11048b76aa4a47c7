#include "indwell/matrix.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <atomic>
#include <bit>
#include <cstdlib>
#include <span>

#include "core/gpu.hpp"
#include "core/host_memory.hpp"
#include "core/placement.hpp"
#include "core/portable.hpp"
#include "core/threads.hpp"
#include "indwell/error.hpp"

namespace indwell {
namespace {

constexpr std::int64_t most_values = std::int64_t{1} << 60;

bool finite_values(std::span<const float> values) {
  // Adding one to a full exponent carries into the sign bit. With no early exit, the loop vectorises.
  std::uint32_t carries = 0;
  for (const float value : values) carries |= (std::bit_cast<std::uint32_t>(value) & 0x7f800000) + 0x00800000;
  return carries >> 31 == 0;
}

}  // namespace

Matrix::Matrix(std::int64_t rows, std::int64_t cols, Device device) : rows_(rows), cols_(cols) {
  if (rows < 0 || cols < 0 || (cols > 0 && rows > most_values / cols)) {
    throw InputError(fmt::format("a matrix cannot have {} rows and {} columns", rows, cols));
  }
  const auto count = static_cast<std::size_t>(std::max<std::int64_t>(size(), 1));
  if (device.is_cuda()) {
    device_ = choose_device(device, {}, {});
    if constexpr (gpu::built) data_ = {gpu::allocate(count, device), gpu::release};
    return;
  }
  data_ = {static_cast<float*>(allocate_on_host(count * sizeof(float))), std::free};
  if (!data_) throw Error(fmt::format("out of memory for {} x {} values; use less data", rows, cols));
}

Matrix Matrix::copy_of(MatrixView source, Device device, [[maybe_unused]] void* stream) {
  Matrix copy(source.rows, source.cols, device);
  if (source.device.is_cuda() || device.is_cuda()) {
    choose_device(device.is_cuda() ? device : source.device, {}, {});
    if constexpr (gpu::built) gpu::copy(source, copy, stream);
  } else {
    std::copy_n(source.data, source.size(), copy.data());
  }
  return copy;
}

bool all_finite(MatrixView matrix, const RunOptions& run) {
  if constexpr (gpu::built) {
    if (matrix.device.is_cuda()) return gpu::all_finite(matrix, run.stream);
  }
  constexpr std::int64_t piece = 1 << 20;
  const std::span values(matrix.data, static_cast<std::size_t>(matrix.size()));
  const auto pieces = static_cast<int>(ceil_div(matrix.size(), piece));
  if (pieces <= 1) return finite_values(values);
  std::atomic<bool> finite = true;
  Team(std::min(pieces, allowed_threads(run.threads))).for_each(pieces, [&](int index, int /*member*/) {
    const std::int64_t first = index * piece;
    if (!finite_values(values.subspan(first, std::min(piece, matrix.size() - first)))) finite = false;
  });
  return finite;
}

}  // namespace indwell
