// A block's part of one stage's product. A warp's task is one or two rows, which its lanes share out by
// units.
#pragma once

#include "llm/cuda/feed.cuh"
#include "llm/cuda/rows.cuh"

namespace indwell::llm::resident {

/// This lane's part of the products of `Count` neighbouring rows with a vector that is padded with zeros to
/// whole strides. `first` and `vector` are at this lane's first unit.
template <WeightType Type, int Count>
__device__ __forceinline__ void multiply_rows(const Rows& rows, const std::byte* first, gpu::Shared vector,
                                              int lane, float (&parts)[Count]) {
  constexpr int turns = stride_units(Count) / 32;
  Unit<Type> weights[turns][Count] = {};
  float4 sums[Count] = {};
  constexpr int turn_bytes = 32 * 4 * value_bytes(Type);
  const std::byte* second = first + rows.row_bytes;
  int left = rows.units - lane;
#pragma unroll 1
  do {
    // No branch: past a row's end, the weights stay as they were.
#pragma unroll
    for (int turn = 0; turn < turns; ++turn) {
#pragma unroll
      for (int row = 0; row < Count; ++row) {
        if (left > 32 * turn)
          weights[turn][row] = Unit<Type>::load(rows, (row == 0 ? first : second) + turn * turn_bytes,
                                                rows.units - left + 32 * turn);
      }
    }
#pragma unroll
    for (int turn = 0; turn < turns; ++turn) {
      const float4 inputs = (vector + 128 * turn).load4();
#pragma unroll
      for (int row = 0; row < Count; ++row) add_products(sums[row], weights[turn][row].widened(), inputs);
    }
    vector += 4 * stride_units(Count);
    first += turns * turn_bytes;
    second += turns * turn_bytes;
    left -= stride_units(Count);
  } while (left + lane > 0);
#pragma unroll
  for (int row = 0; row < Count; ++row) parts[row] = total(sums[row]);
}

/// Calls `receive`, which fills `vector` and synchronises the workers. For each of this warp's tasks it calls
/// `prepare(task, block's first)`, which returns what to call with the lane's parts of the sums. The first
/// task is prepared before `receive`, as the grid waits for every instruction after it.
template <Stage Which, bool HasRing, class Receive, class Prepare>
__device__ __forceinline__ void multiply(const Decode& job, Place place, Feed<HasRing>& feed, int layer,
                                         gpu::Shared vector, Receive receive, Prepare prepare) {
  const Rows& rows = job.model.stages[Which];
  const Share share = place.board().shares[Which];
  const gpu::Shared inputs = (vector + 4 * place.lane()).opaque();
  const auto parcel_of =
      feed.take(job.plan, place, job.plan.chunkings[Which], rows_of(job, Which, layer, share));
  with_type(rows.type, [&](auto type) {
    const int lane_bytes = place.lane() * 4 * value_bytes(decltype(type)::value);
    int task = place.warp();
    Parcel<HasRing> parcel = parcel_of(task, lane_bytes);
    auto finish = prepare(min(task, share.count - 1), share.first);
    receive();
    if (task >= share.count) return;
#pragma unroll 1
    while (true) {
      parcel.receive();
      float parts[task_rows(Which)];
      multiply_rows<decltype(type)::value>(rows, parcel.data, inputs, place.lane(), parts);
      finish(parts);
      parcel.release();
      task += worker_warps;
      if (task >= share.count) break;
      parcel = parcel_of(task, lane_bytes);
      finish = prepare(task, share.first);
    }
  });
}

}  // namespace indwell::llm::resident
