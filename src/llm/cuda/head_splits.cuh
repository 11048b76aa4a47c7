// Attention for the newest position. In a long context, each head's pages are dealt out in turn to several
// blocks, the last of which joins their blends. A block writes the pages that it is dealt, and reads no
// others, so the cache needs no ordering between blocks.
#pragma once

#include "llm/cuda/attention.cuh"
#include "llm/cuda/feed.cuh"
#include "llm/cuda/stopwatch.cuh"

namespace indwell::llm::resident {

/// One block's part of one head. The workers take the cached positions, and the courier the newest.
template <class Pages>
class HeadSplit {
 public:
  __device__ HeadSplit(const Decode& job, Place place, int index, Pages* pages, unsigned position)
      : job_(job),
        place_(place),
        head_(index >> job.split_shift),
        split_(index & (job.splits() - 1)),
        pages_(pages),
        position_(position) {}

  template <bool HasRing>
  __device__ void work(Feed<HasRing>& feed, int layer, Stopwatch& stopwatch) const {
    const int lane = place_.lane();
    const Tasks pages = cached_pages(job_, head_ << job_.split_shift | split_, layer, position_);
    const auto parcel_of = feed.take(job_.plan, place_, job_.plan.page_chunking, pages);
    const auto fetch = [&](Part& part, int task) {
      if (task >= pages.count) return;
      const Parcel<HasRing> parcel = parcel_of(task, 0);
      parcel.receive();
      part = reinterpret_cast<const Pages*>(parcel.data)->load(lane);
      parcel.release();
    };
    // The first pages are read while the query is on its way.
    constexpr int ahead = sizeof(Part) > 64 ? 1 : 2;
    int task = place_.warp();
    Part parts[ahead] = {};
#pragma unroll
    for (int i = 0; i < ahead; ++i) fetch(parts[i], task + i * worker_warps);
    const gpu::Shared query_place = (place_.query() + Pages::key_column(lane, 0)).opaque();
    const gpu::Shared sums = sums_of(place_.warp()).opaque();
    const gpu::Shared totals = place_.blend_totals(place_.warp()).opaque();
    stopwatch.begin_waiting();
    Briefed::sync();
    stopwatch.end_waiting();

    Blend<Wide> blend;
#pragma unroll 1
    while (task < pages.count) {
      float4 query[4];
#pragma unroll
      for (int quarter = 0; quarter < 4; ++quarter)
        query[quarter] = (query_place + Pages::key_column(0, quarter)).load4();
#pragma unroll
      for (int i = 0; i < ahead; ++i, task += worker_warps) {
        if (i > 0 && task >= pages.count) break;
        blend.template add<Pages>(query, parts[i], lane,
                                  position_ - (split_ + (task << job_.split_shift)) * Pages::positions);
        fetch(parts[i], task + ahead * worker_warps);
      }
    }
#pragma unroll
    for (int pair = 0; pair < Wide; ++pair) (sums + 64 * pair).store(blend.sums[pair]);
    if (lane == 0) totals.store(float2{blend.top, blend.weight});
    place_.worked().give();
    Joined::sync();
    stopwatch.charge(Operation::attention);
  }

  __device__ void deliver(int round, int handover) const {
    const Shape& shape = job_.model.shape;
    const gpu::Shared sums = sums_of(0).opaque();
    const gpu::Shared totals = place_.blend_totals(place_.lane() % worker_warps).opaque();
    unsigned* results = gpu::opaque(job_.mail.attended + head_ * shape.head_size + column(0));
    // The last head fills the last unit.
    const int columns =
        gpu::opaque(head_ + 1 < shape.heads ? shape.head_size
                                            : 4 * job_.model.stages[output].units - head_ * shape.head_size);
    Blend<Wide> blend = receive_newest(round);

    place_.worked().take(handover);
    blend.template join<worker_warps>(
        totals.load2(), [&](int warp, int pair) { return (sums + 64 * (warp * Wide + pair)).load2(); });
    Joined::arrive();
    if (split_ + 1 < job_.splits()) return post_blend(blend, round);
    if (job_.split_shift > 0) join_splits(blend, round);
    blend.scale(__fdividef(1, blend.weight));
#pragma unroll
    for (int pair = 0; pair < Wide; ++pair) {
      if (column(pair) < columns) gpu::post(results + 64 * pair, blend.sums[pair], round);
    }
  }

 private:
  using Part = Pages::Part;
  static constexpr int Wide = Pages::wide;

  [[nodiscard]] __device__ int column(int pair) const { return Pages::value_column(place_.lane(), pair); }
  [[nodiscard]] __device__ gpu::Shared sums_of(int warp) const {
    return place_.normed() + (warp * 64 * Wide + column(0));
  }

