#include "core/threads.hpp"

#include <pthread.h>
#include <sched.h>

#include <algorithm>
#include <atomic>
#include <cmath>
#include <cstdint>
#include <exception>
#include <filesystem>
#include <fstream>
#include <string>
#include <system_error>
#include <thread>
#include <utility>
#include <vector>

namespace indwell {
namespace {

using namespace std::chrono_literals;

/// The cores' worth of time that one control group grants, under version 2 or version 1.
double group_quota(const std::filesystem::path& group) {
  double quota = 0, period = 0;
  if (!(std::ifstream(group / "cpu.max") >> quota >> period)) {
    std::ifstream(group / "cpu.cfs_quota_us") >> quota;
    std::ifstream(group / "cpu.cfs_period_us") >> period;
  }
  return quota > 0 && period > 0 ? quota / period : INFINITY;
}

int allowed_cores() {
#ifdef __linux__
  cpu_set_t cores;
  if (sched_getaffinity(0, sizeof cores, &cores) == 0) return CPU_COUNT(&cores);
#endif
  return static_cast<int>(std::thread::hardware_concurrency());
}

void relax() {
#ifdef __x86_64__
  __builtin_ia32_pause();
#elif defined(__aarch64__)
  asm volatile("isb");
#endif
}

/// Lets one thread wait for a condition that others make true with sequentially consistent writes.
class Waiter {
 public:
  /// Spins, then sleeps. It never yields: unlike waking, that does not
  /// let the scheduler move it to a better core, and may cost a whole time slice.
  template <class Condition>
  void wait(Condition holds) {
    if (spin(holds)) return;
    const auto end = std::chrono::steady_clock::now() + Team::spin_time;
    while (std::chrono::steady_clock::now() < end) {
      if (spin(holds)) return;
    }
    for (asleep_ = 1; !holds(); asleep_ = 1) asleep_.wait(1);
    asleep_ = 0;
  }

  void wake() {
    if (asleep_ == 1 && asleep_.exchange(0) == 1) asleep_.notify_one();
  }

 private:
  template <class Condition>
  static bool spin(Condition holds) {
    for (int turn = 0; turn < 64; ++turn, relax()) {
      if (holds()) return true;
    }
    return false;
  }

  std::atomic<int> asleep_ = 0;
};

/// Two cache lines, as x86 CPUs fetch them in pairs.
constexpr std::size_t apart = 128;

/// The indices of a loop that one member has yet to begin.
class Share {
 public:
  void assign(int begin, int end) { range_.store({begin, end}, std::memory_order_release); }

  [[nodiscard]] bool any() const {
    const Range range = range_;
    return range.begin < range.end;
  }

  /// The owner takes from the front and others from the back. Negative if none is left.
  int take(bool front) {
    for (Range range = range_; range.begin < range.end;) {
      const Range rest = front ? Range{range.begin + 1, range.end} : Range{range.begin, range.end - 1};
      if (range_.compare_exchange_weak(range, rest)) return front ? range.begin : rest.end;
    }
    return -1;
  }

 private:
  struct alignas(8) Range {
    int begin, end;
  };
  std::atomic<Range> range_ = Range{0, 0};
};

}  // namespace

double container_quota(const std::string& root) {
  double quota = INFINITY;
  std::ifstream groups(root + "/proc/self/cgroup");
  for (std::string id, controllers, path; std::getline(groups, id, ':') &&
                                          std::getline(groups, controllers, ':') &&
                                          std::getline(groups, path);) {
    if (!controllers.empty() && ("," + controllers + ",").find(",cpu,") == std::string::npos) continue;
    std::filesystem::path group = root + (controllers.empty() ? "/sys/fs/cgroup" : "/sys/fs/cgroup/cpu");
    quota = std::min(quota, group_quota(group));
    for (const auto& name : std::filesystem::path(path).relative_path()) {
      quota = std::min(quota, group_quota(group /= name));
    }
  }
  return quota;
}

int available_threads() {
  static const double quota = std::ceil(container_quota());
  return std::max(1, static_cast<int>(std::min<double>(allowed_cores(), quota)));
}

int fork_generation() {
  static std::atomic<int> generation = 0;
  [[maybe_unused]] static const int registered = pthread_atfork(nullptr, nullptr, [] { ++generation; });
  return generation;
}

class Team::Crew {
 public:
  explicit Crew(int size) : members_(size) {}
  Crew(const Crew&) = delete;
  Crew& operator=(const Crew&) = delete;

  ~Crew() {
    closing_ = true;
    for (Member& member : members_) member.waiter.wake();
    for (std::thread& helper : helpers_) helper.join();
  }

  [[nodiscard]] bool left_behind_by_fork() const { return fork_generation() != generation_; }

