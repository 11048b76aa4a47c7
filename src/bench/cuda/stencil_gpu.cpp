#include "bench/baselines/cuda/textbook_stencil.hpp"
#include "bench/cuda/stream_timer.hpp"

namespace indwell::bench {

double time_stencil_on_gpu(StencilMode mode, Device card, std::int64_t steps, Grid<const float> input,
                           Grid<float> output) {
  const gpu::Scope current(card, nullptr);  // so that the timer's stream is made on this card
  const StreamTimer timer;
  const gpu::Scope scope(card, timer.stream());

  // The output goes up too, as it holds the NaN that a rung must replace.
  const Matrix start = Matrix::copy_of({input.data, 1, input.size()}, card, timer.stream());
  Matrix end = Matrix::copy_of({output.data, 1, output.size()}, card, timer.stream());
  const Grid<const float> from{.data = start.data(), .shape = input.shape, .device = card};
  const Grid<float> to{.data = end.data(), .shape = input.shape, .device = card};

  const StencilOptions options{.coefficients = ladder_coefficients, .steps = steps, .check_finite = false};
  const RunOptions run{.device = card, .stream = timer.stream()};
  const double seconds = mode == StencilMode::tuned
                             ? timer.plain([&] { stencil(from, to, options, {}, run); })
                             : timer.plain([&] { queue_textbook_step(scope, mode, from, to.data); });
  scope.copy<float>(to.data, output.data, static_cast<std::size_t>(output.size()));
  scope.wait();
  return seconds;
}

}  // namespace indwell::bench
