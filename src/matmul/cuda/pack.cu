// Packs both operands in one pass (see packed.hpp).
//
// A block takes a run of 64 lines. It reads them in the order in which they lie in memory and, after a
// barrier, eight threads convert each line.
#include <cuda_bf16.h>
#include <cuda_fp16.h>

#include "core/cuda/reduce.cuh"
#include "core/cuda/sync.cuh"
#include "matmul/cuda/kernels.hpp"

namespace indwell::product {
namespace {

constexpr int pack_threads = 256, side = Packed::run, piece = 8;
using Square = float[side][side + 1];

__device__ __forceinline__ void fetch(const Lines& lines, int depth, int matrix, int first_line,
                                      int first_depth, Square& square) {
  constexpr int step = pack_threads / side;
  const auto fast = static_cast<int>(threadIdx.x % side), slow = static_cast<int>(threadIdx.x / side);
  const bool by_lines = lines.along_depth;
  const int line = by_lines ? slow : fast, offset = by_lines ? fast : slow;
  const int lines_left = lines.count - first_line - line, depth_left = depth - first_depth - offset;
  const int left = (by_lines ? depth_left : lines_left) <= 0 ? 0 : by_lines ? lines_left : depth_left;
  const std::int64_t stride = step * (by_lines ? lines.line_stride : lines.depth_stride);
  const float* source = lines.at(matrix, first_line + line, first_depth + offset);
  gpu::take_turn();
  float values[side / step];
#pragma unroll
  for (int i = 0; i < side / step; ++i, source += stride) values[i] = i * step < left ? *source : 0;
  float* place = &square[0][0] + line * (side + 1) + offset;
#pragma unroll
  for (int i = 0; i < side / step; ++i) place[i * step * (by_lines ? side + 1 : 1)] = values[i];
}

/// Divides a thread's piece by its run's scale, and returns the run's note.
__device__ __forceinline__ unsigned normalise(float (&values)[piece], bool notes_lost_bits) {
  const auto magnitude = [](float value) { return __float_as_uint(value) & 0x7fffffff; };
  unsigned largest = 0;
#pragma unroll
  for (const float value : values) largest = max(largest, magnitude(value));
  largest = gpu::reduce_lanes(largest, side / piece, [](unsigned a, unsigned b) { return max(a, b); });
  // The largest lands just under 2^15. No scale is under 2^-74, so that the product of two is never zero.
  const unsigned exponent = max(largest >> 23, 127U - 74 + 14) - 14;

  constexpr unsigned long_value = 1 << 16;
  const unsigned lossy_value = notes_lost_bits ? Note::lossy_value : 0;
  unsigned counts = 0, all_bits = 0;
#pragma unroll
  for (float& value : values) {
    // Zero wraps round, and loses nothing.
    counts += magnitude(value) - 1 < (exponent - 13) << 23 ? lossy_value : 0;
    counts += magnitude(value) >= (exponent + 3) << 23 ? Note::large_value : 0;
    all_bits |= magnitude(value);
    value *= __uint_as_float((254 - exponent) << 23);
  }
  counts = gpu::sum_lanes(counts + (all_bits % (1 << 16) != 0 ? long_value : 0), side / piece);
  if (largest == 0) return 0;
  return (counts >= long_value ? Note::has_long_values : 0) | exponent << 23 | counts % long_value;
}

__device__ __forceinline__ float low_part(float value, float high, float lift) {
  const bool full = __float_as_uint(value) % 8 != 0;
  return fmaf(value, full ? lift : 0, value - high) * Packed::low_scale;
}

/// Stores `convert(x, y)` of each pair of `values`.
template <class Convert>
__device__ __forceinline__ void store_piece(std::byte* place, float (&values)[piece], Convert convert) {
  const auto pair = [&](int first) {
    const auto halves = convert(values[first], values[first + 1]);
    return reinterpret_cast<const unsigned&>(halves);
  };
  *reinterpret_cast<uint4*>(place) = {pair(0), pair(2), pair(4), pair(6)};
}

__global__ void __launch_bounds__(pack_threads)
    pack(const __grid_constant__ PackedWork job, Precision precision) {
  __shared__ Square square;
  const unsigned a_blocks = job.a.size() / side;
  const bool left = blockIdx.x < a_blocks;
  const Lines& lines = left ? job.work.a : job.work.b;
  const Packed& packed = left ? job.a : job.b;
  // Consecutive blocks read consecutive memory.
  const unsigned groups = packed.lines / side, runs = packed.runs, block = blockIdx.x - (left ? 0 : a_blocks);
  const auto matrix = static_cast<int>(block / (groups * runs));
  const auto first_line = static_cast<int>((lines.along_depth ? block / runs : block) % groups * side);
  const auto first_depth = static_cast<int>((lines.along_depth ? block : block / groups) % runs * side);
  fetch(lines, job.work.depth, matrix, first_line, first_depth, square);
  __syncthreads();

  // A warp's lines are eight apart and a piece's depths too, which spares bank conflicts. The order of a
  // run's depths does not matter, as it is the same in both operands.
  const int member = gpu::lane() % piece;
#pragma unroll
  for (int first = 0; first < side; first += pack_threads / piece) {
    const int line = first + gpu::lane() / piece * 8 + static_cast<int>(threadIdx.x / 32);
    float values[piece];
#pragma unroll
    for (int i = 0; i < piece; ++i) values[i] = square[line][member + piece * i];
    const int index = packed.index(matrix, first_depth, first_line + line);
    const auto place = [&](int plane) { return packed.part(plane, index) + 16 * (member ^ line % 8); };
    if (precision == Precision::bfloat16) {
      store_piece(place(0), values, [](float x, float y) { return __floats2bfloat162_rn(x, y); });
      continue;
    }
    const unsigned note = normalise(values, packed.notes_lost_bits);
    if (member == 0) packed.scales[Packed::scale_at(index)] = __uint_as_float(note & Note::scale);
    if (member == 1) packed.scales[Packed::note_at(index)] = __uint_as_float(note);
    store_piece(place(0), values, [&](float& x, float& y) {
      const __half2 high = __floats2half2_rn(x, y);
      x = low_part(x, __low2float(high), job.lift);
      y = low_part(y, __high2float(high), job.lift);
      return high;
    });
    if (planes_of(precision) == 2)
      store_piece(place(1), values, [](float x, float y) { return __floats2half2_rn(x, y); });
  }
}

}  // namespace

void launch_packing(const gpu::Scope& scope, const PackedWork& job, Precision precision) {
  scope.launch(pack, {.blocks = (job.a.size() + job.b.size()) / side, .threads = pack_threads, .early = true},
               job, precision);
}

}  // namespace indwell::product
