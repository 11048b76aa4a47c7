#include "core/threads.hpp"

#include <gtest/gtest.h>
#include <sched.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <filesystem>
#include <fstream>
#include <functional>
#include <latch>
#include <optional>
#include <thread>
#include <vector>

#include "core/simd.hpp"

namespace indwell {
namespace {

using namespace std::chrono_literals;

bool visits_each_index_once(Team& team, int count) {
  std::vector<int> visits(count);
  team.for_each(count, [&](int index, int member) { visits[index] += member < team.active() ? 1 : 2; });
  return std::ranges::count(visits, 1) == count;
}

/// Returns only if all members run `body` at the same time.
void meet(Team& team, const std::function<void()>& body = [] {}) {
  std::latch all_here(team.active());
  team.for_each(team.active(), [&](int, int) {
    all_here.arrive_and_wait();
    body();
  });
}

TEST(Team, VisitsEachIndexOnceAtAnySize) {
  Team team(7);
  for (int loop = 0; loop < 3000; ++loop) {
    team.set_active(loop % 9);
    ASSERT_TRUE(visits_each_index_once(team, loop % 23));
  }
}

TEST(Team, HelpersWakeFromSleep) {
  Team team(4);
  std::atomic<int> arrivals = 0;
  for (const auto pause : {0ms, 5ms, 5ms}) {
    std::this_thread::sleep_for(pause);
    meet(team, [&] { ++arrivals; });
  }
  EXPECT_EQ(arrivals, 12);
}

TEST(Team, PassesOnAHelpersExceptionAndGoesOn) {
  Team team(3);
  const auto fail_on_helpers = [caller = std::this_thread::get_id()] {
    if (std::this_thread::get_id() != caller) throw std::length_error("helper");
  };
  EXPECT_THROW(meet(team, fail_on_helpers), std::length_error);
  EXPECT_TRUE(visits_each_index_once(team, 100));
}

TEST(Team, OldAndNewTeamsWorkAfterFork) {
  std::optional<Team> inherited(3);
  meet(*inherited);
  const pid_t child = fork();
  if (child == 0) {
    alarm(20);
    Team fresh(3);
    meet(fresh);
    meet(*inherited);
    const bool works = visits_each_index_once(*inherited, 100);
    inherited.reset();
    _exit(works ? 0 : 1);
  }
  int status = -1;
  ASSERT_EQ(waitpid(child, &status, 0), child);
  EXPECT_EQ(status, 0);
  EXPECT_TRUE(visits_each_index_once(*inherited, 100));
}

TEST(Team, HelpersStartWithTheCallersFloatMode) {
  const auto count_flushing = [] {
    std::atomic<int> flushing = 0;
    Team team(3);
    meet(team, [&] {
      const volatile float smallest_normal = std::numeric_limits<float>::min();
      if (smallest_normal / 4 == 0) ++flushing;
    });
    return flushing.load();
  };
  {
    const FlushDenormals flush;
    EXPECT_EQ(count_flushing(), 3);
  }
  EXPECT_EQ(count_flushing(), 0);
}

TEST(AvailableThreads, FollowsAffinity) {
  std::thread([] {
    cpu_set_t one_core;
    CPU_ZERO(&one_core);
    CPU_SET(sched_getcpu(), &one_core);
    ASSERT_EQ(sched_setaffinity(0, sizeof one_core, &one_core), 0);
    EXPECT_EQ(available_threads(), 1);
  }).join();
}

TEST(AvailableThreads, FindsTheTightestQuotaOfEitherVersion) {
  const std::string root = testing::TempDir() + "indwell-quota-" + std::to_string(getpid());
  const auto write = [&](const std::string& name, const char* text) {
    std::filesystem::create_directories(std::filesystem::path(root + name).parent_path());
    std::ofstream(root + name) << text << '\n';
  };
  write("/proc/self/cgroup", "0::/pod/job");
  write("/sys/fs/cgroup/pod/job/cpu.max", "max 100000");
  EXPECT_EQ(container_quota(root), INFINITY);
  write("/sys/fs/cgroup/pod/cpu.max", "250000 100000");
  write("/sys/fs/cgroup/cpu.max", "400000 100000");
  EXPECT_EQ(container_quota(root), 2.5);

  write("/proc/self/cgroup", "3:cpuset:/pod\n2:cpu,cpuacct:/docker/1");
  write("/sys/fs/cgroup/cpu/cpu.cfs_period_us", "50000");
  write("/sys/fs/cgroup/cpu/cpu.cfs_quota_us", "-1");
  EXPECT_EQ(container_quota(root), INFINITY);
  write("/sys/fs/cgroup/cpu/cpu.cfs_quota_us", "150000");
  EXPECT_EQ(container_quota(root), 3);
  std::filesystem::remove_all(root);
}

TEST(TeamTuner, SpendsItsTimeAtTheFastestSizeAsThatChanges) {
  for (const int first_guess : {1, 16}) {
    TeamTuner tuner(first_guess, 16);
    TeamTuner::Clock::time_point now;
    int members = first_guess;
    for (const int fastest : {4, 16, 1}) {
      int steps_at_fastest = 0;
      for (int step = 0; step < 20'000; ++step) {
        now += 100us * std::max(members / fastest, fastest / members);
        members = tuner.worked(1, now);
        steps_at_fastest += members == fastest ? 1 : 0;
      }
      EXPECT_GT(steps_at_fastest, 18'000) << "from " << first_guess << " to " << fastest;
    }
  }
}

}  // namespace
}  // namespace indwell
