// Many steps with the whole grid in registers.
//
// A team of warps owns a brick, and a thread a cube of it. Each thread has an inbox in shared memory for each
// face of its cube. A team works through its cubes plane by plane, reading its inboxes ahead of the work and
// filling them behind it. Then it swaps the faces on its surface with those of the bricks that it touches,
// through the L2 cache. That takes as long as the work, so a block has two teams, and one works while the
// other waits. Nothing synchronises the whole grid.
#include "core/cuda/cluster.cuh"
#include "stencil/cuda/courier.cuh"

namespace indwell::stepping {
namespace {

template <class Value, bool HasSource>
class Cube {
  using Boxes = Inboxes<Value, HasSource>;
  static constexpr int side = cube_side, last = side - 1;
  using Row = Cells<Value, side>;

 public:
  __device__ Cube(const Pass<Value>& pass, const Bricks& bricks, const Brick& brick) : pass_(pass) {
    const int thread = brick.thread;
    const Triple place = unflattened(thread, bricks.cubes);
    own_ = Boxes::of(brick, thread, 0).opaque();
    // Bit `16 z + 4 y + x` stands for a cell, and these are the cells of the first layer across each axis.
    constexpr std::uint64_t layers[] = {0xffff, 0x000f'000f'000f'000f, 0x1111'1111'1111'1111};
#pragma unroll
    for (int axis = 0; axis < 3; ++axis) {
      const int corner = brick.origin[axis] + place[axis] * side, extent = static_cast<int>(pass.shape[axis]);
      const Boundary boundary = pass.boundaries[axis];
      exists_ &= place[axis] < brick.cubes[axis];
      offset_ = offset_ * extent + corner;
      depths_[axis] = min(extent - corner, side);
      if (holds_its_cells(boundary) && corner == 0) held_ |= layers[axis];
      if (holds_its_cells(boundary) && corner + side >= extent) {
        held_ |= layers[axis] << (max(depths_[axis] - 1, 0) * (face_cells >> 2 * axis));
      }
#pragma unroll
      for (int face = 2 * axis; face < 2 * axis + 2; ++face) {
        Triple next = place;
        next[axis] += face % 2 == 0 ? -1 : 1;
        if (boundary == Boundary::periodic && bricks.count[axis] == 1) {
          next[axis] = (next[axis] + brick.cubes[axis]) % brick.cubes[axis];
        }
        // On the surface a face goes to its own cube, which insulates it unless a courier swaps it.
        const bool is_inner = next[axis] >= 0 && next[axis] < brick.cubes[axis];
        outboxes_[face] = is_inner ? Boxes::of(brick, flattened(next, bricks.cubes), face ^ 1)
                                   : Boxes::of(brick, thread, face);
      }
    }
    // The trailing team writes straight to the leader, which has taken the step. The leader must not, so it
    // sends its face as it starts the next one.
    const int inner_layer = brick.team == 0 ? bricks.cubes[0] - 1 : 0;
    if (bricks.teams == 2 && exists_ && place[0] == inner_layer) {
      const int partner = flattened({bricks.cubes[0] - 1 - inner_layer, place[1], place[2]}, bricks.cubes);
      const gpu::Shared inbox = Boxes::of(brick, partner + (1 - 2 * brick.team) * brick.threads, brick.team);
      if (!brick.trails) {
        trailer_ = inbox;
        trailer_face_ = 1 - brick.team;
      }
      if (brick.trails && brick.team == 0) outboxes_[1] = inbox;
      if (brick.trails && brick.team == 1) outboxes_[0] = inbox;
    }
    // A thread with no cube works on nothing, and keeps to itself.
#pragma unroll
    for (int face = 0; face < 6; ++face) {
      outboxes_[face] = (exists_ ? outboxes_[face] : Boxes::of(brick, thread, face)).opaque();
    }
  }

  [[nodiscard]] __device__ bool exists() const { return exists_; }

  __device__ void load() {
    for_rows([&](int z, int y) {
      cells_[z][y] = read_row(pass_.from, z, y);
      if constexpr (HasSource) {
        const Row terms = read_row(pass_.source, z, y);
        write_slots<Value, side>(row_slots(6 + z, y), [&](int x) { return terms[x]; });
      }
    });
  }

