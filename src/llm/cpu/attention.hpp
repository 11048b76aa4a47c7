// One head's attention over a span of the cache, and the merging of spans. For kernels.simd.cpp only.
#pragma once

#include <numbers>

#include "llm/cpu/power.hpp"
#include "llm/cpu/rows.hpp"

namespace indwell::llm::cpu::inline INDWELL_SIMD_LEVEL {

/// The order in which a span is read. One stream from memory is half as fast as several long ones, so a
/// head's positions are cut into a run for each stream, and a step takes `stride` from each. A span is some
/// consecutive steps, so a thread that goes on to the next span continues the same streams.
struct Walk {
  static constexpr int stride = lanes / streams;
  int length;      ///< of a run
  int begin, end;  ///< within each run
};

inline Walk walk_of(const Span& span) {
  const int steps = ceil_div(span.positions, lanes);
  const int length = steps * Walk::stride;
  if (span.count == 1) return {length, 0, length};  // A tiny model would notice the divisions.
  const auto start = [&](int index) { return steps * index / span.count * Walk::stride; };
  return {length, start(span.index), start(span.index + 1)};
}

/// Writes a vector of scores for each step, with minus infinity past the last position. Returns the top one.
template <class T>
float score(const float* query, const Span& span, const Walk& walk, float* scores) {
  constexpr int stride = Walk::stride;
  const int size = span.head_size;
  const std::int64_t apart = std::int64_t{walk.length} * size;
  const Vec scale(1 / indwell::sqrt(static_cast<float>(size)));
  const auto lane = hn::Iota(integer_tag, 0);
  const auto runs = hn::ShiftRight<__builtin_ctz(stride)>(lane);
  const auto offsets = hn::Add(lane, hn::Mul(runs, hn::Set(integer_tag, walk.length - stride)));
  Vec top(-INFINITY);
  for (int first = walk.begin; first < walk.end; first += stride, scores += lanes) {
    const T* keys = reinterpret_cast<const T*>(span.keys) + std::int64_t{first} * size;
    Vec sums[lanes];
    INDWELL_UNROLL for (int i = 0; i < lanes; ++i) sums[i] = Vec(0);
    const auto add = [&](int at, auto trimmed) __attribute__((always_inline)) {
      const Vec factors = trimmed(load(query + at));
      INDWELL_UNROLL for (int i = 0; i < lanes; ++i) {
        const T* run = keys + i / stride * apart;
        // The keys that come next, in the order of their addresses.
        if (i % stride * lanes * sizeof(T) % cache_line == 0)
          prefetch(run + at * stride + i % stride * lanes);
        sums[i] = multiply_add(trimmed(load(run + i % stride * size + at)), factors, sums[i]);
      }
    };
    int at = 0;
    for (; at + lanes <= size; at += lanes) add(at, [](Vec values) { return values; });
    if (at < size) add(at, [&](Vec values) { return select(hn::FirstN(tag, size - at), values, Vec(0)); });
    const auto seen = hn::RebindMask(tag, hn::Lt(offsets, hn::Set(integer_tag, span.positions - first)));
    const Vec products = simd::sums_of_lanes(sums);
    // A key that overflowed the cache gives NaN, as minus infinity would hide it.
    const Vec values = select(seen, multiply_add(products, scale, products * Vec(0)), Vec(-INFINITY));
    values.store(scores);
    top = max(top, values);
  }
  return hn::ReduceMax(tag, top.raw);
}

/// Turns scores into weights, and returns their sum.
inline float exponentiate(float* scores, int count, float top) {
  Vec sum(0);
  for (int first = 0; first < count; first += lanes) {
    const Vec exponent = (load(scores + first) - Vec(top)) * Vec(std::numbers::log2e_v<float>);
    // The product with 0 keeps NaN.
    const Vec weights =
        select(exponent < Vec(-100), Vec(0), multiply_add(exponent, Vec(0), power_of_two(exponent)));
    weights.store(scores + first);
    sum = sum + weights;
  }
  return sum_of_lanes(sum);
}

/// Adds up the weighted values, at most `Vectors` of each from `first` on. Returns where it ended.
template <class T, int Vectors = 8>
int add_values(const Span& span, const Walk& walk, const float* weights, int first, float* results) {
  const int size = span.head_size;
  if constexpr (Vectors > 1) {
    constexpr int fewer = Vectors > 4 ? Vectors - 2 : Vectors - 1;  // Each size adds to the compile time.
    if (first + (Vectors - 1) * lanes >= size)
      return add_values<T, fewer>(span, walk, weights, first, results);
  }
  const T* values = reinterpret_cast<const T*>(span.values) + first;
  Vec sums[Vectors];
  INDWELL_UNROLL for (int i = 0; i < Vectors; ++i) sums[i] = Vec(0);
  for (int at = walk.begin; at < walk.end; ++at) {
    const float* next = weights + (at - walk.begin) / Walk::stride * lanes + at % Walk::stride;
    INDWELL_UNROLL for (int run = 0; run < streams; ++run) {
      const int position = run * walk.length + at;
      if (position >= span.positions) break;
      const T* row = values + std::int64_t{position} * size;
      const Vec weight(next[run * Walk::stride]);
      INDWELL_UNROLL for (int i = 0; i < Vectors; ++i) {
        if (i * lanes * sizeof(T) % cache_line == 0) prefetch(row + i * lanes);
        sums[i] = multiply_add(load(row + i * lanes), weight, sums[i]);
      }
    }
  }
  INDWELL_UNROLL for (int i = 0; i < Vectors; ++i) sums[i].store(results + first + i * lanes);
  return first + Vectors * lanes;
}

template <class T>
void attend_to(const float* query, const Span& span, float* scores, float* partial) {
  const Walk walk = walk_of(span);
  const float top = score<T>(query, span, walk, scores);
  const float total = exponentiate(scores, (walk.end - walk.begin) * streams, top);
  for (int first = 0; first < span.head_size;) first = add_values<T>(span, walk, scores, first, partial);
  partial[span.head_size] = top;
  partial[span.head_size + 1] = total;
}

inline void attend(const float* query, const Span& span, float* scores, float* partial) {
  (span.type == WeightType::float32 ? attend_to<float> : attend_to<hwy::float16_t>)(query, span, scores,
                                                                                    partial);
}

inline void merge(const float* partials, int spans, int head_size, float* results) {
  const int step = partial_size(head_size);
  float top = partials[head_size], total = 0, shares[most_spans];
  for (int span = 1; span < spans; ++span) {
    if (partials[span * step + head_size] > top) top = partials[span * step + head_size];
  }
  for (int span = 0; span < spans; ++span) {
    const float* partial = partials + span * step;
    shares[span] = partial[head_size] == top ? 1 : indwell::exp(partial[head_size] - top);
    total += shares[span] * partial[head_size + 1];
  }
  for (int at = 0; at < head_size; at += lanes) {
    Vec sum(0);
    for (int span = 0; span < spans; ++span) {
      sum = multiply_add(load(partials + span * step + at), Vec(shares[span]), sum);
    }
    store(sum * Vec(1 / total), results + at, head_size - at);
  }
}

}  // namespace indwell::llm::cpu::inline INDWELL_SIMD_LEVEL
