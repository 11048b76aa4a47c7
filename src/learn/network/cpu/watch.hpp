#pragma once

#include <algorithm>

#include "core/cancel.hpp"
#include "core/simd.hpp"
#include "core/threads.hpp"
#include "indwell/device.hpp"
#include "learn/network/cpu/pass.hpp"

namespace indwell::network::cpu {

/// In multiply-adds: the most work between two calls of `Watch::worked`, about 30 ms on one thread.
constexpr double longest_stretch = 1 << 30;

/// How many threads a job of so many multiply-adds may use, given that each takes time to start.
inline int threads_for(double work, const RunOptions& run) {
  constexpr double repays_a_start = 10e6;
  if (work < 2 * repays_a_start) return 1;
  return static_cast<int>(std::min<double>(work / repays_a_start, allowed_threads(run.threads)));
}

/// Attends to the caller during a job, and keeps its team at the fastest size. Denormals are flushed while
/// this lives, also in the helpers, which start with their creator's mode, but not in the caller's callbacks.
class Watch {
 public:
  Watch(const RunOptions& run, Team& team) : run_(run), team_(team), tuner_(team.active(), team.size()) {
    poll();
  }

  /// Counts multiply-adds, and looks at the clock once they are worth more than that costs.
  void worked(double work) {
    unreported_work_ += work;
    if (unreported_work_ < 1e6) return;
    now_ = Clock::now();
    team_.set_active(tuner_.worked(unreported_work_, now_));
    unreported_work_ = 0;
    if (now_ - last_poll_ >= std::chrono::milliseconds(80)) poll();
  }

  void end_epoch(int done, int total, double loss, bool last) {
    if (!run_.progress || (!last && now_ - last_progress_ < std::chrono::milliseconds(50))) return;
    last_progress_ = now_;
    const FlushDenormals callers_mode(false);
    run_.progress(done, total, loss);
  }

 private:
  using Clock = TeamTuner::Clock;

  void poll() {
    if (!run_.cancelled) return;
    last_poll_ = now_;
    const FlushDenormals callers_mode(false);
    obey(run_.cancelled);
  }

  FlushDenormals flush_;
  const RunOptions& run_;
  Team& team_;
  TeamTuner tuner_;
  double unreported_work_ = 0;
  Clock::time_point now_ = Clock::now(), last_poll_ = now_, last_progress_ = now_;
};

/// Calls `body(chunk, member)` on each `size` of the rows, in stretches between which `watch` gets its turn.
template <class Body>
void for_each_chunk(Selection rows, int size, double row_work, Team& team, Watch& watch, Body body) {
  const int chunks = ceil_div(rows.count, size);
  const int chunks_each = std::max(1, static_cast<int>(longest_stretch / 8 / (size * row_work)));
  for (int done = 0; done < chunks;) {
    const int count = std::min(chunks_each * team.active(), chunks - done);
    team.for_each(count, [&](int index, int member) {
      const int first = (done + index) * size;
      body(rows.part(first, std::min(size, rows.count - first)), member);
    });
    done += count;
    watch.worked(row_work * size * count);
  }
}

}  // namespace indwell::network::cpu
