#include "bench/cuda/stream_timer.hpp"

#include <algorithm>

#include "measure/stopwatch.hpp"

namespace indwell::bench {
namespace {

/// How long one timed run should last, if a call is shorter.
constexpr double run_seconds = 2e-3;

template <class Handle, class... Arguments>
Owned<Handle> create(cudaError_t (*make)(Handle*, Arguments...), cudaError_t (*destroy)(Handle),
                     std::type_identity_t<Arguments>... arguments) {
  Handle handle = nullptr;
  gpu::check(make(&handle, arguments...));
  return {handle, destroy};
}

Owned<cudaEvent_t> create_event() {
  return create(cudaEventCreateWithFlags, cudaEventDestroy, cudaEventDefault);
}

int calls_in_a_run(double seconds_each) {
  return static_cast<int>(std::clamp(run_seconds / seconds_each, 1.0, 200.0));
}

}  // namespace

StreamTimer::StreamTimer()
    : stream_(create(cudaStreamCreateWithFlags, cudaStreamDestroy, cudaStreamNonBlocking)),
      start_(create_event()),
      end_(create_event()) {}

double StreamTimer::seconds_of(const Call& work) const {
  gpu::check(cudaEventRecord(start_.get(), stream()));
  work();
  gpu::check(cudaEventRecord(end_.get(), stream()));
  gpu::check(cudaEventSynchronize(end_.get()));
  float milliseconds = 0;
  gpu::check(cudaEventElapsedTime(&milliseconds, start_.get(), end_.get()));
  return 1e-3 * milliseconds;
}

double StreamTimer::median_seconds(const Call& work) const {
  return measure::median_of(9, 0.25, [&] { return seconds_of(work); });
}

double StreamTimer::plain(const Call& call) const {
  call();
  const double once = seconds_of(call);
  if (once > 0.1) return once;
  const int calls = calls_in_a_run(once);
  return median_seconds([&] {
           for (int i = 0; i < calls; ++i) call();
         }) /
         calls;
}

Owned<cudaGraphExec_t> StreamTimer::capture(const Call& call) const {
  gpu::check(cudaStreamBeginCapture(stream(), cudaStreamCaptureModeRelaxed));
  call();
  cudaGraph_t captured = nullptr;
  gpu::check(cudaStreamEndCapture(stream(), &captured));
  const Owned<cudaGraph_t> graph(captured, cudaGraphDestroy);
  return create(cudaGraphInstantiateWithFlags, cudaGraphExecDestroy, graph.get(), 0);
}

double StreamTimer::in_graph(const Call& call) const {
  // Code loads on first use, which must not be inside a capture.
  call();
  const int calls = calls_in_a_run(seconds_of(call));
  const Owned<cudaGraphExec_t> runnable = capture([&] {
    for (int i = 0; i < calls; ++i) call();
  });
  const auto replay = [&] { gpu::check(cudaGraphLaunch(runnable.get(), stream())); };
  replay();
  return median_seconds(replay) / calls;
}

}  // namespace indwell::bench
