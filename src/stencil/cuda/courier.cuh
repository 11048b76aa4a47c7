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

/// Faces are numbered: before and after along axis 0, then along axis 1 and axis 2.
template <class Value, bool HasSource>
struct Inboxes {
  static constexpr int face_floats = face_cells / slot_cells<Value> * slot_floats;

  __device__ static gpu::Shared of(int thread, int face) {
    return slots_of(thread, slots_per_cube(sizeof(Value), HasSource)) + face * face_floats;
  }
};

/// Where a block's brick lies.
struct Brick {
  __device__ Brick(const Bricks& bricks, const Extents& shape)
      : index(unflattened(blockIdx.x, bricks.count)) {
#pragma unroll
    for (int axis = 0; axis < 3; ++axis) {
      const int before = index[axis] * bricks.cubes[axis];
      origin[axis] = before * cube_side;
      cubes[axis] = min(bricks.cubes[axis], ceil_div(static_cast<int>(shape[axis]), cube_side) - before);
    }
  }

  Triple index, origin, cubes;
};

/// Swaps one face on the brick's surface, which waits in its own cube's inbox, for the one that touches it.
template <class Value, bool HasSource>
class Courier {
  static constexpr int parcels = face_cells * sizeof(Value) / sizeof(gpu::Parcel);
  static constexpr int stride = 4 * most_resident_threads, parcel_words = gpu::Parcel::vectors * stride;

 public:
  /// A block's mail: the parcels of even steps, then those of odd ones.
  static constexpr int mail_words = 2 * parcels * parcel_words;

  __device__ Courier(const Bricks& bricks, const Brick& brick, const Boundaries& boundaries, unsigned* mail) {
    const int thread = static_cast<int>(threadIdx.x);
    int first = 0;
#pragma unroll
    for (int face = 0; face < 6; first += bricks.side(face / 2), ++face) {
      const int axis = face / 2, direction = face % 2 == 0 ? -1 : 1;
      if (thread < first || thread >= first + bricks.side(axis)) continue;
      Triple layer = bricks.cubes, next = brick.index;
      layer[axis] = 1;
      Triple cube = unflattened(thread - first, layer);
      cube[axis] = direction < 0 ? 0 : brick.cubes[axis] - 1;
      next[axis] = (next[axis] + direction + bricks.count[axis]) % bricks.count[axis];
      const bool wraps = next[axis] != brick.index[axis] + direction;
      if (wraps && boundaries[axis] != Boundary::periodic) continue;
      inbox_ = Inboxes<Value, HasSource>::of(flattened(cube, bricks.cubes), face);
      incoming_ = mail + blockIdx.x * mail_words + 4 * thread;
      outgoing_ =
          mail + flattened(next, bricks.count) * mail_words + 4 * (thread - direction * bricks.side(axis));
    }
  }

  __device__ void swap(int step) const {
    if (incoming_ == nullptr) return;
    const int half = step % 2 * parcels * parcel_words, round = step / 2 + 1;
#pragma unroll
    for (int i = 0; i < parcels; ++i) {
      const auto words = read_slots<float, gpu::Parcel::size>(inbox_ + 4 * i * slot_floats);
      gpu::Parcel parcel;
      memcpy(&parcel, &words, sizeof(parcel));
      parcel.post(outgoing_ + half + i * parcel_words, stride, round);
    }
#pragma unroll
    for (int i = 0; i < parcels; ++i) {
      gpu::Parcel parcel;
      parcel.collect(incoming_ + half + i * parcel_words, stride, round);
      write_slots<float, gpu::Parcel::size>(inbox_ + 4 * i * slot_floats,
                                            [&](int word) { return __uint_as_float(parcel.bits[word]); });
    }
  }

 private:
  gpu::Shared inbox_{gpu::dynamic_shared()};
  unsigned *incoming_ = nullptr, *outgoing_ = nullptr;
};

}  // namespace indwell::stepping
