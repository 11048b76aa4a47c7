#include "core/cuda/host_page.hpp"

#include <cstring>
#include <mutex>

namespace indwell::gpu {
namespace {

struct Spares {
  std::mutex mutex;
  std::vector<void*> pages;
};

/// Never destroyed, as a page may outlive any static object.
Spares& spares() {
  static Spares& all = *new Spares;
  return all;
}

}  // namespace

HostPage::HostPage(const Scope& scope) : device_(scope.device()), stream_(scope.stream()) {
  if (const std::scoped_lock lock(spares().mutex); !spares().pages.empty()) {
    data_ = spares().pages.back();
    spares().pages.pop_back();
  }
  if (data_ == nullptr) check(cudaHostAlloc(&data_, bytes, cudaHostAllocPortable | cudaHostAllocMapped));
  std::memset(data_, 0, bytes);
}

HostPage::~HostPage() {
  if (!on_card(device_, [this] { return cudaStreamSynchronize(stream_); })) return;
  const std::scoped_lock lock(spares().mutex);
  spares().pages.push_back(data_);
}

}  // namespace indwell::gpu
