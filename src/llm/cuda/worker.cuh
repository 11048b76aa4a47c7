// The warps of a decode block that run the model.
#pragma once

#include "llm/cuda/endings.cuh"
#include "llm/cuda/head_splits.cuh"
#include "llm/cuda/products.cuh"
#include "llm/cuda/sampler.cuh"

namespace indwell::llm::resident {

template <bool HasRing>
class Worker {
 public:
  __device__ Worker(const Decode& job, Place place)
      : job_(job), model_(job.model), place_(place), sampler_(job), stopwatch_(job, place) {}

  __device__ void run() {
    Token token = job_.progress->token;
    bool ended = false;
#pragma unroll 1
    for (position_ = job_.first; position_ < job_.end && !ended; ++position_) {
      embed(position_ < job_.prompt_size ? job_.prompt[position_] : token);
#pragma unroll 1
      for (int layer = 0; layer < model_.shape.layers; ++layer) {
        project(layer);
        attend(layer);
        feed_forward(layer);
      }
      classify();
      if (job_.logits != nullptr) continue;
      if (job_.samples(position_)) {
        token = sampler_.sample(place_.fresh(), stopwatch_);
        ended = ends(job_, token);
        if (place_.thread == 0) place_.board().token = token;
        place_.sampled().give();
        stopwatch_.charge(Operation::sampling);
      }
      volatile Report& report = job_.reports[position_ - job_.first];
      if (block() == 0 && place_.thread == worker_threads - 1)
        report.biased_token = token + Report::token_bias;
      stopwatch_.report(report);
    }
    if (block() == 0 && place_.thread == 0) *job_.progress = {sampler_.draws(), token, ended};
  }

 private:
  /// Measured on an H100 and an H200, where anything from 200 to 500 does as well.
  static constexpr unsigned posting_cycles = 300;

  [[nodiscard]] __device__ Normed normed(Place place) const {
    return {&model_, (place.squares() + 4 * place.lane()).opaque()};
  }

  __device__ void project(int layer) {
    const Place place = place_.fresh();
    const int pairs = model_.shape.head_size / 2;
    const auto receive = [&] {
      if (layer > 0) read_normed(place, down, 2 * layer);
      meet();
    };
    multiply<qkv>(job_, place, feed_, layer, place.normed(), receive, [&](int task, int first) {
      const int pair = first + task;
      Turn turn{1, 0};
      if (2 * pair < model_.query_width() + model_.kv_width())
        turn = job_.cache.turns[pair + (position_ - quotient(pair, pairs)) * pairs];
      return Turned{normed(place), turn, gpu::opaque(job_.mail.results[qkv] + 2 * pair), round_ + 1};
    });
    ++round_;
    stopwatch_.charge(Operation::qkv);
  }

  __device__ void attend(int layer) {
    for_each_split(job_, place_.fresh(), layer, position_,
                   [&](const auto& split) { split.work(feed_, layer, stopwatch_); });
    add_to_residual<output>(layer, job_.mail.attended);
    stopwatch_.charge(Operation::output);
  }

  __device__ void feed_forward(int layer) {
    const Place place = place_.fresh();
    const auto receive = [&] {
      read_normed(place, output, 2 * layer + 1);
      meet();
    };
    multiply<gate_up>(job_, place, feed_, layer, place.normed(), receive, [&](int task, int first) {
      return Gated{normed(place), gpu::opaque(job_.mail.results[gate_up] + first + task), round_};
    });
    stopwatch_.charge(Operation::gate_up);
    add_to_residual<down>(layer, job_.mail.results[gate_up]);
    stopwatch_.charge(Operation::down);
  }

  template <Stage Which>
  __device__ void add_to_residual(int layer, const unsigned* inputs) {
    const Place place = place_.fresh();
    const auto receive = [&] {
      stopwatch_.begin_waiting();
      pad<1>(place, place.unnormed(job_.plan), model_.stages[Which].units);
      gpu::hold_back(posting_cycles);
#pragma unroll 1
      for (int unit = place.thread; unit < model_.stages[Which].units; unit += worker_threads)
        (place.unnormed(job_.plan) + 4 * unit).store(collect_unit(inputs, unit));
      meet();
    };
    multiply<Which>(job_, place, feed_, layer, place.unnormed(job_.plan), receive, [&](int task, int first) {
      const gpu::Shared residual = (place.residuals(job_.plan) + task).opaque();
      return Added{residual, place.warp() <= task ? residual.load() : 0,
                   gpu::opaque(job_.mail.results[Which] + first + task), round_};
    });
  }

