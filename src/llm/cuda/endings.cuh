// What is fused into the products. A whole warp calls one of these with its parts of a task's sums.
#pragma once

#include "core/cuda/exchange.cuh"
#include "llm/cuda/rows.cuh"

namespace indwell::llm::resident {

/// The sums of a pair of rows, times the norm's factor. The three reductions overlap.
struct Normed {
  __device__ float2 operator()(const float (&parts)[2]) const {
    const float mean_square = gpu::sum_lanes(total(squares.load4())) * model->reciprocal_width;
    const float factor = norm_factor(mean_square, model->norm_epsilon);
    return {gpu::sum_lanes(parts[0]) * factor, gpu::sum_lanes(parts[1]) * factor};
  }

  const Model* model;
  gpu::Shared squares;
};

/// RoPE.
struct Turned {
  __device__ void operator()(const float (&parts)[2]) const {
    float2 pair = normed(parts);
    turn.apply(pair.x, pair.y);
    gpu::post(mail, pair, round);
  }

  Normed normed;
  Turn turn;
  unsigned* mail;
  int round;
};

/// SwiGLU.
struct Gated {
  __device__ void operator()(const float (&parts)[2]) const {
    const float2 pair = normed(parts);
    gpu::post(mail, swiglu(pair.x, pair.y), round);
  }

  Normed normed;
  unsigned* mail;
  int round;
};

/// The residual add.
struct Added {
  __device__ void operator()(const float (&parts)[1]) const {
    const float sum = gpu::sum_lanes(parts[0]) + before;
    gpu::post(mail, sum, round);
    if (gpu::lane() == 0) residual.store(sum);
  }

  gpu::Shared residual;
  float before;
  unsigned* mail;
  int round;
};

/// Logits, which still lack the norm's factor.
struct Scored {
  __device__ void operator()(const float (&parts)[2]) const {
    const float sum = gpu::sum_lanes(gpu::sum_and_share_out(parts[0], parts[1], 16), 16);
    if (gpu::lane() % 16 == 0) logit.store(sum);
  }

  gpu::Shared logit;
};

}  // namespace indwell::llm::resident
