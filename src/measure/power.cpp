#include "measure/power.hpp"

#include <future>
#include <thread>

#include "indwell/error.hpp"
#include "measure/stopwatch.hpp"

namespace indwell::measure {

void Ticks::add(double seconds, double joules) {
  if (previous_ && joules > *previous_) {
    last_ = {seconds, joules};
    if (rises_++ == 0) first_ = last_;
  }
  previous_ = joules;
}

double Ticks::watts() const {
  if (rises_ < 2) throw Error("the card's energy counter does not advance");
  return (last_.joules - first_.joules) / (last_.seconds - first_.seconds);
}

PowerMeter::PowerMeter(const std::function<EnergyCounter()>& open, PowerPlan plan) : plan_(plan) {
  try {
    counter_ = open();
  } catch (const Error& problem) {
    problem_ = problem.what();
    return;
  }
  idle_watts_ = watts_during([&] { std::this_thread::sleep_for(std::chrono::duration<double>(plan_.idle)); });
}

Sustained PowerMeter::sustain(const Work& work) {
  if (!counter_) return {work(plan_.unmetered_work), std::nullopt, problem_};
  work(plan_.ramp);
  double rate = 0;
  const double total_watts = watts_during([&] { rate = work(plan_.work); });
  return {rate, counter_ ? std::optional(Power{idle_watts_, total_watts}) : std::nullopt, problem_};
}

double PowerMeter::watts_during(const std::function<void()>& activity) {
  std::packaged_task<double(const std::stop_token&)> watch([&](const std::stop_token& stop) {
    const Stopwatch clock;
    Ticks ticks;
    while (!stop.stop_requested()) {
      const double joules = counter_();
      ticks.add(clock.seconds(), joules);
      std::this_thread::sleep_for(std::chrono::milliseconds(2));
    }
    return ticks.watts();
  });
  std::future<double> watts = watch.get_future();
  {
    const std::jthread watcher(std::move(watch));
    activity();
  }
  try {
    return watts.get();
  } catch (const Error& problem) {
    problem_ = problem.what();
    counter_ = nullptr;
    return 0;
  }
}

}  // namespace indwell::measure
