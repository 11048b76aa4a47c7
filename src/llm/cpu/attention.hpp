// One head's attention over a span of the cache, and the merging of spans. For kernels.simd.cpp only.
#pragma once

#include "llm/cpu/rows.hpp"

namespace indwell::llm::cpu::inline INDWELL_SIMD_LEVEL {

/// Writes whole vectors of scores, in which the last position stands in for those past it. Returns the top
/// one.
template <class T>
float score(const float* query, const Span& span, float* scores) {
  const auto* keys = reinterpret_cast<const T*>(span.keys);
  const int size = span.head_size, whole = size / lanes * lanes;
  const Vec scale(1 / indwell::sqrt(static_cast<float>(size)));
  Vec top(-INFINITY);
  for (int first = 0; first < span.positions; first += lanes) {
    Vec sums[lanes];
    for (int i = 0; i < lanes; ++i) {
      const std::int64_t start = std::int64_t{least_of(first + i, span.positions - 1)} * size;
      Vec sum(0);
      for (int at = 0; at < whole; at += lanes) {
        prefetch(keys + start + at);
        sum = multiply_add(load(keys + start + at), load(query + at), sum);
      }
      if (whole < size) {
        sum = multiply_add(load(keys + start + whole, size - whole), load(query + whole, size - whole), sum);
      }
      sums[i] = sum;
    }
    const Vec values = simd::sums_of_lanes(sums) * scale;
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
    sum = sum + select(hn::FirstN(tag, least_of(lanes, count - first)), weights, Vec(0));
  }
  return sum_of_lanes(sum);
}

/// Adds up the weighted values, `Vectors` of each from `first` on, while the head has as many left, and then
/// fewer. Only a single vector may be short.
template <class T, int Vectors>
void add_values(const Span& span, const float* weights, int first, float* results) {
  const int size = span.head_size;
  for (; Vectors == 1 ? first < size : first + Vectors * lanes <= size; first += Vectors * lanes) {
    const T* values = reinterpret_cast<const T*>(span.values) + first;
    Vec sums[Vectors];
    INDWELL_UNROLL for (int i = 0; i < Vectors; ++i) sums[i] = Vec(0);
    for (std::int64_t position = 0; position < span.positions; ++position) {
      const Vec weight(weights[position]);
      INDWELL_UNROLL for (int i = 0; i < Vectors; ++i) {
        const T* source = values + position * size + i * lanes;
        if (i * lanes * sizeof(T) % cache_line == 0) prefetch(source);
        sums[i] = multiply_add(load(source, Vectors == 1 ? size - first : lanes), weight, sums[i]);
      }
    }
    INDWELL_UNROLL for (int i = 0; i < Vectors; ++i) sums[i].store(results + first + i * lanes);
  }
  if constexpr (Vectors > 1) add_values<T, Vectors / 2>(span, weights, first, results);
}

inline void attend(const float* query, const Span& span, float* scores, float* partial) {
  with_float_type(span.type, [&]<class T>(T*) {
    const float top = score<T>(query, span, scores);
    const float total = exponentiate(scores, span.positions, top);
    add_values<T, 8>(span, scores, 0, partial);
    partial[span.head_size] = top;
    partial[span.head_size + 1] = total;
  });
}

inline void merge(const float* partials, int spans, int head_size, float* results) {
  const int step = partial_size(head_size);
  float top = partials[head_size], total = 0, shares[most_spans];
  for (int span = 1; span < spans; ++span) top = -least_of(-top, -partials[span * step + head_size]);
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
