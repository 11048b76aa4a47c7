// The CUDA runtime, for host code that launches kernels.
#pragma once

#include <cuda_runtime_api.h>

#include <memory>
#include <span>
#include <string_view>
#include <vector>

#include "core/cuda/graph.hpp"
#include "indwell/matrix.hpp"

namespace indwell::gpu {

/// Throws if a CUDA call failed.
void check(cudaError_t status);

inline bool holds_float4s(const float* data) { return reinterpret_cast<std::uintptr_t>(data) % 16 == 0; }

/// What a kernel may count on. INDWELL_GPU_LIMITS=portable lowers these to the smallest card's.
struct Limits {
  int multiprocessors = 0;
  int shared_bytes = 0;        ///< the most for one block
  bool hopper = false;         ///< the card and the build both have clusters
  bool warpgroups = false;     ///< both have `wgmma`, which only sm_90a does
  bool float64_cores = false;  ///< and float64 tensor cores that are as fast as float32 multiply-adds
  bool fast_float64 = false;   ///< float64 arithmetic has at least a quarter of float32's rate

  auto operator<=>(const Limits&) const = default;
};

/// Fills in what the current card's code was compiled to use.
cudaError_t find_features(Limits& limits);

struct Launch {
  int blocks = 1, block_rows = 1;
  int threads = 0;
  int shared_bytes = 0;
  int cluster = 1;
  /// The blocks wait for each other, so they must all run at once.
  bool cooperative = false;
  /// On Hopper it may start before the stream's last kernel has ended, as it calls `await_predecessor`.
  bool early = false;
};

/// For destructors: makes a CUDA call with the card current, and tells whether it worked. It does not where
/// the process is ending, or is a fork's child.
template <class Call>
bool on_card(Device device, Call call) noexcept {
  int previous = 0;
  if (cudaGetDevice(&previous) != cudaSuccess || cudaSetDevice(device.index) != cudaSuccess) return false;
  const bool worked = call() == cudaSuccess;
  cudaSetDevice(previous);
  return worked;
}

struct Release {
  Device device;
  cudaStream_t stream = nullptr;
  void operator()(std::byte* data) const {
    on_card(device, [&] { return cudaFreeAsync(data, stream); });
  }
};

/// Memory from a card's pool, which goes back after the work on its stream.
using Memory = std::unique_ptr<std::byte, Release>;

/// One call's use of a card: makes it current, and owns workspace that is ordered on the caller's stream.
/// Workspace comes from a pool that outlives the call, so that a warm call allocates nothing from the driver.
class Scope {
 public:
  enum class Chain : bool { main, side };

  /// How much the pool keeps for the next call. The driver takes it back if the process needs it.
  static constexpr std::size_t kept_bytes = std::size_t{1} << 30;

  Scope(Device device, void* stream);
  /// A scope that only launches, and whose kernels become a chain in `graph`.
  /// Those of a side chain never start early, as they would hold multiprocessors while they wait.
  Scope(Device device, Graph& graph, Chain chain) : Scope(device, nullptr) {
    graph_ = &graph;
    chain_ = chain;
  }
  ~Scope();
  Scope(const Scope&) = delete;
  Scope& operator=(const Scope&) = delete;

  [[nodiscard]] Device device() const { return device_; }
  [[nodiscard]] cudaStream_t stream() const { return stream_; }
  [[nodiscard]] Limits limits() const;
  /// Counts what the pool keeps, and nothing uses.
  [[nodiscard]] std::size_t free_bytes() const;

  template <class T>
  T* allocate(std::size_t count) {
    return static_cast<T*>(allocate_bytes(count * sizeof(T)));
  }

  /// Memory that may outlive the scope. If there is too little, the error ends with `remedy`.
  [[nodiscard]] Memory keep(std::size_t bytes, std::string_view remedy) const;

  void clear(void* data, std::size_t bytes) const {
    if (bytes > 0) check(cudaMemsetAsync(data, 0, bytes, stream_));
  }

  template <class T>
  T* zeros(std::size_t count) {
    T* data = allocate<T>(count);
    clear(data, count * sizeof(T));
    return data;
  }

  template <class T>
  void copy(const T* source, T* destination, std::size_t count) const {
    if (count > 0) check(cudaMemcpyAsync(destination, source, count * sizeof(T), cudaMemcpyDefault, stream_));
  }

  /// Null if there are no values.
  template <class T>
  T* upload(std::span<const T> values) {
    T* data = allocate<T>(values.size());
    copy(values.data(), data, values.size());
    return data;
  }

  template <class T>
  std::vector<T> download(const T* source, std::size_t count) const {
    std::vector<T> values(count);
    copy(source, values.data(), count);
    wait();
    return values;
  }

  /// The matrix's values on this card, uploaded if they are not there.
  const float* resident(MatrixView matrix);

  template <class... Arguments>
  void launch(void (*kernel)(Arguments...), const Launch& shape,
              std::type_identity_t<Arguments>... arguments) const {
    void* pointers[] = {static_cast<void*>(&arguments)...};
    launch_erased(reinterpret_cast<const void*>(kernel), shape, pointers);
  }

  /// How many blocks of this shape the card runs at once.
  template <class... Arguments>
  int capacity(void (*kernel)(Arguments...), const Launch& shape) const {
    return capacity_erased(reinterpret_cast<const void*>(kernel), shape);
  }

  /// In a graph, makes this scope's next kernel wait for `other`'s last one too.
  void follow(const Scope& other);

  void wait() const { check(cudaStreamSynchronize(stream_)); }
  /// Whether the stream has ended all its work. Throws if any of that failed.
  [[nodiscard]] bool is_idle() const;

 private:
  void* allocate_bytes(std::size_t bytes);
  void launch_erased(const void* kernel, const Launch& shape, void** arguments) const;
  [[nodiscard]] int capacity_erased(const void* kernel, const Launch& shape) const;

  Device device_;
  int previous_device_ = 0;
  cudaStream_t stream_;
  std::vector<Memory> workspace_;
  Graph* graph_ = nullptr;
  Chain chain_ = Chain::main;
  mutable std::vector<cudaGraphNode_t> last_nodes_;
};

/// Whether some floats or doubles on the card hold neither NaN nor infinity. It waits for the answer.
template <class Value>
bool all_finite(Scope& scope, const Value* values, std::int64_t count);

}  // namespace indwell::gpu
