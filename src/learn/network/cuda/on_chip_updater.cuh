#pragma once

#include "learn/network/cuda/on_chip_block.cuh"
#include "learn/network/cuda/steps.cuh"

namespace indwell::network::resident {

/// The workers' part in a step, after the pass.
template <Exchange Kind>
class Updater : Block {
 public:
  __device__ explicit Updater(const Block& block)
      : Block(block),
        start_(Kind == Exchange::none ? 0 : team * plan.share),
        size_(min(plan.share, run.trained_count - start_)) {}

  __device__ void resume() const {
    copy(in_slice(run.parameters), shared, run.image_size);
    if (moments() > 0) copy(in_slice(run.first_moments) + start_, shared + plan.first_moments, size_);
    if (moments() > 1) copy(in_slice(run.second_moments) + start_, shared + plan.second_moments, size_);
  }

  __device__ void pause() const {
    if (Kind != Exchange::l2 && team == 0) copy(shared, in_slice(run.parameters), run.image_size);
    if (moments() > 0) copy(shared + plan.first_moments, in_slice(run.first_moments) + start_, size_);
    if (moments() > 1) copy(shared + plan.second_moments, in_slice(run.second_moments) + start_, size_);
  }

  /// Moves this block's share of the parameters, and returns their penalty.
  __device__ __forceinline__ float step(const StepFactors factors, float rate,
                                        gpu::GridBarrier<Workers>& grid) {
    constexpr bool replicated = Kind != Exchange::none;
    Workers::sync();
    if (Kind == Exchange::cluster) {
      exchange_gradients();
    } else if (replicated) {
      if (plan.planes > 0 && team < plan.replicas) publish_gradients();
      grid.sync();
      collect_gradients();
      Workers::sync();
    }
    const gpu::Shared gradients = memory + (replicated ? plan.part_sums : plan.gradients);
    const int count = replicated ? plan.parts : plan.planes,
              stride = replicated ? plan.share : run.image_size;
    float penalty = 0;
    with_rule(run.course.stepper.rule(), [&](auto rule) {
      constexpr Rule kind = decltype(rule)::value;
#pragma unroll 1
      for (int i = 4 * thread(); i < size_; i += 4 * Workers::threads) {
        const gpu::Shared first = memory + plan.first_moments + i, second = memory + plan.second_moments + i;
        Quartet quartet{(memory + start_ + i).load4()};
        if (moment_count(kind) > 0) quartet.first = first.load4();
        if (moment_count(kind) > 1) quartet.second = second.load4();
        penalty +=
            quartet.update<kind>(run, start_ + i, sum_planes(gradients + i, count, stride), factors, rate);
        if (moment_count(kind) > 0) first.store(quartet.first);
        if (moment_count(kind) > 1) second.store(quartet.second);
        keep(start_ + i, quartet.parameters);
      }
    });
    if (Kind == Exchange::cluster) mailbox(1).wait(rounds_++);
    return penalty;
  }

  /// Starts to fetch what the other teams have updated.
  __device__ __forceinline__ void start_reload() const {
    const float* parameters = in_slice(run.parameters);
    // Each replica starts at its own share, or they would all queue at the same part of the L2 cache.
    const int count = round_up(run.trained_count, 32), first = min(start_, count) & ~31;
#pragma unroll 4
    for (int i = 4 * thread(); i < count; i += 4 * Workers::threads) {
      const int index = first + i < count ? first + i : first + i - count;
      (memory + index).copy4_async(parameters + index);
    }
    gpu::commit_copies();
  }

 private:
  [[nodiscard]] __device__ int moments() const { return moment_count(run.course.stepper.rule()); }

  __device__ __forceinline__ static float4 sum_planes(gpu::Shared first, int count, int stride) {
    float4 sums = first.load4();
    constexpr int in_flight = 7;
    const auto add = [&](int planes) {
      float4 terms[in_flight] = {};
#pragma unroll
      for (int i = 0; i < in_flight; ++i) {
        first += stride;
        if (i < planes) terms[i] = first.load4();
      }
#pragma unroll
      for (const float4& term : terms) sums += term;
    };
    int left = count - 1;
#pragma unroll 1
    for (; left >= in_flight; left -= in_flight) add(in_flight);
    if (left > 0) add(left);
    return sums;
  }

  /// Puts four new parameters where every replica will find them.
  __device__ __forceinline__ void keep(int index, float4 parameters) const {
    if (Kind == Exchange::cluster) {
#pragma unroll 4
      for (int replica = 0; replica < plan.replicas; ++replica)
        mailbox(1).send(replica, memory + index, parameters);
      return;
    }
    (memory + index).store(parameters);
    if (Kind == Exchange::l2) gpu::as_float4(in_slice(run.parameters) + index) = parameters;
  }

  /// Sends each replica its share of this one's gradients, and waits for this one's share of theirs. Nothing
  /// is overwritten too soon, as no replica can finish a step before all have sent their gradients for it.
  __device__ __forceinline__ void exchange_gradients() const {
    if (thread() == 0) {
      mailbox(0).expect(plan.replicas * max(size_, 0));
      mailbox(1).expect(run.trained_count);
    }
    const gpu::Shared my_part = memory + plan.part_sums + team * plan.share;
    int owner = part_;
    int offset = part_offset_;
#pragma unroll 1
    for (int i = 4 * thread(); i < run.trained_count; i += 4 * Workers::threads) {
      mailbox(0).send(owner, my_part + offset,
                      sum_planes(memory + plan.gradients + i, plan.planes, run.image_size));
      owner += owners_a_pass_;
      offset += offset_a_pass_;
      if (offset >= plan.share) {
        offset -= plan.share;
        ++owner;
      }
    }
    mailbox(0).wait(rounds_);
  }

  __device__ __forceinline__ void publish_gradients() const {
    float* mine = gradients_of(team);
#pragma unroll 1
    for (int i = 4 * thread(); i < run.trained_count; i += 4 * Workers::threads) {
      gpu::as_float4(mine + i) = sum_planes(memory + plan.gradients + i, plan.planes, run.image_size);
    }
  }

  /// Each part takes every `parts`th replica.
  __device__ __forceinline__ void collect_gradients() const {
    constexpr int in_flight = 8;
    const int stride = plan.parts * run.image_size;
#pragma unroll 1
    for (int i = part_offset_; part_ < plan.parts && i < size_; i += 4 * Workers::threads) {
      float4 sums{};
      const float* next = gradients_of(part_) + start_ + i;
#pragma unroll 1
      for (int left = plan.replicas - part_; left > 0;
           left -= in_flight * plan.parts, next += in_flight * stride) {
        float4 terms[in_flight] = {};
#pragma unroll
        for (int j = 0; j < in_flight; ++j) {
          if (j * plan.parts < left) terms[j] = gpu::load4(next + j * stride);
        }
#pragma unroll
        for (const float4& term : terms) sums += term;
      }
      (memory + plan.part_sums + part_ * plan.share + i).store(sums);
    }
  }

  int start_, size_;
  int rounds_ = 0;
  int owners_a_pass_ = 4 * Workers::threads / plan.share, offset_a_pass_ = 4 * Workers::threads % plan.share;
  int part_ = 4 * thread() / plan.share, part_offset_ = 4 * thread() % plan.share;
};

}  // namespace indwell::network::resident
