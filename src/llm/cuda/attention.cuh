// One query's attention over a page of the cache at a time, by one warp.
#pragma once

#include <cfloat>
#include <numbers>

#include "core/cuda/exchange.cuh"
#include "llm/cuda/rows.cuh"

namespace indwell::llm::resident {

/// A few positions of one head, laid out as a warp holds them. A crew of neighbouring lanes has each key, and
/// every lane has `Wide` pairs of each value, so that only the scores need sums across lanes. What has not
/// been written is zero.
template <WeightType Type, int Wide>
struct Page {
  using Narrow = Pair<Type>;
  static constexpr int wide = Wide, positions = page_values / (128 * Wide), crew = 4 * Wide;

  /// What a lane has of it.
  struct Part {
    Narrow key[8], values[positions][Wide];
  };

  /// The first of a lane's four columns in each quarter of a key or query.
  __device__ static int key_column(int lane, int quarter) {
    return 4 * ((lane & (crew - 1)) + crew * quarter);
  }
  /// The first of a lane's two columns in each of its pairs of a value.
  __device__ static int value_column(int lane, int pair) { return 2 * lane + 64 * pair; }

  [[nodiscard]] __device__ Part load(int lane) const {
    uint4 loaded[loads];
#pragma unroll
    for (int i = 0; i < loads; ++i) loaded[i] = words[i][lane];
    Part part;
    memcpy(&part, loaded, sizeof(part));
    return part;
  }

  /// These take the position within the page, and an even column.
  __device__ Narrow& key(unsigned position, unsigned column) {
    return at(position * crew + column / 4 % crew, column / 4 / crew * 2 + column / 2 % 2);
  }
  __device__ Narrow& value(unsigned position, unsigned column) {
    return at(column / 2 % 32, 8 + position * Wide + column / 64);
  }

 private:
  static constexpr unsigned pairs_a_load = sizeof(uint4) / sizeof(Narrow);
  static constexpr int loads = sizeof(Part) / sizeof(uint4);

  __device__ Narrow& at(unsigned lane, unsigned pair) {
    return reinterpret_cast<Narrow*>(&words[pair / pairs_a_load][lane])[pair % pairs_a_load];
  }

  uint4 words[loads][32];
};

/// Calls `body` with the first page of one head's cache.
template <class Body>
__device__ __forceinline__ void with_pages(const Model& model, const Cache& cache, int layer, int kv_head,
                                           Body body) {
  std::byte* pages = cache.pages_of(model, layer, kv_head);
  const auto with_width = [&](auto type) {
    static_assert(most_head_size == 256);
    if (model.padded_head == 64) return body(reinterpret_cast<Page<decltype(type)::value, 1>*>(pages));
    if (model.padded_head == 128) return body(reinterpret_cast<Page<decltype(type)::value, 2>*>(pages));
    body(reinterpret_cast<Page<decltype(type)::value, 4>*>(pages));
  };
  if (model.cache_type == WeightType::float32) return with_width(Constant<WeightType::float32>{});
  with_width(Constant<WeightType::float16>{});
}

/// What to multiply a query by, so that its scores are exponents of 2.
__device__ __forceinline__ float query_scale(int head_size) {
  return std::numbers::log2e_v<float> * rsqrtf(static_cast<float>(head_size));
}

/// The score of a key that has overflowed the cache must spoil the result, even where it is minus infinity.
__device__ __forceinline__ float finite_or_nan(float score) { return fmaf(score, 0, score); }

/// A sum of values, each weighted by 2 to the power of its score less `top`. The whole warp holds one.
template <int Wide>
struct Blend {
  static constexpr float no_score = -FLT_MAX / 4;

  /// Adds a page's first `present` positions.
  template <class Pages>
  __device__ void add(const float4 (&query)[4], const Pages::Part& part, int lane, int present) {
    float4 products{};
#pragma unroll
    for (int quarter = 0; quarter < 4; ++quarter) {
      const float2 low = part.key[2 * quarter].widened(), high = part.key[2 * quarter + 1].widened();
      add_products(products, query[quarter], {low.x, low.y, high.x, high.y});
    }
    const float sum = gpu::sum_lanes(finite_or_nan(total(products)), Pages::crew),
                score = lane < present * Pages::crew ? sum : -INFINITY;
    const float higher = fmaxf(top, gpu::max_lanes(score)), mine = exp2f(score - higher);
    scale(exp2f(top - higher));
    top = higher;
#pragma unroll
    for (int position = 0; position < Pages::positions; ++position) {
      const float share = __shfl_sync(gpu::whole_warp, mine, position * Pages::crew);
      weight += share;
#pragma unroll
      for (int pair = 0; pair < Wide; ++pair) add_pair(pair, share, part.values[position][pair].widened());
    }
  }

  /// Adds `Count` other blends. Lane i has the top and the weight of blend i modulo `Count`, and `sums_of(i,
  /// pair)` gives this lane's sums of it. The new top survives posting.
  template <int Count, class Sums>
  __device__ void join(float2 totals, Sums sums_of) {
    const float higher = gpu::as_posted(fmaxf(top, gpu::max_lanes(totals.x))),
                fade = exp2f(totals.x - higher);
    scale(exp2f(top - higher));
    top = higher;
    weight += gpu::sum_lanes(fade * totals.y, Count);
#pragma unroll
    for (int other = 0; other < Count; ++other) {
      const float share = __shfl_sync(gpu::whole_warp, fade, other);
#pragma unroll
      for (int pair = 0; pair < Wide; ++pair) add_pair(pair, share, sums_of(other, pair));
    }
  }

  __device__ void scale(float factor) {
    weight *= factor;
#pragma unroll
    for (float2& pair : sums) pair = {pair.x * factor, pair.y * factor};
  }

  __device__ void add_pair(int pair, float share, float2 values) {
    sums[pair] = {sums[pair].x + share * values.x, sums[pair].y + share * values.y};
  }

  float top = no_score, weight = 0;
  float2 sums[Wide] = {};
};

}  // namespace indwell::llm::resident
