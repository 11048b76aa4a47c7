#include "bench/baselines/cuda/llama_kernels.hpp"

namespace indwell::bench {
namespace {

constexpr int llama_threads = 256;

__device__ int thread_in_block() { return static_cast<int>(threadIdx.x); }
__device__ int thread_in_grid() { return static_cast<int>(blockIdx.x) * llama_threads + thread_in_block(); }

gpu::Launch thread_each(int count) {
  return {.blocks = ceil_div(count, llama_threads), .threads = llama_threads};
}

/// Combines the block's values by halves in shared memory, and gives every thread the result.
template <class Combine>
__device__ float across_block(float value, Combine combine) {
  __shared__ float partial[llama_threads];
  const int me = thread_in_block();
  partial[me] = value;
  __syncthreads();
  for (int half = llama_threads / 2; half > 0; half /= 2) {
    if (me < half) partial[me] = combine(partial[me], partial[me + half]);
    __syncthreads();
  }
  const float result = partial[0];
  __syncthreads();
  return result;
}

__device__ float block_sum(float value) {
  return across_block(value, [](float a, float b) { return a + b; });
}

// One block.
__global__ void norm_kernel(const float* x, const float* gains, float* normed, int width, float epsilon) {
  float squares = 0;
  for (int i = thread_in_block(); i < width; i += llama_threads) squares += x[i] * x[i];
  const float factor = llm::norm_factor(block_sum(squares) / static_cast<float>(width), epsilon);
  for (int i = thread_in_block(); i < width; i += llama_threads) normed[i] = x[i] * factor * gains[i];
}

// A thread for each pair of the query.
__global__ void rope_kernel(AttentionBuffers b) {
  const int i = 2 * thread_in_grid(), size = b.shape.head_size, row = b.shape.kv_heads * size;
  if (i >= b.shape.heads * size) return;
  const std::int64_t position = *b.position;
  const llm::Turn turn = b.turns[(position * size + i % size) / 2];
  turn.apply(b.query[i], b.query[i + 1]);
  if (i >= row) return;
  float even = b.key[i], odd = b.key[i + 1];
  turn.apply(even, odd);
  const std::int64_t slot = position * row + i;
  b.keys[slot] = even;
  b.keys[slot + 1] = odd;
  b.values[slot] = b.value[i];
  b.values[slot + 1] = b.value[i + 1];
}

// A block for each head. A thread first owns some positions' scores, and after the sum of them all, one value
// of the result.
__global__ void attention_kernel(AttentionBuffers b) {
  const int me = thread_in_block(), head = static_cast<int>(blockIdx.x), size = b.shape.head_size;
  const int count = *b.position + 1, first = head / (b.shape.heads / b.shape.kv_heads) * size;
  const std::int64_t row = b.shape.kv_heads * size;
  float* scores = b.scores + std::int64_t{head} * b.shape.context;

  float most = -INFINITY;
  for (int t = me; t < count; t += llama_threads) {
    float dot = 0;
    for (int i = 0; i < size; ++i) dot += b.query[head * size + i] * b.keys[t * row + first + i];
    scores[t] = dot / sqrt(static_cast<float>(size));
    most = fmaxf(most, scores[t]);
  }
  most = across_block(most, [](float x, float y) { return fmaxf(x, y); });

  float mass = 0;
  for (int t = me; t < count; t += llama_threads) {
    scores[t] = exp(scores[t] - most);
    mass += scores[t];
  }
  mass = block_sum(mass);

  static_assert(llm::most_head_size <= llama_threads);
  if (me >= size) return;
  float sum = 0;
  for (int t = 0; t < count; ++t) sum += scores[t] * b.values[t * row + first + me];
  b.mixed[head * size + me] = sum / mass;
}

__global__ void swiglu_kernel(float* gate, const float* up, int count) {
  if (const int i = thread_in_grid(); i < count) gate[i] = llm::swiglu(gate[i], up[i]);
}

__global__ void add_kernel(float* x, const float* addend, int count) {
  if (const int i = thread_in_grid(); i < count) x[i] += addend[i];
}

}  // namespace

void queue_norm(const gpu::Scope& scope, const float* x, const float* gains, float* normed, int width,
                float epsilon) {
  scope.launch(norm_kernel, {.threads = llama_threads}, x, gains, normed, width, epsilon);
}

void queue_rope(const gpu::Scope& scope, const AttentionBuffers& buffers) {
  scope.launch(rope_kernel, thread_each(buffers.shape.heads * buffers.shape.head_size / 2), buffers);
}

void queue_attention(const gpu::Scope& scope, const AttentionBuffers& buffers) {
  scope.launch(attention_kernel, {.blocks = buffers.shape.heads, .threads = llama_threads}, buffers);
}

void queue_swiglu(const gpu::Scope& scope, float* gate, const float* up, int count) {
  scope.launch(swiglu_kernel, thread_each(count), gate, up, count);
}

void queue_add(const gpu::Scope& scope, float* x, const float* addend, int count) {
  scope.launch(add_kernel, thread_each(count), x, addend, count);
}

}  // namespace indwell::bench
