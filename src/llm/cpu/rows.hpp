// A matrix times a vector, at the pace of memory. For kernels.simd.cpp only.
#pragma once

#include "llm/cpu/values.hpp"

namespace indwell::llm::cpu::inline INDWELL_SIMD_LEVEL {

/// Rows that are read at once, each from its own part of the range.
constexpr int streams = 4;
/// Values of each row in one step.
constexpr int block = 32;

/// The hardware's own prefetcher stops at each page. Asking further ahead than this slowed Zen 3 by a tenth.
INDWELL_PORTABLE void prefetch(const void* reading, int ahead = 64 * lanes) {
  __builtin_prefetch(reinterpret_cast<const void*>(reinterpret_cast<std::uintptr_t>(reading) + ahead), 0, 2);
}

/// Calls `add_up(starts, sums)` with where some rows start in the flattened matrix.
template <class AddUp>
INDWELL_PORTABLE void for_rows(const Tensor& matrix, int first, int count, float* results, AddUp add_up) {
  const int length = ceil_div(count, streams);
  for (int step = 0; step < length; ++step) {
    int rows[streams];
    std::int64_t starts[streams];
    Vec sums[streams];
    INDWELL_UNROLL for (int i = 0; i < streams; ++i) {
      rows[i] = least_of(i * length + step, count - 1);
      starts[i] = std::int64_t{first + rows[i]} * matrix.cols;
      sums[i] = Vec(0);
    }
    add_up(starts, sums);
    INDWELL_UNROLL for (int i = 0; i < streams; ++i) results[rows[i]] = sum_of_lanes(sums[i]);
  }
}

template <class T>
void multiply_floats(const Tensor& matrix, int first, int count, const float* operand, float* results) {
  const auto* values = reinterpret_cast<const T*>(matrix.values);
  const int cols = matrix.cols;
  for_rows(matrix, first, count, results, [&](const auto& starts, auto& sums) {
    Vec others[streams];  // Two sums a row hide the latency of an addition.
    INDWELL_UNROLL for (int i = 0; i < streams; ++i) others[i] = Vec(0);
    int col = 0;
    for (; col + block <= cols; col += block) {
      INDWELL_UNROLL for (int at = 0; at < block; at += lanes) {
        const Vec factors = load(operand + col + at);
        INDWELL_UNROLL for (int i = 0; i < streams; ++i) {
          const T* weights = values + starts[i] + col + at;
          if (at * sizeof(T) % cache_line == 0) prefetch(weights);
          Vec& sum = at / lanes % 2 == 0 ? sums[i] : others[i];
          sum = multiply_add(load(weights), factors, sum);
        }
      }
    }
    INDWELL_UNROLL for (int i = 0; i < streams; ++i) sums[i] = sums[i] + others[i];
    for (; col < cols; col += lanes) {
      const Vec factors = load(operand + col, cols - col);
      INDWELL_UNROLL for (int i = 0; i < streams; ++i) {
        sums[i] = multiply_add(load(values + starts[i] + col, cols - col), factors, sums[i]);
      }
    }
  });
}

/// For groups of a power of two, and rows, that are whole blocks.
inline void multiply_blocks(const Tensor& matrix, int first, int count, const Operand& operand,
                            float* results) {
  constexpr hn::Repartition<std::int16_t, decltype(tag)> pairs;
  constexpr hn::Rebind<std::int8_t, decltype(pairs)> bytes;
  const auto* values = reinterpret_cast<const std::int8_t*>(matrix.values);
  const int cols = matrix.cols, shift = __builtin_ctz(matrix.group);
  for_rows(matrix, first, count, results, [&](const auto& starts, auto& sums) {
    for (int col = 0; col < cols; col += block) {
      INDWELL_UNROLL for (int i = 0; i < streams; ++i) {
        const std::int64_t start = starts[i] + col;
        prefetch(values + start);
        auto sum = hn::Zero(integer_tag);
        INDWELL_UNROLL for (int at = 0; at < block; at += 2 * lanes) {
          const auto weights = hn::PromoteTo(pairs, hn::LoadU(bytes, values + start + at));
          const auto factors = hn::LoadU(pairs, operand.integers + col + at);
          sum = hn::Add(sum, hn::WidenMulPairwiseAdd(integer_tag, weights, factors));
        }
        sums[i] = multiply_add(Vec(hn::ConvertTo(tag, sum)), Vec(scale_of(matrix, start >> shift)), sums[i]);
      }
    }
    INDWELL_UNROLL for (int i = 0; i < streams; ++i) sums[i] = sums[i] * Vec(operand.unit);
  });
}

/// For any int8 matrix.
inline void multiply_groups(const Tensor& matrix, int first, int count, const float* operand,
                            float* results) {
  const auto* values = reinterpret_cast<const std::int8_t*>(matrix.values);
  const std::int64_t size = matrix.size();
  std::int64_t start = std::int64_t{first} * matrix.cols, group = start / matrix.group;
  for (int row = 0; row < count; ++row, start += matrix.cols) {
    Vec sum(0);
    for (std::int64_t at = start; at < start + matrix.cols;) {
      const std::int64_t group_end = (group + 1) * matrix.group,
                         end = least_of(group_end, start + matrix.cols);
      Vec part(0);
      for (; at < end; at += lanes) {
        part = multiply_add(load(values + at, size - at), load(operand + (at - start), end - at), part);
      }
      sum = multiply_add(part, Vec(scale_of(matrix, group)), sum);
      at = end;
      if (end == group_end) ++group;
    }
    results[row] = sum_of_lanes(sum);
  }
}

inline void multiply(const Tensor& matrix, int first, int count, const Operand& operand, float* results) {
  if (matrix.type != WeightType::int8) {
    return with_float_type(
        matrix.type, [&]<class T>(T*) { multiply_floats<T>(matrix, first, count, operand.floats, results); });
  }
  if (matrix.cols % block == 0 && matrix.group >= block && (matrix.group & (matrix.group - 1)) == 0) {
    return multiply_blocks(matrix, first, count, operand, results);
  }
  multiply_groups(matrix, first, count, operand.floats, results);
}

}  // namespace indwell::llm::cpu::inline INDWELL_SIMD_LEVEL