  __device__ void send_faces() const {
#pragma unroll
    for (int row = 0; row < 6 * side; ++row) send(row / side, row % side);
  }

  __device__ void send_to_trailer() const {
#pragma unroll
    for (int row = 0; row < 2 * side; ++row) {
      if (row / side == trailer_face_) send(row / side, row % side, trailer_);
    }
  }

  __device__ void step(const Brick& brick) {
    receive(0);
    Row before[side];
#pragma unroll
    for (int z = 0; z < side; ++z) {
      if (z < last) receive(z + 1);
      // Everyone has then read the rows that this plane and the next will overwrite.
      if (z % 2 == 0) brick.sync();
      step_plane(z, before);
#pragma unroll
      for (int i = 0; i < side; ++i) {
        send(2 + i, z);
        if (z == last - 1) send(0, i);
        if (z == last) send(1, i);
      }
    }
  }

  __device__ void store() const {
    bool finite = true;
    for_rows([&](int z, int y) {
      if (z >= depths_[0] || y >= depths_[1]) return;
      Value* row = pass_.to + row_offset(z, y);
      const bool whole = pass_.aligned && depths_[2] == side;
      if (whole) *reinterpret_cast<Row*>(row) = cells_[z][y];
#pragma unroll
      for (int x = 0; x < side; ++x) {
        gpu::store_if(x < depths_[2] && !whole, row + x, cells_[z][y][x]);
        finite &= x >= depths_[2] || is_finite(cells_[z][y][x]);
      }
    });
    if (!finite && pass_.watch.overflowed != nullptr) *pass_.watch.overflowed = 1;
  }

 private:
  template <class Visit>
  __device__ static void for_rows(Visit visit) {
#pragma unroll
    for (int row = 0; row < face_cells; ++row) visit(row / side, row % side);
  }

  [[nodiscard]] __device__ int row_offset(int z, int y) const {
    return offset_ + (z * static_cast<int>(pass_.shape[1]) + y) * static_cast<int>(pass_.shape[2]);
  }

  /// Cells past the grid's end repeat its last.
  [[nodiscard]] __device__ Row read_row(const Value* grid, int z, int y) const {
    const Value* row = grid + row_offset(min(z, depths_[0] - 1), min(y, depths_[1] - 1));
    if (pass_.aligned && depths_[2] == side) return *reinterpret_cast<const Row*>(row);
    Row cells;
#pragma unroll
    for (int x = 0; x < side; ++x) cells[x] = __ldg(row + min(x, depths_[2] - 1));
    return cells;
  }

  [[nodiscard]] __device__ gpu::Shared row_slots(int face, int row) const {
    return own_ + (face * Boxes::face_floats + row * Boxes::face_floats / side);
  }

  [[nodiscard]] __device__ Row read(int face, int row) const {
    return read_slots<Value, side>(row_slots(face, row));
  }

  /// `before` brings the old values of the plane before, and takes those of this one.
  __device__ void step_plane(int z, Row (&before)[side]) {
    const Row lefts = faces_[4][z], rights = faces_[5][z];
    Row above = faces_[2][z];
    const unsigned holds = gpu::opaque(static_cast<unsigned>(held_ >> 32 * (z / 2)));
#pragma unroll
    for (int y = 0; y < side; ++y) {
      const Row old = cells_[z][y], below = y == last ? faces_[3][z] : cells_[z][min(y + 1, last)];
      if (z == 0) before[y] = faces_[0][y];
      const Row after = z == last ? faces_[1][y] : cells_[min(z + 1, last)][y];
      const Row source = HasSource ? read(6 + z, y) : Row{};
#pragma unroll
      for (int x = 0; x < side; ++x) {
        Value sum = pass_.weights.add_plane(pass_.weights.begin(before[y][x]), old[x], above[x], below[x],
                                            x == 0 ? lefts[y] : old[max(x - 1, 0)],
                                            x == last ? rights[y] : old[min(x + 1, last)]);
        if constexpr (HasSource) sum += source[x];
        const bool held = (holds & 1U << (z % 2 * face_cells + side * y + x)) != 0;
        sum = gpu::opaque(pass_.weights.finish(sum, after[x]));
        cells_[z][y][x] = held ? old[x] : sum;
      }
      before[y] = above = old;
    }
  }

