// An operand, packed for tensor cores.
//
// Each run of 64 values of a line is divided by a power of two that brings its largest near float16's, and
// split into a float16 high part and a low part, which is the remainder times 2,048. Together they hold 22
// or 23 bits of every value that is within 2^27 of the run's largest. The looser precisions keep one part.
#pragma once

#include <cstddef>

#include "matmul/cuda/work.hpp"

namespace indwell::product {

INDWELL_PORTABLE constexpr int planes_of(Precision precision) {
  return precision == Precision::float32 ? 2 : 1;
}

/// A word about a run. Its exponent bits are those of the run's scale, and the others count its values.
struct Note {
  static constexpr unsigned scale = 0x7f800000;
  static constexpr unsigned large_value = 1;             ///< within 2^12 of the largest
  static constexpr unsigned lossy_value = 1 << 8;        ///< too small to keep all its bits
  static constexpr unsigned has_long_values = 1U << 31;  ///< of more than 8 significant bits
};

struct Packed {
  static constexpr int run = 64, run_bytes = 2 * run;
  static constexpr float low_scale = 2048;

  /// A plane of high parts, then one of low parts. The eight 16-byte pieces of a line's run are permuted by
  /// an exclusive or with the line's number, as `wgmma` wants them in shared memory.
  std::byte* parts = nullptr;
  /// For each 64 lines' runs: what they were divided by, or 0 if they are zeros; and then a `Note` on each.
  float* scales = nullptr;
  int lines = 0;  ///< padded with zeros to whole tiles
  int runs = 0, matrices = 0;
  bool notes_lost_bits = false;

  [[nodiscard]] INDWELL_PORTABLE int size() const { return matrices * runs * lines; }

  INDWELL_PORTABLE static constexpr int scale_at(unsigned index) {
    return static_cast<int>(index + index / 64 * 64);
  }
  INDWELL_PORTABLE static constexpr int note_at(unsigned index) { return scale_at(index) + 64; }

  /// The number of a line's run. The same runs of consecutive lines follow it.
  [[nodiscard]] INDWELL_PORTABLE int index(int matrix, int depth, int line) const {
    return ((matrices == 1 ? 0 : matrix) * runs + depth / run) * lines + line;
  }

  [[nodiscard]] INDWELL_PORTABLE std::byte* part(int plane, int index) const {
    return parts + static_cast<std::size_t>(plane * size() + index) * run_bytes;
  }
};

struct PackedWork {
  static constexpr int tile_rows = 128;
  Work work;
  Packed a, b;
  Doubts doubts;
  int least_terms = 0;  ///< see `Care`
  /// A share of itself that is added to the low part of each value with a full mantissa, to make up for what
  /// tensor cores cut off their sums. Short values, such as integers, stay exact.
  float lift = 0;
};

}  // namespace indwell::product
