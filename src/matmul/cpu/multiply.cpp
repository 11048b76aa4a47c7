// Shares a product among threads. Each part is computed by one of them from start to end, and shares nothing.
#include <algorithm>
#include <chrono>
#include <memory>
#include <vector>

#include "core/cancel.hpp"
#include "core/threads.hpp"
#include "matmul/cpu/partition.hpp"
#include "matmul/layout.hpp"

namespace indwell::product {
namespace cpu {
namespace {

using Clock = std::chrono::steady_clock;
using namespace std::chrono_literals;

/// The least work that repays a helper that is spinning, and one that must be woken.
constexpr double warm_helper_cycles = 8'000, cold_helper_cycles = 100'000;
constexpr double short_product_cycles = 1e7;

/// What a calling thread keeps from one product to the next.
struct Workshop {
  std::unique_ptr<Team> team;
  std::vector<Scratch> scratches = std::vector<Scratch>(1);  ///< one for each member
  Scratch partial_sums;
  Clock::time_point last_shared;
  int cores = 0;
};

class Job {
 public:
  /// Takes the thread's workshop away, so that `cancelled` may itself multiply.
  explicit Job(const RunOptions& run)
      : run_(run), shop_(kept ? std::move(kept) : std::make_unique<Workshop>()) {}
  ~Job() { kept = std::move(shop_); }
  Job(const Job&) = delete;
  Job& operator=(const Job&) = delete;

  void multiply(const Product& product) {
    const Plan plan = plan_for(product, kernels_);
    const std::int64_t slices = depth_slices(plan);
    if (slices == 1) return run(plan);
    for (std::int64_t index = 0; index < product.batch(); ++index) {
      multiply_in_slices(matrices(plan.product, index, 1), slices);
    }
  }

 private:
  /// The slices are a batch of products, and their sum is a row of ones times those.
  void multiply_in_slices(const Product& product, std::int64_t slices) {
    static constexpr float one = 1;
    const std::int64_t rows = product.rows(), cols = product.cols(), size = rows * cols;
    const std::int64_t depth = product.depth() / slices, rest = product.depth() % slices;
    float* sums = shop_->partial_sums.reserve(slices * size);

    Product sliced{
        product.a.block(0, 0, rows, depth), product.b.block(0, 0, depth, cols), {sums, rows, cols}, {}};
    sliced.a.batch = sliced.b.batch = sliced.c.batch = slices;
    sliced.a.batch_stride = depth * product.a.col_stride;
    sliced.b.batch_stride = depth * product.b.row_stride;
    run(plan_for(sliced, kernels_));
    if (const std::int64_t first = slices * depth; rest > 0) {
      const Product remainder{product.a.block(0, first, rows, rest),
                              product.b.block(first, 0, rest, cols),
                              {sums, rows, cols},
                              {.beta = 1}};
      run(plan_for(remainder, kernels_));
    }

    const Strided<const float> ones{&one, 1, slices, 0, 0, rows, 0},
        stacked{sums, slices, cols, size, 1, rows, cols};
    const Strided<float>& c = product.c;
    const Strided<float> row_by_row{c.data, 1, cols, 0, c.col_stride, rows, c.row_stride};
    run(plan_for(folded({ones, stacked, row_by_row, product.options}), kernels_));
  }

  void run(const Plan& plan) {
    const double too_short_to_cut = run_.threads == 1 ? short_product_cycles : 2 * warm_helper_cycles;
    if (plan.cycles < too_short_to_cut) return compute(plan.product, plan.order, 0);
    const Clock::time_point start = Clock::now();
    if (last_poll_ == Clock::time_point{}) last_poll_ = start;
    const int threads = threads_for(plan.cycles, start - shop_->last_shared < Team::spin_time);
    Team& team = team_of(threads);
    const Partition partition(plan, kernels_, threads);
    for (std::int64_t depth = 0; depth < plan.product.depth(); depth += partition.stretch()) {
      team.for_each(partition.count(), [&](int index, int member) {
        if (member == 0 && run_.cancelled) poll();
        compute(partition.part(index, depth), plan.order, member);
      });
    }
    shop_->last_shared = Clock::now();
  }

  int threads_for(double cycles, bool warm) {
    const double useful = cycles / (warm ? warm_helper_cycles : cold_helper_cycles);
    if (useful < 2) return 1;
    // Counting the cores takes a system call, which a stream of short products can do without.
    if (shop_->cores == 0 || !warm || cycles > short_product_cycles) shop_->cores = available_threads();
    return static_cast<int>(std::min<double>(useful, run_.threads > 0 ? run_.threads : shop_->cores));
  }

  void compute(const Product& part, Order order, int member) {
    const FlushDenormals keep_them(false);
    kernels_.multiply(part, order, shop_->scratches[member]);
  }

  Team& team_of(int threads) {
    std::unique_ptr<Team>& team = shop_->team;
    if (!team || team->size() < threads) {
      team = std::make_unique<Team>(std::max(threads, shop_->cores));
      shop_->scratches.resize(team->size());
    }
    team->set_active(threads);
    return *team;
  }

  void poll() {
    const Clock::time_point now = Clock::now();
    if (now - last_poll_ < 50ms) return;
    last_poll_ = now;
    obey(run_.cancelled);
  }

  static thread_local std::unique_ptr<Workshop> kept;

  const RunOptions& run_;
  const Kernels kernels_ = with_simd_level([](auto level) { return kernels<decltype(level)::value>(); });
  std::unique_ptr<Workshop> shop_;
  Clock::time_point last_poll_;
};

thread_local std::unique_ptr<Workshop> Job::kept;

}  // namespace

float* Scratch::reserve(std::int64_t count) {
  if (memory_.size() < count) memory_ = Matrix(count, 1);
  return memory_.data();
}

}  // namespace cpu

void multiply_on_cpu(const Product& product, const RunOptions& run) {
  if (product.depth() > 0) return cpu::Job(run).multiply(product);
  static constexpr float zero = 0;
  const std::int64_t batch = product.batch();
  cpu::Job(run).multiply({{&zero, product.rows(), 1, 0, 0, batch, 0},
                          {&zero, 1, product.cols(), 0, 0, batch, 0},
                          product.c,
                          product.options});
}

}  // namespace indwell::product