  /// The rows that touch a plane of the cube.
  __device__ void receive(int z) {
#pragma unroll
    for (int i = 0; i < side; ++i) {
      if (z == 0 || z == last) faces_[z / last][i] = read(z / last, i);
      faces_[2 + i][z] = read(2 + i, z);
    }
  }

  __device__ void send(int face, int row) const { send(face, row, outboxes_[face]); }

  __device__ void send(int face, int row, gpu::Shared inbox) const {
    write_slots<Value, side>(inbox + row * Boxes::face_floats / side,
                             [&](int i) { return across(face / 2, face % 2 * last, row * side + i); });
  }

  /// A cell of a layer across an axis.
  [[nodiscard]] __device__ Value across(int axis, int layer, int index) const {
    const int i = index / side, j = index % side;
    return axis == 0 ? cells_[layer][i][j] : axis == 1 ? cells_[i][layer][j] : cells_[i][j][layer];
  }

  const Pass<Value>& pass_;
  Row cells_[side][side] = {}, faces_[6][side];
  gpu::Shared own_{gpu::dynamic_shared()}, outboxes_[6] = {own_, own_, own_, own_, own_, own_};
  gpu::Shared trailer_ = own_;
  int trailer_face_ = -1;
  int offset_ = 0;
  /// The cells along each axis that are in the grid.
  Triple depths_;
  std::uint64_t held_ = 0;
  bool exists_ = true;
};

/// Has the two teams of a block work in turns. Only Hopper's blocks have two.
class Turns {
 public:
  /// A barrier must follow.
  __device__ Turns(const Bricks& bricks, const Brick& brick)
      : paired_(bricks.teams == 2), trails_(brick.trails) {
    if (threadIdx.x != 0) return;
    finished(false).open(brick.threads);
    finished(true).open(brick.threads);
  }

  __device__ void await(int step) const {
    if (paired_) finished(!trails_).wait_in_block(trails_ ? step : step - 1);
  }

  __device__ void pass_on() const {
    if (paired_) finished(trails_).signal();
  }

 private:
  __device__ static gpu::Mailbox finished(bool by_trailer) {
    return {gpu::Shared(&gpu::static_shared<float4>()) + (by_trailer ? gpu::Mailbox::floats : 0)};
  }

  bool paired_, trails_;
};

template <class Value, bool HasSource>
__global__ void __launch_bounds__(most_resident_threads, 1)
    reside(const __grid_constant__ Pass<Value> pass, const __grid_constant__ Bricks bricks, unsigned* mail) {
  const Brick brick(bricks, pass.shape);
  const Courier<Value, HasSource> courier(bricks, brick, pass.boundaries, mail);
  Cube<Value, HasSource> cube(pass, bricks, brick);
  if (cube.exists()) cube.load();
  const Turns turns(bricks, brick);
  if (!brick.trails) cube.send_faces();
  __syncthreads();
  if (brick.trails) cube.send_faces();
  __syncthreads();
#pragma unroll 1
  for (int step = 0; step < pass.steps; ++step) {
    courier.swap(step);
    turns.await(step);
    cube.send_to_trailer();
    brick.sync();
    cube.step(brick);
    turns.pass_on();
    brick.sync();
  }
  if (cube.exists()) cube.store();
}

}  // namespace

template <class Value>
void launch_resident(const gpu::Scope& scope, const Pass<Value>& pass, const Bricks& bricks) {
  const bool has_source = pass.source != nullptr;
  const int threads = bricks.teams * bricks.threads();
  const std::size_t bytes = sizeof(unsigned) * Courier<Value, false>::mail_words * threads * bricks.blocks();
  const gpu::Memory mail = scope.keep(bytes, "use the CPU");
  scope.clear(mail.get(), bytes);
  scope.launch(has_source ? reside<Value, true> : reside<Value, false>,
               {.blocks = bricks.blocks(),
                .threads = threads,
                .shared_bytes = 16 * threads * slots_per_cube(sizeof(Value), has_source),
                .cooperative = true},
               pass, bricks, reinterpret_cast<unsigned*>(mail.get()));
}

template void launch_resident(const gpu::Scope&, const Pass<float>&, const Bricks&);
template void launch_resident(const gpu::Scope&, const Pass<double>&, const Bricks&);

}  // namespace indwell::stepping