  void run(int members, int count, const void* body, Call call) {
    hire(members - 1);
    loop_ = {body, call, members, count};
    unfinished_.store(count, std::memory_order_relaxed);
    const auto first = [&](std::int64_t member) { return static_cast<int>(member * count / members); };
    for (int member = members - 1; member >= 0; --member) {
      members_[member].share.assign(first(member), first(member + 1));
    }
    std::atomic_thread_fence(std::memory_order_seq_cst);
    for (int member = 1; member < members; ++member) members_[member].waiter.wake();
    finish(work_on(0, 0) + help_others(0));
    caller_.wait([&] { return unfinished_ == 0; });
    if (failed_) {
      failed_ = false;
      std::rethrow_exception(std::exchange(failure_, nullptr));
    }
  }

 private:
  struct alignas(apart) Member {
    Share share;
    alignas(apart / 2) Waiter waiter;
  };

  /// Helpers read this only while they hold an unfinished index, which keeps the caller from changing it.
  struct Loop {
    const void* body = nullptr;
    Call call = nullptr;
    int members = 0, count = 0;
  };

  void hire(int helpers) {
    try {
      while (can_hire_ && std::ssize(helpers_) < helpers) {
        helpers_.emplace_back(&Crew::serve, this, static_cast<int>(helpers_.size()) + 1);
      }
    } catch (const std::system_error&) {
      can_hire_ = false;  // The members that exist take over the others' shares.
    }
  }

  void serve(int member) {
    Member& self = members_[member];
    while (!closing_) {
      self.waiter.wait([&] { return self.share.any() || closing_; });
      const int done = work_on(member, member);
      if (done > 0) finish(loop_.count > loop_.members ? done + help_others(member) : done);
    }
  }

  /// Runs what is left of `owner`'s share, and returns how many indices that was.
  int work_on(int owner, int member) {
    for (int done = 0;; ++done) {
      const int index = members_[owner].share.take(owner == member);
      if (index < 0) return done;
      try {
        if (!failed_) loop_.call(loop_.body, index, member);
      } catch (...) {
        if (!failed_.exchange(true)) failure_ = std::current_exception();
      }
    }
  }

  int help_others(int member) {
    int done = 0;
    for (int next = 1; next < loop_.members; ++next) done += work_on((member + next) % loop_.members, member);
    return done;
  }

  void finish(int done) {
    if (unfinished_.fetch_sub(done) == done) caller_.wake();
  }

  alignas(apart) Loop loop_;
  alignas(apart) std::atomic<int> unfinished_ = 0;
  Waiter caller_;
  alignas(apart) std::vector<Member> members_;
  std::vector<std::thread> helpers_;
  std::exception_ptr failure_;
  int generation_ = fork_generation();
  std::atomic<bool> closing_ = false, failed_ = false;
  bool can_hire_ = true;
};

Team::Team(int size) : size_(std::max(size, 1)), active_(size_) {}

Team::~Team() { forget_crew_after_fork(); }

void Team::forget_crew_after_fork() {
  // The child of a fork has no helpers to join, and must not touch their handles.
  if (crew_ && crew_->left_behind_by_fork()) std::ignore = crew_.release();
}

void Team::set_active(int members) { active_ = std::clamp(members, 1, size_); }

void Team::share(int count, const void* body, Call call) {
  forget_crew_after_fork();
  if (!crew_) crew_ = std::make_unique<Crew>(size_);
  crew_->run(std::min(active_, count), count, body, call);
}

int TeamTuner::worked(double amount, Clock::time_point now) {
  constexpr auto trial_length = 1ms;
  constexpr int longest_rest = 128;
  constexpr double least_gain = 1.04;  // that more threads must bring to be worth their power
  if (most_ == 1) return 1;
  if (amount_ < 0) {
    amount_ = 0;
    start_ = now;
    return members_;
  }
  amount_ += amount;
  const bool on_trial = members_ != best_;
  // Rests are counted in steps too, as one step may outlast many trial lengths.
  if (now - start_ < trial_length * (on_trial ? 1 : rest_) || (!on_trial && amount_ < amount * rest_)) {
    return members_;
  }
  const double speed = amount_ / std::chrono::duration<double>(now - start_).count();
  if (on_trial) {
    const bool won = members_ > best_ ? speed > best_speed_ * least_gain : speed * least_gain > best_speed_;
    if (won) best_ = members_;
    if (!won) try_more_ = !try_more_;
    rest_ = won ? 2 : std::clamp(2 * rest_, usual_rest, longest_rest);
    switch_to(best_);
  } else {
    best_speed_ = speed;
    if (best_ == 1 || best_ == most_) try_more_ = best_ == 1;
    switch_to(try_more_ ? std::min(2 * best_, most_) : (best_ + 1) / 2);
  }
  return members_;
}

void TeamTuner::switch_to(int members) {
  members_ = members;
  amount_ = -1;
}

}  // namespace indwell
