// One head's attention over a span of the cache, and the merging of spans. For kernels.simd.cpp only.
#pragma once

#include "llm/cpu/rows.hpp"

namespace indwell::llm::cpu::inline INDWELL_SIMD_LEVEL {

/// Writes whole vectors of scores, with minus infinity past the last position, and returns the top one.
template <class T>
float score(const float* query, const Span& span, float* scores) {
  const int size = span.head_size;
  const Vec scale(1 / indwell::sqrt(static_cast<float>(size)));
  Vec top(-INFINITY);
  for (int first = 0; first < span.positions; first += lanes) {
    const T* keys = reinterpret_cast<const T*>(span.keys) + std::int64_t{first} * size;
    Vec sums[lanes];
    INDWELL_UNROLL for (int i = 0; i < lanes; ++i) sums[i] = Vec(0);
    const auto add = [&](int at, auto trimmed) __attribute__((always_inline)) {
      const Vec factors = trimmed(load(query + at));
      INDWELL_UNROLL for (int i = 0; i < lanes; ++i) {
        // The keys that come next, in the order of their addresses.
        if (i * lanes * sizeof(T) % cache_line == 0) prefetch(keys + (size + at + i) * lanes);
        sums[i] = multiply_add(trimmed(load(keys + i * size + at)), factors, sums[i]);
      }
    };
    int at = 0;
    for (; at + lanes <= size; at += lanes) add(at, [](Vec values) { return values; });
    if (at < size) add(at, [&](Vec values) { return select(hn::FirstN(tag, size - at), values, Vec(0)); });
    const Vec values = select(hn::FirstN(tag, least_of(lanes, span.positions - first)),
                              simd::sums_of_lanes(sums) * scale, Vec(-INFINITY));
    values.store(scores + first);
    top = max(top, values);
  }
  return hn::ReduceMax(tag, top.raw);
}

/// Turns scores into weights, and returns their sum.
inline float exponentiate(float* scores, int count, float top) {
  Vec sum(0);
  for (int first = 0; first < count; first += lanes) {
    const Vec weights = exp(load(scores + first) - Vec(top));
    weights.store(scores + first);
    sum = sum + weights;
  }
  return sum_of_lanes(sum);
}

constexpr int most_value_vectors = 8;

/// Adds up the weighted values, at most `Vectors` of each from `first` on.
template <class T, int Vectors = most_value_vectors>
void add_values(const Span& span, const float* weights, int first, float* results) {
  const int size = span.head_size;
  if constexpr (Vectors > 1) {
    if (first + (Vectors - 1) * lanes >= size)
      return add_values<T, Vectors - 1>(span, weights, first, results);
  }
  const T* values = reinterpret_cast<const T*>(span.values) + first;
  Vec sums[Vectors];
  INDWELL_UNROLL for (int i = 0; i < Vectors; ++i) sums[i] = Vec(0);
  for (int position = 0; position < span.positions; ++position, values += size) {
    const Vec weight(weights[position]);
    INDWELL_UNROLL for (int i = 0; i < Vectors; ++i) {
      if (i * lanes * sizeof(T) % cache_line == 0) prefetch(values + i * lanes, 2048);
      sums[i] = multiply_add(load(values + i * lanes), weight, sums[i]);
    }
  }
  INDWELL_UNROLL for (int i = 0; i < Vectors; ++i) sums[i].store(results + first + i * lanes);
}

template <class T>
void attend_to(const float* query, const Span& span, float* scores, float* partial) {
  const float top = score<T>(query, span, scores);
  const float total = exponentiate(scores, span.positions, top);
  for (int first = 0; first < span.head_size; first += most_value_vectors * lanes) {
    add_values<T>(span, scores, first, partial);
  }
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
