// Where the resident kernel's bricks lie, and how their surfaces reach each other.
#pragma once

#include "core/cuda/exchange.cuh"
#include "stencil/cuda/cells.cuh"

namespace indwell::stepping {

inline constexpr int face_cells = cube_side * cube_side;

using Triple = std::array<int, 3>;

__device__ inline int flattened(const Triple& index, const Triple& extents) {
  return (index[0] * extents[1] + index[1]) * extents[2] + index[2];
}

__device__ inline Triple unflattened(int index, const Triple& extents) {
  return {index / extents[2] / extents[1], index / extents[2] % extents[1], index % extents[2]};
}

/// A thread's brick, and its place among that brick's threads.
struct Brick {
  __device__ Brick(const Bricks& bricks, const Extents& shape)
      : threads(bricks.threads()),
        team(static_cast<int>(threadIdx.x) / threads),
        thread(static_cast<int>(threadIdx.x) % threads),
        index(unflattened(static_cast<int>(blockIdx.x), bricks.count)) {
    // Blocks that touch along axis 0 take their turns in opposite orders, so that the bricks that meet work
    // at the same time.
    trails = bricks.teams == 2 && team != index[0] % 2;
    index[0] = index[0] * bricks.teams + team;
#pragma unroll
    for (int axis = 0; axis < 3; ++axis) {
      const int before = index[axis] * bricks.cubes[axis];
      origin[axis] = before * cube_side;
      cubes[axis] = min(bricks.cubes[axis], ceil_div(static_cast<int>(shape[axis]), cube_side) - before);
    }
  }

  __device__ void sync() const { gpu::sync_threads(1 + team, threads); }

  int threads, team, thread;
  Triple index, origin, cubes;
  /// It takes each step after the other brick of its block.
  bool trails;
};

/// Faces are numbered: before and after along axis 0, then along axis 1 and axis 2.
template <class Value, bool HasSource>
struct Inboxes {
  static constexpr int face_floats = face_cells / slot_cells<Value> * slot_floats;

  __device__ static gpu::Shared of(const Brick& brick, int thread, int face) {
    return slots_of(brick.team * brick.threads + thread, slots_per_cube(sizeof(Value), HasSource)) +
           face * face_floats;
  }
};

/// A face on a brick's surface waits in its own cube's inbox, and a courier swaps it for the one that touches
/// it. Each thread is the courier of at most one face that leaves the block.
template <class Value, bool HasSource>
class Courier {
  using Boxes = Inboxes<Value, HasSource>;
  /// No parcel arrives sooner.
  static constexpr unsigned flight_cycles = 300;
  static constexpr int parcels = face_cells * sizeof(Value) / sizeof(gpu::Parcel),
                       parcel_floats = 4 * slot_floats;

 public:
  /// A thread's mail holds the parcels of even steps, then those of odd ones.
  static constexpr int mail_words = 2 * parcels * gpu::Parcel::vectors * 4;

  __device__ Courier(const Bricks& bricks, const Brick& brick, const Boundaries& boundaries, unsigned* mail)
      : stride_(4 * brick.threads) {
    const auto mail_of = [&](const Triple& index, int thread) {
      return mail + flattened(index, bricks.count) * brick.threads * mail_words + 4 * thread;
    };
    const int inner_face = bricks.teams == 2 ? 1 - brick.team : -1;
#pragma unroll
    for (int face = 0; face < 6; ++face) {
      const int axis = face / 2, direction = face % 2 == 0 ? -1 : 1;
      const int spot = brick.thread - bricks.first_courier(face);
      if (face == inner_face || spot < 0 || spot >= bricks.side(axis)) continue;
      Triple layer = bricks.cubes, next = brick.index;
      layer[axis] = 1;
      Triple cube = unflattened(spot, layer);
      cube[axis] = direction < 0 ? 0 : brick.cubes[axis] - 1;
      next[axis] = (next[axis] + direction + bricks.count[axis]) % bricks.count[axis];
      if (next[axis] != brick.index[axis] + direction && boundaries[axis] != Boundary::periodic) continue;
      inbox_ = Boxes::of(brick, flattened(cube, bricks.cubes), face);
      incoming_ = mail_of(brick.index, brick.thread);
      outgoing_ = mail_of(next, bricks.first_courier(face ^ 1) + spot);
    }
    lanes_ = __ballot_sync(gpu::whole_warp, incoming_ != nullptr);
  }

  /// Swaps the faces that `step` starts from with another block.
  __device__ void swap(int step) const {
    if (incoming_ == nullptr) return;
    const auto place = [&](int parcel) {
      return (step % 2 * parcels + parcel) * gpu::Parcel::vectors * stride_;
    };
#pragma unroll
    for (int i = 0; i < parcels; ++i) read(inbox_, i).post(outgoing_ + place(i), stride_, step / 2 + 1);
    gpu::hold_back(flight_cycles);
#pragma unroll
    for (int i = 0; i < parcels; ++i)
      write(inbox_, i, gpu::Parcel::collect(incoming_ + place(i), stride_, step / 2 + 1, lanes_));
  }

 private:
  __device__ static gpu::Parcel read(gpu::Shared inbox, int index) {
    const auto words = read_slots<float, gpu::Parcel::size>(inbox + index * parcel_floats);
    gpu::Parcel parcel;
    memcpy(&parcel, &words, sizeof(parcel));
    return parcel;
  }

  __device__ static void write(gpu::Shared inbox, int index, const gpu::Parcel& parcel) {
    write_slots<float, gpu::Parcel::size>(inbox + index * parcel_floats,
                                          [&](int i) { return __uint_as_float(parcel.bits[i]); });
  }

  int stride_;
  gpu::Shared inbox_{gpu::dynamic_shared()};
  unsigned *incoming_ = nullptr, *outgoing_ = nullptr;
  /// The warp's couriers.
  unsigned lanes_;
};

}  // namespace indwell::stepping
