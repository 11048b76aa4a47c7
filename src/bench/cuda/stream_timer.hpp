#pragma once

#include <functional>
#include <memory>

#include "core/cuda/runtime.hpp"

namespace indwell::bench {

/// Owns one of the CUDA runtime's handles.
template <class Handle>
using Owned = std::unique_ptr<std::remove_pointer_t<Handle>, cudaError_t (*)(Handle)>;

/// A stream of its own on the current card, and the time that calls take on it, by the card's clock.
class StreamTimer {
 public:
  using Call = std::function<void()>;

  StreamTimer();

  [[nodiscard]] cudaStream_t stream() const { return stream_.get(); }

  // Each gives the median seconds for one warm `call`, which queues its work on `stream()`.

  [[nodiscard]] double plain(const Call& call) const;
  /// Replays a graph of many calls, which leaves out the host's part in a launch.
  [[nodiscard]] double in_graph(const Call& call) const;

  /// What `call` queues on `stream()`, as a graph that is ready to launch.
  [[nodiscard]] Owned<cudaGraphExec_t> capture(const Call& call) const;

 private:
  [[nodiscard]] double seconds_of(const Call& work) const;
  [[nodiscard]] double median_seconds(const Call& work) const;

  Owned<cudaStream_t> stream_;
  Owned<cudaEvent_t> start_, end_;
};

}  // namespace indwell::bench
