#include "core/cuda/host_page.hpp"

#include <cstring>
#include <map>
#include <mutex>

namespace indwell::gpu {
namespace {

struct Spares {
  std::mutex mutex;
  std::multimap<std::size_t, void*> pages;
};

/// Never destroyed, as a page may outlive any static object.
Spares& spares() {
  static Spares& all = *new Spares;
  return all;
}

}  // namespace

HostPage::HostPage(const Scope& scope, std::size_t size)
    : device_(scope.device()), stream_(scope.stream()), size_(size) {
  if (const std::scoped_lock lock(spares().mutex); spares().pages.contains(size)) {
    data_ = spares().pages.extract(size).mapped();
  }
  if (data_ == nullptr) check(cudaHostAlloc(&data_, size, cudaHostAllocPortable | cudaHostAllocMapped));
  std::memset(data_, 0, bytes);
}

HostPage::~HostPage() {
  if (!on_card(device_, [this] { return cudaStreamSynchronize(stream_); })) return;
  const std::scoped_lock lock(spares().mutex);
  spares().pages.emplace(size_, data_);
}

}  // namespace indwell::gpu
