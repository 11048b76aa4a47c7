#include "measure/power.hpp"

#include <gtest/gtest.h>
#include <rapidcheck/gtest.h>

#include <atomic>
#include <cmath>
#include <map>
#include <thread>

#include "measure/nvml.hpp"

namespace indwell::measure {
namespace {

constexpr PowerPlan quick{.idle = 0.01, .ramp = 1, .work = 2, .unmetered_work = 3};

RC_GTEST_PROP(Ticks, FindThePowerWhateverTheCountersPeriodAndPhase, ()) {
  const int period = *rc::gen::inRange(20, 101), phase = *rc::gen::inRange(0, 100);
  const double watts = *rc::gen::inRange(1, 700);
  Ticks ticks;
  for (int ms = 0; ms < 450; ++ms) {
    const int last_update = (ms + phase) / period * period;
    ticks.add(1e-3 * ms, 1e6 + 1e-3 * watts * last_update);
  }
  RC_ASSERT(std::abs(ticks.watts() / watts - 1) < 1e-6);
}

TEST(PowerMeter, MeasuresIdleBeforeTheWorkAndTotalDuringIt) {
  // Each reading is one joule more when idle, and a million more at work, which no jitter can confuse.
  std::atomic<int> readings = 0;
  std::atomic<double> step = 1;
  double joules = 0;
  const auto counter = [&] { return ++readings, joules += step; };
  // A busy machine may give the watcher too few turns.
  for (PowerPlan plan = quick; plan.idle < 30; plan.idle *= 4) {
    step = 1;
    PowerMeter meter([&] { return counter; }, plan);
    std::vector<double> asked;
    const Sustained result = meter.sustain([&](double seconds) {
      step = 1e6;
      asked.push_back(seconds);
      for (const int start = readings; seconds == plan.work && readings < start + 5;)
        std::this_thread::yield();
      return 10 * seconds;
    });
    if (!result.power) continue;
    EXPECT_EQ(asked, std::vector({plan.ramp, plan.work}));
    EXPECT_EQ(result.units_per_second, 20);
    EXPECT_GT(result.power->idle_watts, 0);
    EXPECT_GT(result.power->delta_watts(), 100 * result.power->idle_watts);
    return;
  }
  FAIL() << "no power was measured";
}

TEST(PowerMeter, SaysWhyThereIsNoPowerAndGivesTheRate) {
  const auto problem_with = [](const std::function<EnergyCounter()>& open) {
    const Sustained result = PowerMeter(open, quick).sustain([](double seconds) { return seconds; });
    EXPECT_FALSE(result.power);
    EXPECT_EQ(result.units_per_second, quick.unmetered_work);
    return result.problem;
  };
  EXPECT_EQ(problem_with([] { return energy_counter(Device::cpu()); }),
            "NVML measures only NVIDIA GPUs, and this ran on the CPU");
  EXPECT_EQ(problem_with([] { return [] { return 5.0; }; }), "the card's energy counter does not advance");
}

/// Stands in for NVML, with two cards, of which only the second counts energy.
struct MockNvml {
  static inline int users = 0, start_status = 0;
  static inline std::map<std::string, unsigned long long> millijoules{{"GPU-old", 0}, {"GPU-new", 1500}};

  static const char* describe(int status) { return status == 3 ? "Not Supported" : "Other"; }
  static int start() { return users += start_status == 0 ? 1 : 0, start_status; }
  static int shut_down() { return --users, 0; }

  static int find_card(const char* uuid, void** card) {
    if (!millijoules.contains(uuid)) return 6;
    *card = &millijoules[uuid];
    return 0;
  }

  static int read(void* card, unsigned long long* energy) {
    *energy = *static_cast<unsigned long long*>(card);
    return *energy > 0 ? 0 : 3;
  }

  static EnergyCounter open(const std::string& uuid, const std::string& missing = "") {
    std::map<std::string, void*> functions{
        {"nvmlErrorString", reinterpret_cast<void*>(describe)},
        {"nvmlInit_v2", reinterpret_cast<void*>(start)},
        {"nvmlShutdown", reinterpret_cast<void*>(shut_down)},
        {"nvmlDeviceGetHandleByUUID", reinterpret_cast<void*>(find_card)},
        {"nvmlDeviceGetTotalEnergyConsumption", reinterpret_cast<void*>(read)}};
    functions.erase(missing);
    return nvml_energy_counter(uuid, [&](const char* name) { return functions[name]; });
  }
};

TEST(Nvml, ReadsTheNamedCardsJoulesAndShutsDown) {
  {
    const EnergyCounter counter = MockNvml::open("GPU-new");
    EXPECT_EQ(counter(), 1.5);
    EXPECT_EQ(MockNvml::users, 1);
  }
  EXPECT_EQ(MockNvml::users, 0);
}

TEST(Nvml, NamesWhatIsMissing) {
  const auto problem_with = [](const std::string& uuid, const std::string& missing = "") {
    return PowerMeter([&] { return MockNvml::open(uuid, missing); })
        .sustain([](double) { return 1; })
        .problem;
  };
  EXPECT_EQ(problem_with("GPU-old"), "NVML cannot read this card's energy counter (Not Supported)");
  EXPECT_EQ(problem_with("GPU-other"), "NVML does not list this card (Other)");
  EXPECT_EQ(problem_with("GPU-new", "nvmlDeviceGetTotalEnergyConsumption"),
            "NVML has no nvmlDeviceGetTotalEnergyConsumption; update the NVIDIA driver");
  MockNvml::start_status = 9;
  EXPECT_EQ(problem_with("GPU-new"), "NVML does not start (Other)");
  MockNvml::start_status = 0;
  EXPECT_EQ(MockNvml::users, 0);
}

}  // namespace
}  // namespace indwell::measure