  /// Hands the query to the workers, caches the key and value if they are this block's, and returns their
  /// blend.
  [[nodiscard]] __device__ Blend<Wide> receive_newest(int round) const {
    const Model& model = job_.model;
    const int head_size = model.shape.head_size;
    const unsigned* keys = job_.mail.results[qkv] + model.query_width() + model.kv_head_of(head_) * head_size;
    const unsigned *query = job_.mail.results[qkv] + head_ * head_size, *values = keys + model.kv_width();
    const gpu::Shared query_place = (place_.query() + column(0)).opaque();
    const float scale = query_scale(head_size);
    gpu::Words<2> words[3][Wide];
    gpu::poll([&] {
      unsigned strays = 0;
#pragma unroll
      for (int pair = 0; pair < Wide; ++pair) {
        const int first = min(column(pair), head_size - 2);
        words[0][pair] = gpu::Words<2>(query + first);
        words[1][pair] = gpu::Words<2>(keys + first);
        words[2][pair] = gpu::Words<2>(values + first);
      }
#pragma unroll
      for (int i = 0; i < 3 * Wide; ++i) strays |= words[i % 3][i / 3].strays(round);
      return __all_sync(gpu::whole_warp, (strays & 1) == 0);
    });
    const auto pair_of = [&](int source, int pair, float factor) {
      if (column(pair) >= head_size) factor = 0;
      return float2{words[source][pair][0] * factor, words[source][pair][1] * factor};
    };
#pragma unroll
    for (int pair = 0; pair < Wide; ++pair) (query_place + 64 * pair).store(pair_of(0, pair, scale));
    Briefed::arrive();

    Blend<Wide> blend;
    const unsigned page = position_ / Pages::positions;
    if ((page & (job_.splits() - 1)) != split_) return blend;
    float score = 0;
#pragma unroll
    for (int pair = 0; pair < Wide; ++pair) {
      const typename Pages::Narrow key(pair_of(1, pair, 1)), value(pair_of(2, pair, 1));
      const float2 asked = pair_of(0, pair, scale), known = key.widened();
      score += asked.x * known.x + asked.y * known.y;
      blend.sums[pair] = value.widened();
      pages_[page].key(position_ % Pages::positions, column(pair)) = key;
      pages_[page].value(position_ % Pages::positions, column(pair)) = value;
    }
    blend.top = gpu::sum_lanes(finite_or_nan(score));
    blend.weight = 1;
    return blend;
  }

  __device__ void post_blend(const Blend<Wide>& blend, int round) const {
    HeadMail& mail = job_.mail.blends[head_];
#pragma unroll
    for (int pair = 0; pair < Wide; ++pair)
      gpu::post(mail.sums[split_] + column(pair), blend.sums[pair], round);
    gpu::post(mail.totals[split_], float2{blend.top, blend.weight}, round);
  }

  __device__ void join_splits(Blend<Wide>& blend, int round) const {
    const HeadMail& mail = job_.mail.blends[head_];
    // The place of this block, and of any that is missing, is taken by the first, with no weight.
    const auto stand_in = [this](int split) { return split < split_ ? split : 0; };
    const int mine = place_.lane() % most_splits;
    gpu::Words<2> totals, sums[most_splits][Wide];
    gpu::poll([&] {
      totals = gpu::Words<2>(mail.totals[stand_in(mine)]);
#pragma unroll
      for (int i = 0; i < most_splits * Wide; ++i)
        sums[i / Wide][i % Wide] = gpu::Words<2>(mail.sums[stand_in(i / Wide)] + column(i % Wide));
      unsigned strays = totals.strays(round);
#pragma unroll
      for (int i = 0; i < most_splits * Wide; ++i) strays |= sums[i / Wide][i % Wide].strays(round);
      return __all_sync(gpu::whole_warp, (strays & 1) == 0);
    });
    blend.template join<most_splits>(
        {stand_in(mine) == mine ? totals[0] : -INFINITY, totals[1]},
        [&](int split, int pair) { return float2{sums[split][pair][0], sums[split][pair][1]}; });
  }

  const Decode& job_;
  Place place_;
  int head_, split_;
  Pages* pages_;
  unsigned position_;
};

/// Calls `body` with each `HeadSplit` of this block.
template <class Body>
__device__ __forceinline__ void for_each_split(const Decode& job, Place place, int layer, int position,
                                               Body body) {
#pragma unroll 1
  for (int index = block(); index < job.head_splits(); index += blocks()) {
    with_pages(job.model, job.cache, layer, job.model.kv_head_of(index >> job.split_shift),
               [&]<class Pages>(Pages* pages) {
                 body(HeadSplit<Pages>(job, place.fresh(), index, pages, position));
               });
  }
}

}  // namespace indwell::llm::resident
