#include "bench/matmul_gpu.hpp"

#include <fmt/format.h>

#include "bench/baselines/cuda/textbook.hpp"
#include "bench/cuda/cublas.hpp"
#include "bench/cuda/stream_timer.hpp"
#include "indwell/error.hpp"
#include "indwell/matmul.hpp"

namespace indwell::bench {
namespace {

/// What all shapes share.
struct Rig {
  explicit Rig(Device device) : card(device), current(device, nullptr), scope(device, timer.stream()) {}

  Device card;
  gpu::Scope current;  ///< so that the timer's stream is made on this card
  StreamTimer timer;
  gpu::Scope scope;
  std::optional<Cublas> cublas;
};

/// Times ways to do one product, with its data on the card.
class MatmulContest {
 public:
  MatmulContest(const Rig& rig, const MatmulCase& job)
      : rig_(rig),
        job_(job),
        a_(Matrix::copy_of(job.a(), rig.card)),
        b_(Matrix::copy_of(job.b(), rig.card)),
        c_(job.shape().m, job.shape().n, rig.card),
        on_host_(job.shape().m, job.shape().n) {}

  MatmulResult textbook(const char* name, TextbookKernel kernel) {
    return time(name, [&] { queue_textbook_product(rig_.scope, kernel, a_, b_, c_.data()); });
  }

  MatmulResult cublas(const Cublas& library) {
    return time("cublas", [&] { library.queue_product(a_, b_, c_.data()); });
  }

  MatmulResult product() {
    const RunOptions run{.device = rig_.card, .stream = rig_.timer.stream()};
    return time("indwell", [&] { matmul(strided(a_), strided(b_), strided(c_), {}, run); });
  }

 private:
  MatmulResult time(const char* name, const StreamTimer::Call& call) {
    const auto count = static_cast<std::size_t>(c_.size());
    // NaN, so that no rung passes on another's answer.
    gpu::check(cudaMemsetAsync(c_.data(), 0xFF, count * sizeof(float), rig_.scope.stream()));
    const double seconds = job_.shape().small() ? rig_.timer.in_graph(call) : rig_.timer.plain(call);
    rig_.scope.copy<float>(c_.data(), on_host_.data(), count);
    rig_.scope.wait();
    return job_.judge(name, rig_.card, seconds, on_host_);
  }

  const Rig& rig_;
  const MatmulCase& job_;
  Matrix a_, b_, c_, on_host_;
};

}  // namespace

GpuLadder gpu_ladder(Device card, const Skipped& skipped) {
  const auto rig = std::make_shared<Rig>(card);
  try {
    rig->cublas.emplace(rig->scope);
  } catch (const Error& problem) {
    skipped(fmt::format("cuBLAS, as {}", problem.what()));
  }
  return [rig, skipped](const MatmulCase& job) {
    MatmulContest contest(*rig, job);
    std::vector<MatmulResult> results;
    if (suits_textbook(job.a(), job.b())) {
      results = {contest.textbook("naive", TextbookKernel::naive),
                 contest.textbook("tiled-16", TextbookKernel::tiled_16),
                 contest.textbook("tiled-32", TextbookKernel::tiled_32)};
    } else {
      skipped(fmt::format("the textbook kernels on {}, which is too large for their indices",
                          job.shape().name()));
    }
    if (const std::optional<Cublas>& cublas = rig->cublas) results.push_back(contest.cublas(*cublas));
    results.push_back(contest.product());
    return results;
  };
}

MatmulResult time_on_gpu(const MatmulCase& job, Device card) {
  const Rig rig(card);
  return MatmulContest(rig, job).product();
}

}  // namespace indwell::bench
