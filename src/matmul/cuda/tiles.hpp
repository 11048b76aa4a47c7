// The shapes that the direct kernel is compiled for.
#pragma once

#include <array>
#include <cstdint>

namespace indwell::product {

/// Who multiplies: each thread with float32 multiply-adds, or each warp on Hopper's float64 tensor cores.
/// Both have the same peak, but the second needs a fraction of the instructions and of shared memory's
/// bandwidth.
enum class Worker : std::uint8_t { thread, warp };

/// Workers cover the tile with their parts, and share out its depth among those that are left. A product with
/// more columns than rows is transposed to fit.
struct TileShape {
  static constexpr int threads = 256;
  int rows, cols;
  int slab;  ///< the depth that is loaded at a time
  Worker worker;
  int part_rows, part_cols;
  int resident;  ///< blocks on a multiprocessor
  /// Nanoseconds on an H100, fitted to the times of 745 shapes (see plan.cpp).
  struct {
    double depth, block, slab;
  } cost;
};

/// Those for threads come first.
inline constexpr std::array<TileShape, 26> tile_shapes{{
    {64, 64, 32, Worker::thread, 8, 4, 2, {20.08, 943, 308}},
    {128, 64, 32, Worker::thread, 8, 4, 2, {39.51, 916, 476}},
    {64, 64, 16, Worker::thread, 4, 4, 4, {20.47, 526, 424}},
    {128, 16, 32, Worker::thread, 8, 4, 2, {10.10, 1043, 197}},
    {32, 32, 64, Worker::thread, 4, 4, 3, {5.65, 596, 263}},
    {64, 8, 64, Worker::thread, 4, 4, 3, {2.91, 616, 171}},
    {16, 16, 64, Worker::thread, 4, 4, 3, {1.61, 477, 119}},
    {256, 4, 16, Worker::thread, 1, 4, 4, {15.57, 206, 110}},
    {32, 4, 128, Worker::thread, 4, 4, 3, {1.01, 488, 159}},
    {8, 8, 128, Worker::thread, 4, 4, 3, {0.86, 485, 102}},
    {32, 1, 128, Worker::thread, 4, 1, 3, {0.59, 248, 202}},
    {4, 1, 1024, Worker::thread, 4, 1, 3, {0.25, 470, 54}},
    {1, 1, 2048, Worker::thread, 1, 1, 3, {0.01, 186, 306}},
    {128, 64, 32, Worker::warp, 32, 32, 2, {23.67, 1170, 818}},
    {64, 64, 32, Worker::warp, 32, 32, 2, {9.49, 1143, 513}},
    {64, 64, 32, Worker::warp, 32, 16, 3, {13.18, 658, 603}},
    {64, 64, 8, Worker::warp, 32, 16, 4, {9.62, 614, 398}},
    {128, 32, 16, Worker::warp, 32, 16, 3, {10.75, 739, 452}},
    {64, 32, 64, Worker::warp, 32, 32, 2, {4.83, 1114, 499}},
    {128, 16, 32, Worker::warp, 32, 16, 3, {4.87, 733, 492}},
    {32, 32, 64, Worker::warp, 32, 32, 2, {0.77, 1151, 415}},
    {64, 16, 32, Worker::warp, 32, 16, 3, {1.65, 591, 319}},
    {32, 16, 64, Worker::warp, 32, 16, 3, {0.85, 551, 313}},
    {64, 8, 64, Worker::warp, 32, 8, 3, {1.91, 435, 273}},
    {16, 16, 64, Worker::warp, 16, 16, 3, {0.58, 332, 194}},
    {16, 8, 64, Worker::warp, 16, 8, 4, {0.66, 234, 160}},
}};

}  // namespace indwell::product
