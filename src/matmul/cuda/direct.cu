// Small and skinny products: a block for each tile, straight from the operands.
#include "matmul/cuda/direct_tile.cuh"
#include "matmul/cuda/kernels.hpp"

namespace indwell::product {
namespace {

template <int Index>
__global__ void __launch_bounds__(TileShape::threads, tile_shapes[Index].resident)
    multiply_direct(const __grid_constant__ Work work, const __grid_constant__ Tiling tiling) {
  if constexpr (gpu::has_float64_cores || PartLayout<Index>::shape.worker == Worker::thread)
    DirectTile<Index>().run(work, tiling.task(work, blockIdx.x));
}

}  // namespace

void launch_direct(const gpu::Scope& scope, const Work& work, int tile) {
  struct Kernel {
    void (*function)(Work, Tiling);
    int (*shared_bytes)(int depth);
  };
  static const auto kernels = []<int... Index>(std::integer_sequence<int, Index...>) {
    return std::array{Kernel{multiply_direct<Index>, DirectTile<Index>::shared_bytes}...};
  }(std::make_integer_sequence<int, tile_shapes.size()>{});
  const Tiling tiling(work, tile_shapes[tile].rows, tile_shapes[tile].cols);
  int shared_bytes = kernels[tile].shared_bytes(std::min(work.depth, work.split_depth));
  // Blocks that start early would pile up on the multiprocessors that come free first, so they leave no room.
  const gpu::Limits limits = scope.limits();
  if (const int share = ceil_div(static_cast<int>(tiling.count), limits.multiprocessors);
      limits.hopper && share > 1 && share < 5)
    shared_bytes = std::max(shared_bytes, limits.shared_bytes / (share + 1));
  scope.launch(kernels[tile].function,
               {.blocks = static_cast<int>(tiling.count),
                .threads = TileShape::threads,
                .shared_bytes = shared_bytes,
                .early = true},
               work, tiling);
}

}  // namespace indwell::product