  /// Leaves the block's logits in shared memory, and each warp's summary on the board.
  __device__ void classify() {
    const Place place = place_.fresh();
    const auto receive = [&] {
      read_normed(place, down, 2 * model_.shape.layers);
      meet();
    };
    if (!job_.classifies(position_)) return receive();  // Every round of the mail must be read.
    sampler_.prepare(place);
    multiply<classifier>(job_, place, feed_, 0, place.normed(), receive, [&](int task, int) {
      return Scored{place.unnormed(job_.plan) + (2 * task + place.lane() / 16)};
    });

    const float mean_square =
        gpu::sum_lanes(total(gpu::load4(place.board().squares + 4 * place.lane()))) * model_.reciprocal_width;
    const float factor = norm_factor(mean_square, model_.norm_epsilon);
    const Share share = place.board().shares[classifier];
    const int count = min(2 * share.count, model_.shape.vocabulary - 2 * share.first);
    float* logits = place.unnormed(job_.plan).pointer();
    Summary summary;
    gpu::sync_warp();
#pragma unroll 1
    for (int index = 2 * (place.warp() + place.lane() / 2 * worker_warps) + place.lane() % 2; index < count;
         index += worker_threads) {
      const Token token = 2 * share.first + index;
      const float logit = logits[index] = logits[index] * factor + 0.0F;  // Zeros of both signs tie.
      if (job_.logits != nullptr)
        job_.logits[std::int64_t{position_ - job_.first} * model_.shape.vocabulary + token] = logit;
      const unsigned rank = isfinite(logit) ? gpu::rank_of(logit) : Summary::not_finite;
      summary.add({rank, static_cast<unsigned>(token), rank});
    }
    if (job_.logits != nullptr) return Workers::sync();
    summary = summary.of_warp();
    if (place.lane() == 0) place.board().summaries[place.warp()] = summary;
    place.worked().give();
    stopwatch_.charge(Operation::classifier);
  }

  __device__ void meet() {
    Workers::sync();
    stopwatch_.end_waiting();
  }

  [[nodiscard]] __device__ float4 collect_unit(const unsigned* mail, int unit) const {
    const gpu::Words<4> words = gpu::collect<4>(mail + 4 * unit, round_);
    return {words[0], words[1], words[2], words[3]};
  }

  __device__ void read_normed(Place place, Stage source, int half) {
    stopwatch_.begin_waiting();
    gpu::hold_back(posting_cycles);
    fill_normed(place, half, [&](int unit) { return collect_unit(job_.mail.results[source], unit); });
  }

  /// Applies the norm's gains, and leaves its factor to the product.
  template <class Source>
  __device__ void fill_normed(Place place, int half, Source source) const {
    const auto* gains = reinterpret_cast<const float4*>(model_.gains + half * model_.padded_width);
    const int units = model_.stages[qkv].units;
    pad<2>(place, place.normed(), units);
    float squares = 0;
#pragma unroll 1
    for (int unit = place.thread; unit < units; unit += worker_threads) {
      const float4 gain = __ldg(gains + unit), x = source(unit);
      (place.normed() + 4 * unit).store(float4{x.x * gain.x, x.y * gain.y, x.z * gain.z, x.w * gain.w});
      squares += (x.x * x.x + x.y * x.y) + (x.z * x.z + x.w * x.w);
    }
    squares = gpu::sum_lanes(squares, 4);
    if ((place.thread & 3) == 0) place.board().squares[place.thread >> 2] = squares;
  }

  __device__ void embed(Token token) {
    const Place place = place_.fresh();
    const Share mine = place.board().shares[output];
    fill_normed(place, 0, [&](int unit) {
      const float4 x = load_any_unit(model_.embedding, model_.embedding.row(0, token), unit);
      const float values[] = {x.x, x.y, x.z, x.w};
#pragma unroll
      for (int i = 0; i < 4; ++i) {
        if (const int task = 4 * unit + i - mine.first; task >= 0 && task < mine.count)
          (place.residuals(job_.plan) + task).store(values[i]);
      }
      return x;
    });
    stopwatch_.charge(Operation::sampling);
    stopwatch_.begin_waiting();
  }

  const Decode& job_;
  const Model& model_;
  Place place_;
  Feed<HasRing> feed_;
  Sampler sampler_;
  Stopwatch stopwatch_;
  int position_ = 0;
  int round_ = 0;  ///< layers whose queries have been posted
};

}  // namespace indwell::llm::resident
