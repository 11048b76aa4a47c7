// A block's part of one stage's product. A warp's task is one or two rows, which its lanes share out by
// units.
#pragma once

#include "llm/cuda/block.cuh"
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
  const std::byte* places[] = {first, first + rows.row_bytes};
  int left = rows.units - lane;
#pragma unroll 1
  do {
    // No branch: past a row's end, the weights stay as they were.
#pragma unroll
    for (int turn = 0; turn < turns; ++turn) {
#pragma unroll
      for (int row = 0; row < Count; ++row) {
        if (left > 32 * turn)
          weights[turn][row] =
              Unit<Type>::load(rows, places[row] + turn * turn_bytes, rows.units - left + 32 * turn);
      }
    }
#pragma unroll
    for (int turn = 0; turn < turns; ++turn) {
      const float4 inputs = (vector + 128 * turn).load4();
#pragma unroll
      for (int row = 0; row < Count; ++row) add_products(sums[row], weights[turn][row].widened(), inputs);
    }
    vector += 4 * stride_units(Count);
#pragma unroll
    for (const std::byte*& place : places) place += turns * turn_bytes;
    left -= stride_units(Count);
  } while (left + lane > 0);
#pragma unroll
  for (int row = 0; row < Count; ++row) parts[row] = total(sums[row]);
}

/// Where a block's workers find their weights: in the ring, or else in global memory.
template <bool HasRing>
class Products {
 public:
  /// Calls `receive`, which fills `vector` and synchronises the workers. For each of this warp's tasks it
  /// calls `prepare(task)`, which returns what to call with the lane's parts of the sums. The first is
  /// prepared before `receive`, as the grid waits for every instruction after it.
  template <Stage Which, class Receive, class Prepare>
  __device__ void run(const Decode& job, Place place, int layer, const float* vector, Receive receive,
                      Prepare prepare) {
    constexpr int Count = task_rows(Which);
    const Rows& rows = job.model.stages[Which];
    const Chunking& chunking = job.plan.chunkings[Which];
    const Share share = place.board().shares[Which];
    const gpu::Shared inputs = gpu::Shared(vector + 4 * place.lane()).opaque();
    const unsigned first_chunk = chunks_;
    chunks_ += chunking.chunk_of(share.count - 1) + 1;

    with_type(rows.type, [&](auto type) {
      const int lane_bytes = place.lane() * 4 * value_bytes(decltype(type)::value);
      gpu::Ring::Ticket ticket{inputs};
      const auto locate = [&](int task) {
        if constexpr (!HasRing) return rows.row(layer, Count * (share.first + task)) + lane_bytes;
        const int index = chunking.chunk_of(task);
        ticket = place.board().ring.ticket(first_chunk + index);
        const unsigned within = (task - index * chunking.tasks) * Count * rows.row_bytes + lane_bytes;
        return static_cast<const std::byte*>(__cvta_shared_to_generic(
            gpu::opaque(place.address + 4 * job.plan.slot_of(first_chunk + index) + within)));
      };
      int task = place.warp();
      const std::byte* weights = locate(task);
      auto finish = prepare(min(task, share.count - 1), share.first);
      receive();
      if (task >= share.count) return;
#pragma unroll 1
      while (true) {
        if (HasRing) ticket.receive();
        float parts[Count];
        multiply_rows<decltype(type)::value>(rows, weights, inputs, place.lane(), parts);
        finish(parts);
        if (HasRing) ticket.release();
        if ((task += worker_warps) >= share.count) break;
        weights = locate(task);
        finish = prepare(task, share.first);
      }
    });
  }

 private:
  unsigned chunks_ = 0;  ///< in earlier stages
};

}  // namespace indwell::llm::resident
