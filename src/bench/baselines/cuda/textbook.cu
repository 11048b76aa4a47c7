// The textbook kernels: a thread for each value of the result, and no waiting between blocks.
#include "bench/baselines/cuda/textbook.hpp"
#include "bench/baselines/shallow_steps.hpp"
#include "core/cuda/runtime.hpp"

namespace indwell::bench {
namespace {

constexpr int threads = 256, largest_side = 32;

__device__ int thread_index() { return static_cast<int>(blockIdx.x * blockDim.x + threadIdx.x); }

// With `Tiled`, the block first brings a square of each operand into shared memory, for all its threads.
// A `FixedSide` lets the compiler unroll the loop over a square.
template <bool Tiled, int FixedSide = 0>
__global__ void multiply_kernel(const float* a, const float* b, float* c, int rows, int depth, int cols,
                                int any_side) {
  const int side = FixedSide > 0 ? FixedSide : any_side;
  const int x = static_cast<int>(threadIdx.x) % side, y = static_cast<int>(threadIdx.x) / side;
  const int row = static_cast<int>(blockIdx.y) * side + y, col = static_cast<int>(blockIdx.x) * side + x;
  float sum = 0;
  if constexpr (Tiled) {
    constexpr int room = FixedSide > 0 ? FixedSide : largest_side;
    __shared__ float left[room][room], right[room][room];
    for (int first = 0; first < depth; first += side) {
      left[y][x] = row < rows && first + x < depth ? a[row * depth + first + x] : 0;
      right[y][x] = col < cols && first + y < depth ? b[(first + y) * cols + col] : 0;
      __syncthreads();
      for (int k = 0; k < side; ++k) sum += left[y][k] * right[k][x];
      __syncthreads();
    }
  } else if (row < rows && col < cols) {
    for (int k = 0; k < depth; ++k) sum += a[row * depth + k] * b[k * cols + col];
  }
  if (row < rows && col < cols) c[row * cols + col] = sum;
}

gpu::Launch squares_over(int rows, int cols, int side) {
  return {.blocks = ceil_div(cols, side), .block_rows = ceil_div(rows, side), .threads = side * side};
}

__global__ void transpose_kernel(const float* from, float* to, int rows, int cols) {
  if (const int i = thread_index(); i < rows * cols) to[i % cols * rows + i / cols] = from[i];
}

template <class Combine>
__global__ void map_kernel(float* to, const float* from, int count, Combine combine) {
  if (const int i = thread_index(); i < count) to[i] = combine(to[i], from[i]);
}

// One block, which halves its sums in shared memory.
__global__ void add_squares_kernel(const float* values, int count, double* total) {
  __shared__ float sums[threads];
  const int me = thread_index();
  sums[me] = 0;
  for (int i = me; i < count; i += threads) sums[me] += values[i] * values[i];
  for (int half = threads / 2; half > 0; half /= 2) {
    __syncthreads();
    if (me < half) sums[me] += sums[me + half];
  }
  if (me == 0) *total += sums[0];
}

class ResidentOperations {
 public:
  ResidentOperations(Device device, KernelShape shape) : scope_(device, nullptr), shape_(shape) {}

  float* buffer(int count) { return scope_.zeros<float>(static_cast<std::size_t>(count)); }
  const float* input(MatrixView matrix) { return scope_.resident(matrix); }
  float* copy_of(std::span<const float> values) { return scope_.upload(values); }

  void multiply(const float* a, const float* b, float* c, int rows, int depth, int cols) const {
    const int side = shape_.side;
    scope_.launch(shape_.tiled ? multiply_kernel<true> : multiply_kernel<false>,
                  squares_over(rows, cols, side), a, b, c, rows, depth, cols, side);
  }

  void transpose(const float* from, float* to, int rows, int cols) const {
    scope_.launch(transpose_kernel, covering(rows * cols), from, to, rows, cols);
  }

  template <class Combine>
  void map(float* to, const float* from, int count, Combine combine) const {
    scope_.launch(map_kernel<Combine>, covering(count), to, from, count, combine);
  }

  void clear_squares() { gpu::check(cudaMemsetAsync(squares_, 0, sizeof(double), scope_.stream())); }
  void add_squares(const float* values, int count) const {
    scope_.launch(add_squares_kernel, covering(1), values, count, squares_);
  }
  [[nodiscard]] double squares() const { return scope_.download(squares_, 1)[0]; }

 private:
  static gpu::Launch covering(int count) { return {.blocks = ceil_div(count, threads), .threads = threads}; }

  gpu::Scope scope_;
  KernelShape shape_;
  double* squares_ = scope_.allocate<double>(1);
};

class NaiveOperations : public HostOperations {
 public:
  NaiveOperations(Device device, KernelShape shape) : device_(device), card_(device, shape) {}

  // NOLINTNEXTLINE(bugprone-derived-method-shadowing-base-method): the loop picks its operations by type.
  void multiply(const float* a, const float* b, float* c, int rows, int depth, int cols) const {
    const Matrix left = Matrix::copy_of({a, rows, depth}, device_);
    const Matrix right = Matrix::copy_of({b, depth, cols}, device_);
    Matrix product(rows, cols, device_);
    card_.multiply(left.data(), right.data(), product.data(), rows, depth, cols);
    gpu::check(cudaMemcpy(c, product.data(), sizeof(float) * rows * cols, cudaMemcpyDeviceToHost));
  }

 private:
  Device device_;
  ResidentOperations card_;
};

}  // namespace

void queue_textbook_product(const gpu::Scope& scope, TextbookKernel kernel, MatrixView a, MatrixView b,
                            float* c) {
  const auto rows = static_cast<int>(a.rows), depth = static_cast<int>(a.cols),
             cols = static_cast<int>(b.cols);
  const auto launch = [&](auto function, int side) {
    scope.launch(function, squares_over(rows, cols, side), a.data, b.data, c, rows, depth, cols, side);
  };
  switch (kernel) {
    case TextbookKernel::naive: return launch(multiply_kernel<false, 16>, 16);
    case TextbookKernel::tiled_16: return launch(multiply_kernel<true, 16>, 16);
    case TextbookKernel::tiled_32: return launch(multiply_kernel<true, 32>, 32);
  }
}

double train_naive_cuda(const ShallowJob& job, Device device, KernelShape shape) {
  NaiveOperations operations(device, shape);
  return train_with(operations, job);
}

double train_kernel_per_operation(const ShallowJob& job, Device device, KernelShape shape) {
  ResidentOperations operations(device, shape);
  return train_with(operations, job);
}

}  // namespace indwell::bench
