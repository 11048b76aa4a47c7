#pragma once

#include <chrono>
#include <memory>
#include <string>

namespace indwell {

/// The tightest CPU quota, in cores, of this process's control groups and their ancestors; infinite if none
/// has one. Tests pass a `root` that holds their own /proc and /sys.
double container_quota(const std::string& root = "");

/// How many threads can run at once, given the caller's affinity and the container's CPU quota.
int available_threads();

/// How many threads a call may use, given its `RunOptions::threads`.
inline int allowed_threads(int requested) { return requested > 0 ? requested : available_threads(); }

/// Changes in the child of each `fork` after the first call. Unlike `getpid`, it takes no system call.
int fork_generation();

/// The calling thread and its helpers, for loops that last from a few microseconds up.
///
/// Helpers start when a loop first needs them, spin briefly between loops, then sleep, and end with the team.
/// Teams share nothing, so each calling thread has its own. Members claim a loop's indices and take over
/// those that others have not begun, so a loop never waits for a helper that has no core. The child of a
/// `fork` starts its own.
class Team {
 public:
  /// How long a helper spins: about as long as a sleep and a wake would take.
  static constexpr std::chrono::microseconds spin_time{100};

  /// `size` counts the calling thread.
  explicit Team(int size = 1);
  ~Team();
  Team(const Team&) = delete;
  Team& operator=(const Team&) = delete;

  [[nodiscard]] int size() const { return size_; }
  /// How many members take part in loops: at first, all.
  [[nodiscard]] int active() const { return active_; }
  void set_active(int members);

  /// Calls `body(index, member)` for each index below `count`. Returns when all have ended, and throws what
  /// one of them threw, if any did. `member` is below `active()`, and 0 on the calling thread. Each member
  /// gets the same run of indices in every loop of that count, unless it is late.
  template <class Body>
  void for_each(int count, const Body& body) {
    if (active_ == 1 || count <= 1) {
      for (int index = 0; index < count; ++index) body(index, 0);
    } else {
      share(count, &body, [](const void* erased, int index, int member) {
        (*static_cast<const Body*>(erased))(index, member);
      });
    }
  }

 private:
  using Call = void (*)(const void* body, int index, int member);
  class Crew;

  void share(int count, const void* body, Call call);
  void forget_crew_after_fork();

  int size_, active_;
  std::unique_ptr<Crew> crew_;
};

/// Finds how many members make repeated work fastest, by timing it with half and with twice as many now and
/// then. That depends on the caches and on what else is running, which no model knows.
class TeamTuner {
 public:
  using Clock = std::chrono::steady_clock;

  TeamTuner(int first_guess, int most) : best_(first_guess), members_(first_guess), most_(most) {}

  /// Told how much work, in any unit, ended at `now`. Returns how many members should do the next.
  int worked(double amount, Clock::time_point now);

 private:
  static constexpr int usual_rest = 16;

  void switch_to(int members);

  int best_, members_, most_;
  bool try_more_ = true;
  int rest_ = usual_rest;  ///< trial lengths to spend at `best_` before the next trial
  double best_speed_ = 0;
  double amount_ = -1;  ///< since `start_`; negative while a new size warms its caches
  Clock::time_point start_;
};

}  // namespace indwell
