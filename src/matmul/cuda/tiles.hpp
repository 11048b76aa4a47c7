// The shapes that the direct kernel is compiled for.
#pragma once

#include <array>
#include <cstdint>

namespace indwell::product {

/// Who multiplies: each thread with float32 multiply-adds, or each warp on Hopper's float64 tensor cores.
/// Both have the same peak, but the second needs a fraction of the instructions and of shared memory's
/// bandwidth.
enum class Worker : std::uint8_t { thread, warp };

/// Workers cover the tile with their parts, and share out its depth among those that are left. No tile is
/// wider than it is tall, as a product can be transposed.
struct TileShape {
  static constexpr int threads = 256;
  int rows, cols;
  int slab;  ///< the depth that is loaded at a time
  Worker worker;
  int part_rows, part_cols;
  int resident;  ///< blocks on a multiprocessor
  /// Nanoseconds for each unit of depth, each block and each slab's wait; see estimator.hpp.
  struct {
    double depth, block, slab;
  } cost;
};

/// Those for threads come first.
inline constexpr std::array<TileShape, 27> tile_shapes{{
    {64, 64, 32, Worker::thread, 8, 4, 2, {24.45, 1074, 269}},
    {128, 64, 32, Worker::thread, 8, 4, 2, {49.07, 1171, 395}},
    {64, 64, 16, Worker::thread, 4, 4, 4, {23.15, 563, 368}},
    {128, 16, 32, Worker::thread, 8, 4, 2, {15.37, 1110, 163}},
    {32, 32, 64, Worker::thread, 4, 4, 3, {7.52, 514, 204}},
    {64, 8, 64, Worker::thread, 4, 4, 3, {5.60, 646, 105}},
    {16, 16, 64, Worker::thread, 4, 4, 3, {3.13, 399, 53}},
    {256, 4, 16, Worker::thread, 1, 4, 4, {30.27, 103, 21}},
    {32, 4, 128, Worker::thread, 4, 4, 3, {2.72, 495, 40}},
    {8, 8, 128, Worker::thread, 4, 4, 3, {1.49, 394, 79}},
    {32, 1, 128, Worker::thread, 4, 1, 3, {2.14, 278, 40}},
    {4, 1, 1024, Worker::thread, 4, 1, 3, {0.34, 223, 255}},
    {1, 1, 2048, Worker::thread, 1, 1, 3, {0.01, 343, 33}},
    {128, 64, 32, Worker::warp, 32, 32, 2, {29.61, 1211, 617}},
    {64, 64, 32, Worker::warp, 32, 32, 2, {14.91, 1047, 373}},
    {64, 64, 32, Worker::warp, 32, 16, 3, {15.60, 558, 442}},
    {64, 64, 8, Worker::warp, 32, 16, 4, {14.52, 545, 255}},
    {128, 32, 16, Worker::warp, 32, 16, 3, {15.18, 608, 311}},
    {64, 32, 64, Worker::warp, 32, 32, 2, {8.34, 945, 373}},
    {128, 16, 32, Worker::warp, 32, 16, 3, {8.53, 642, 312}},
    {32, 32, 64, Worker::warp, 32, 32, 2, {3.43, 966, 316}},
    {64, 16, 32, Worker::warp, 32, 16, 3, {4.03, 529, 236}},
    {32, 16, 64, Worker::warp, 32, 16, 3, {2.16, 538, 230}},
    {64, 8, 64, Worker::warp, 32, 8, 3, {3.98, 378, 169}},
    {16, 16, 64, Worker::warp, 16, 16, 3, {1.65, 293, 159}},
    {16, 8, 64, Worker::warp, 16, 8, 4, {1.57, 173, 112}},
    {256, 16, 8, Worker::warp, 32, 16, 3, {17.87, 610, 252}},
}};

}  // namespace indwell::product
