// Many steps with the whole grid in registers.
//
// A block owns a brick, and a thread a cube of it. Each thread has an inbox in shared memory for each face of
// its cube. In a step, couriers swap the faces on the brick's surface with those of the next brick, through
// the L2 cache. Then threads work through their cubes plane by plane, reading their inboxes ahead of the work
// and filling their neighbours' behind it. Blocks wait only for the bricks that they touch.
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
    const int thread = static_cast<int>(threadIdx.x);
    const Triple place = unflattened(thread, bricks.cubes);
    own_ = Boxes::of(thread, 0).opaque();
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
      mirrors_ |= boundary == Boundary::insulated && depths_[axis] < side;
#pragma unroll
      for (int face = 2 * axis; face < 2 * axis + 2; ++face) {
        Triple next = place;
        next[axis] += face % 2 == 0 ? -1 : 1;
        if (boundary == Boundary::periodic && bricks.count[axis] == 1) {
          next[axis] = (next[axis] + brick.cubes[axis]) % brick.cubes[axis];
        }
        // On the surface a face goes to its own cube, which insulates it unless a courier swaps it.
        const bool is_inner = next[axis] >= 0 && next[axis] < brick.cubes[axis];
        outboxes_[face] =
            is_inner ? Boxes::of(flattened(next, bricks.cubes), face ^ 1) : Boxes::of(thread, face);
      }
    }
    // A thread with no cube works on nothing, and keeps to itself.
#pragma unroll
    for (int face = 0; face < 6; ++face) {
      outboxes_[face] = (exists_ ? outboxes_[face] : Boxes::of(thread, face)).opaque();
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

  __device__ void send_faces() {
#pragma unroll
    for (int row = 0; row < 6 * side; ++row) send(row / side, row % side);
  }

  __device__ void step() {
    if (mirrors_) mirror();
    receive(0);
    Row before[side];
#pragma unroll
    for (int z = 0; z < side; ++z) {
      if (z < last) receive(z + 1);
      // Everyone has then read the rows that this plane and the next will overwrite.
      if (z % 2 == 0) __syncthreads();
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
        if (x < depths_[2] && !whole) __stwb(row + x, cells_[z][y][x]);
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
    for (int x = 0; x < side; ++x) cells[x] = __ldca(row + min(x, depths_[2] - 1));
    return cells;
  }

  [[nodiscard]] __device__ gpu::Shared row_slots(int face, int row) const {
    return own_ + (face * Boxes::face_floats + row * Boxes::face_floats / side);
  }

  [[nodiscard]] __device__ Row read(int face, int row) const {
    return read_slots<Value, side>(row_slots(face, row));
  }

  /// The rows that touch a plane of the cube.
  __device__ void receive(int z) {
#pragma unroll
    for (int i = 0; i < side; ++i) {
      if (z == 0 || z == last) faces_[z / last][i] = read(z / last, i);
      faces_[2 + i][z] = read(2 + i, z);
    }
  }

  __device__ void send(int face, int row) {
    write_slots<Value, side>(outboxes_[face] + row * Boxes::face_floats / side,
                             [&](int i) { return across(face / 2, face % 2 * last, row * side + i); });
  }

  /// A cell of a layer across an axis.
  __device__ Value& across(int axis, int layer, int index) {
    const int i = index / side, j = index % side;
    return axis == 0 ? cells_[layer][i][j] : axis == 1 ? cells_[i][layer][j] : cells_[i][j][layer];
  }

  /// Where an insulated face runs through the cube, the cells just past it equal the last ones.
  __device__ void mirror() {
#pragma unroll
    for (int axis = 0; axis < 3; ++axis) {
#pragma unroll
      for (int layer = 1; layer < side; ++layer) {
        if (layer != depths_[axis]) continue;
#pragma unroll
        for (int i = 0; i < face_cells; ++i) across(axis, layer, i) = across(axis, layer - 1, i);
      }
    }
  }

  const Pass<Value>& pass_;
  Row cells_[side][side] = {}, faces_[6][side];
  gpu::Shared own_{gpu::dynamic_shared()}, outboxes_[6] = {own_, own_, own_, own_, own_, own_};
  int offset_ = 0;
  /// The cells along each axis that are in the grid.
  Triple depths_;
  std::uint64_t held_ = 0;
  bool exists_ = true, mirrors_ = false;
};

template <class Value, bool HasSource>
__global__ void __launch_bounds__(most_resident_threads, 1)
    reside(const __grid_constant__ Pass<Value> pass, const __grid_constant__ Bricks bricks, unsigned* mail) {
  const Brick brick(bricks, pass.shape);
  const Courier<Value, HasSource> courier(bricks, brick, pass.boundaries, mail);
  Cube<Value, HasSource> cube(pass, bricks, brick);
  if (cube.exists()) cube.load();
  cube.send_faces();
#pragma unroll 1
  for (int step = 0; step < pass.steps; ++step) {
    __syncthreads();
    courier.swap(step);
    __syncthreads();
    cube.step();
  }
  if (cube.exists()) cube.store();
}

}  // namespace

template <class Value>
void launch_resident(const gpu::Scope& scope, const Pass<Value>& pass, const Bricks& bricks) {
  const bool has_source = pass.source != nullptr;
  const std::size_t bytes = sizeof(unsigned) * Courier<Value, false>::mail_words * bricks.blocks();
  const gpu::Memory mail = scope.keep(bytes, "use the CPU");
  scope.clear(mail.get(), bytes);
  scope.launch(has_source ? reside<Value, true> : reside<Value, false>,
               {.blocks = bricks.blocks(),
                .threads = bricks.threads(),
                .shared_bytes = 16 * bricks.threads() * slots_per_cube(sizeof(Value), has_source),
                .cooperative = true},
               pass, bricks, reinterpret_cast<unsigned*>(mail.get()));
}

template void launch_resident(const gpu::Scope&, const Pass<float>&, const Bricks&);
template void launch_resident(const gpu::Scope&, const Pass<double>&, const Bricks&);

}  // namespace indwell::stepping
