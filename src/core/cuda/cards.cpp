// Finds the cards, and says why one cannot be used.
#include "core/cuda/cards.hpp"

#include <fmt/format.h>
#include <unistd.h>

#include <atomic>
#include <map>
#include <mutex>

#include "core/gpu.hpp"
#include "indwell/error.hpp"

namespace indwell::gpu {
namespace {

/// The process that started CUDA, if one has.
std::atomic<pid_t> owner = 0;

bool forked() { return owner != 0 && owner != getpid(); }

std::string version_text(int version) { return fmt::format("{}.{}", version / 1000, version % 1000 / 10); }

int attribute(cudaDeviceAttr which, int index) {
  int value = 0;
  check(cudaDeviceGetAttribute(&value, which, index));
  return value;
}

void require_card(int index) {
  int driver = 0;
  check(cudaDriverGetVersion(&driver));
  if (driver == 0) throw Error("no NVIDIA driver was found; install one, or use the CPU");
  int count = 0;
  const cudaError_t status = cudaGetDeviceCount(&count);
  if (status == cudaErrorInsufficientDriver) {
    throw Error(fmt::format("the driver supports CUDA {} and this build needs {}; update the driver",
                            version_text(driver), version_text(CUDART_VERSION)));
  }
  if (status == cudaErrorNoDevice) throw Error("the NVIDIA driver shows no GPU; check CUDA_VISIBLE_DEVICES");
  check(status);
  owner = getpid();
  if (index >= count) throw Error(fmt::format("the last GPU is cuda:{}; choose one up to that", count - 1));
}

Card open(int index) {
  require_card(index);
  const int major = attribute(cudaDevAttrComputeCapabilityMajor, index);
  const int minor = attribute(cudaDevAttrComputeCapabilityMinor, index);
  if (major * 10 + minor < 75) {
    throw Error(
        fmt::format("the card is sm_{}{}, and sm_75 is the oldest supported; use the CPU", major, minor));
  }
  const Scope scope(Device::cuda(index), nullptr);
  Card result;
  result.limits = {.multiprocessors = attribute(cudaDevAttrMultiProcessorCount, index),
                   .shared_bytes = attribute(cudaDevAttrMaxSharedMemoryPerBlockOptin, index)};
  const cudaError_t status = find_features(result.limits);
  if (status == cudaErrorNoKernelImageForDevice) {
    throw Error(fmt::format("this build has no code for sm_{}{}; build again on this machine", major, minor));
  }
  check(status);

  result.limits.fast_float64 = attribute(cudaDevAttrSingleToDoublePrecisionPerfRatio, index) <= 4;
  result.limits.float64_cores = result.limits.warpgroups && result.limits.fast_float64;
  cudaMemPoolProps properties{};
  properties.allocType = cudaMemAllocationTypePinned;
  properties.location = {.type = cudaMemLocationTypeDevice, .id = index};
  check(cudaMemPoolCreate(&result.pool, &properties));
  std::uint64_t threshold = Scope::kept_bytes;
  check(cudaMemPoolSetAttribute(result.pool, cudaMemPoolAttrReleaseThreshold, &threshold));
  return result;
}

}  // namespace

const Card& card(int index) {
  static std::mutex mutex;
  static std::map<int, Card> cards;
  const std::scoped_lock lock(mutex);
  if (!cards.contains(index)) {
    try {
      cards[index] = open(index);
    } catch (const Error& error) {
      cards[index].problem = error.what();
    }
  }
  return cards[index];
}

std::string problem(int index) {
  if (forked()) return "CUDA does not survive a fork; start worker processes with 'spawn'";
  return card(index).problem;
}

bool started() { return owner != 0; }

void describe(SystemInfo& info) {
  info.cuda_version = version_text(CUDART_VERSION);
  int count = 0;
  if (forked() || cudaGetDeviceCount(&count) != cudaSuccess) return;
  for (int index = 0; index < count; ++index) {
    cudaDeviceProp properties{};
    check(cudaGetDeviceProperties(&properties, index));
    info.gpus.push_back({.index = index,
                         .name = properties.name,
                         .major = properties.major,
                         .minor = properties.minor,
                         .multiprocessors = properties.multiProcessorCount,
                         .memory_bytes = static_cast<std::int64_t>(properties.totalGlobalMem),
                         .problem = problem(index)});
  }
}

}  // namespace indwell::gpu
