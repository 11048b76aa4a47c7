#include "core/cuda/runtime.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <cstdlib>
#include <set>

#include "core/cuda/cards.hpp"
#include "core/gpu.hpp"
#include "indwell/error.hpp"

namespace indwell::gpu {
namespace {

constexpr Limits smallest_card{.multiprocessors = 24, .shared_bytes = 64 << 10};

constexpr std::string_view use_less = "use less data, or the CPU";

void check_allocation(cudaError_t status, std::size_t bytes, std::string_view remedy = use_less) {
  if (status != cudaErrorMemoryAllocation) return check(status);
  std::size_t free = 0;
  std::size_t total = 0;
  cudaGetLastError();
  check(cudaMemGetInfo(&free, &total));
  throw Error(
      fmt::format("the GPU has {} MB free and {} MB more are needed; {}", free >> 20, bytes >> 20, remedy));
}

/// Lets a kernel have all the shared memory and the largest cluster, once for each thread and card.
void lift_limits(const void* kernel, Device device) {
  thread_local std::set<std::pair<const void*, int>> lifted;
  if (lifted.contains({kernel, device.index})) return;
  const Limits limits = card(device.index).limits;
  cudaFuncAttributes function{};
  check(cudaFuncGetAttributes(&function, kernel));
  check(cudaFuncSetAttribute(kernel, cudaFuncAttributeMaxDynamicSharedMemorySize,
                             limits.shared_bytes - static_cast<int>(function.sharedSizeBytes)));
  if (limits.hopper) check(cudaFuncSetAttribute(kernel, cudaFuncAttributeNonPortableClusterSizeAllowed, 1));
  lifted.emplace(kernel, device.index);
}

/// A launch's configuration, which points into itself.
struct Configuration {
  Configuration(const void* kernel, const Launch& shape, const Scope& scope) {
    if (shape.shared_bytes > 0 || shape.cluster > 1) lift_limits(kernel, scope.device());
    config.gridDim = {static_cast<unsigned>(shape.blocks), static_cast<unsigned>(shape.block_rows)};
    config.blockDim = static_cast<unsigned>(shape.threads);
    config.dynamicSmemBytes = static_cast<std::size_t>(shape.shared_bytes);
    config.stream = scope.stream();
    config.attrs = attributes.data();
    if (shape.cluster > 1) {
      add(cudaLaunchAttributeClusterDimension).clusterDim = {static_cast<unsigned>(shape.cluster), 1, 1};
    }
    if (shape.cooperative) add(cudaLaunchAttributeCooperative).cooperative = 1;
    if (shape.early && scope.limits().hopper) {
      add(cudaLaunchAttributeProgrammaticStreamSerialization).programmaticStreamSerializationAllowed = 1;
    }
  }

  cudaLaunchAttributeValue& add(cudaLaunchAttributeID id) {
    cudaLaunchAttribute& attribute = attributes[config.numAttrs++];
    attribute.id = id;
    return attribute.val;
  }

  cudaLaunchConfig_t config{};
  std::array<cudaLaunchAttribute, 3> attributes{};
};

}  // namespace

void check(cudaError_t status) {
  if (status == cudaSuccess) return;
  cudaGetLastError();
  throw Error(fmt::format("CUDA failed ({}); check the card with nvidia-smi, or use the CPU",
                          cudaGetErrorString(status)));
}

Scope::Scope(Device device, void* stream) : device_(device), stream_(static_cast<cudaStream_t>(stream)) {
  check(cudaGetDevice(&previous_device_));
  check(cudaSetDevice(device.index));
}

Scope::~Scope() {
  workspace_.clear();
  if (previous_device_ != device_.index) cudaSetDevice(previous_device_);
}

Limits Scope::limits() const {
  const Limits real = card(device_.index).limits;
  const char* setting = std::getenv("INDWELL_GPU_LIMITS");
  if (setting == nullptr || std::string_view(setting) != "portable") return real;
  return {std::min(real.multiprocessors, smallest_card.multiprocessors), smallest_card.shared_bytes};
}

std::size_t Scope::free_bytes() const {
  std::size_t free = 0, total = 0;
  check(cudaMemGetInfo(&free, &total));
  std::uint64_t reserved = 0, used = 0;
  check(cudaMemPoolGetAttribute(card(device_.index).pool, cudaMemPoolAttrReservedMemCurrent, &reserved));
  check(cudaMemPoolGetAttribute(card(device_.index).pool, cudaMemPoolAttrUsedMemCurrent, &used));
  return free + (reserved - used);
}

Memory Scope::keep(std::size_t bytes, std::string_view remedy) const {
  void* data = nullptr;
  check_allocation(cudaMallocFromPoolAsync(&data, bytes, card(device_.index).pool, stream_), bytes, remedy);
  return {static_cast<std::byte*>(data), {device_, stream_}};
}

void* Scope::allocate_bytes(std::size_t bytes) {
  return bytes == 0 ? nullptr : workspace_.emplace_back(keep(bytes, use_less)).get();
}

const float* Scope::resident(MatrixView matrix) {
  if (matrix.device == device_) return matrix.data;
  return upload(std::span(matrix.data, static_cast<std::size_t>(matrix.size())));
}

void Scope::launch_erased(const void* kernel, const Launch& shape, void** arguments) const {
  const Configuration launch(kernel, shape, *this);
  const cudaLaunchConfig_t& config = launch.config;
  if (graph_ == nullptr) return check(cudaLaunchKernelExC(&config, kernel, arguments));
  if (shape.cluster > 1 || shape.cooperative) throw std::logic_error("a graph takes only independent blocks");
  const cudaKernelNodeParams node{const_cast<void*>(kernel),
                                  config.gridDim,
                                  config.blockDim,
                                  static_cast<unsigned>(config.dynamicSmemBytes),
                                  arguments,
                                  nullptr};
  last_nodes_ = {graph_->add(node, last_nodes_, shape.early && limits().hopper && chain_ == Chain::main)};
}

bool Scope::is_idle() const {
  const cudaError_t status = cudaStreamQuery(stream_);
  if (status != cudaErrorNotReady) check(status);
  return status == cudaSuccess;
}

void Scope::follow(const Scope& other) {
  for (cudaGraphNode_t node : other.last_nodes_) {
    if (std::ranges::find(last_nodes_, node) == last_nodes_.end()) last_nodes_.push_back(node);
  }
}

int Scope::capacity_erased(const void* kernel, const Launch& shape) const {
  const Configuration launch(kernel, shape, *this);
  int count = 0;
  if (shape.cluster > 1) {
    if (cudaOccupancyMaxActiveClusters(&count, kernel, &launch.config) != cudaSuccess) cudaGetLastError();
    return count * shape.cluster;
  }
  check(cudaOccupancyMaxActiveBlocksPerMultiprocessor(&count, kernel, shape.threads,
                                                      launch.config.dynamicSmemBytes));
  return count * limits().multiprocessors;
}

float* allocate(std::size_t count, Device device) {
  const Scope scope(device, nullptr);
  void* data = nullptr;
  check_allocation(cudaMalloc(&data, count * sizeof(float)), count * sizeof(float));
  return static_cast<float*>(data);
}

void release(float* data) { cudaFree(data); }

void copy(MatrixView source, Matrix& destination, void* stream) {
  const Scope scope(source.device.is_cuda() ? source.device : destination.device(), stream);
  scope.copy(source.data, destination.data(), static_cast<std::size_t>(source.size()));
  scope.wait();
}

}  // namespace indwell::gpu
