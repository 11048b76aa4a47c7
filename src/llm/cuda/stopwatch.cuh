#pragma once

#include "llm/cuda/block.cuh"

namespace indwell::llm::resident {

/// Charges the time of the grid's first thread to operations, and to waiting.
class Stopwatch {
 public:
  __device__ Stopwatch(const Decode& job, Place place) : job_(job), place_(place) {
    if (on()) laps() = {.cycles = {}, .cycle = gpu::cycles(), .nanosecond = gpu::nanoseconds()};
  }

  // These two have no branch, as they stand where the grid waits for every one.
  __device__ void begin_waiting() { gpu::read_cycles_if(threadIdx.x == 0, wait_start_); }
  __device__ void end_waiting() {
    gpu::obey_barrier(place_.start.plus_bytes(offsetof(Board, idle)).address());
    gpu::read_cycles_if(threadIdx.x == 0, wait_end_);
  }

  /// The time since the last call was this operation's, apart from any wait.
  __device__ void charge(Operation operation) {
    const unsigned waited = wait_end_ - wait_start_;
    wait_start_ = wait_end_ = 0;
    if (!on()) return;
    const unsigned now = gpu::cycles();
    laps().cycles[static_cast<int>(operation)] += now - laps().cycle - waited;
    laps().cycles[static_cast<int>(Operation::waiting)] += waited;
    laps().cycle = now;
  }

  /// Reports the time since the last report.
  __device__ void report(volatile Report& report) const {
    if (!on()) return;
    const unsigned now = gpu::nanoseconds();
    report.nanoseconds = max(now - laps().nanosecond, 1U);
    laps().nanosecond = now;
    for (int index = 0; index < operation_count; ++index) {
      report.cycles[index] = max(laps().cycles[index], 1U);
      laps().cycles[index] = 0;
    }
  }

 private:
  [[nodiscard]] __device__ Laps& laps() const { return place_.board().laps; }
  [[nodiscard]] __device__ bool on() const {
    return __builtin_expect(job_.profile && block() == 0 && threadIdx.x == 0, false);
  }

  const Decode& job_;
  Place place_;
  unsigned wait_start_ = 0, wait_end_ = 0;
};

}  // namespace indwell::llm::resident
