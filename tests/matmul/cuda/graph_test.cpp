#include "core/cuda/runtime.hpp"
#include "matmul/support.hpp"

namespace indwell::matmul_test {
namespace {

/// Captures the work that `queue(stream)` queues, and runs it twice, each time after `prepare(turn)`.
template <class Queue, class Prepare>
void replay(Queue queue, Prepare prepare) {
  cudaStream_t stream = nullptr;
  cudaGraph_t graph = nullptr;
  cudaGraphExec_t runnable = nullptr;
  gpu::check(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking));
  gpu::check(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal));
  EXPECT_NO_THROW(queue(stream));
  gpu::check(cudaStreamEndCapture(stream, &graph));
  gpu::check(cudaGraphInstantiate(&runnable, graph, 0));
  for (int turn = 0; turn < 2; ++turn) {
    prepare(turn);
    gpu::check(cudaDeviceSynchronize());
    gpu::check(cudaGraphLaunch(runnable, stream));
    gpu::check(cudaStreamSynchronize(stream));
  }
  gpu::check(cudaGraphExecDestroy(runnable));
  gpu::check(cudaGraphDestroy(graph));
  gpu::check(cudaStreamDestroy(stream));
}

void overwrite(Matrix& memory, const Array& values) {
  gpu::check(cudaMemcpy(memory.data(), values.memory.data(), values.memory.size() * sizeof(float),
                        cudaMemcpyDefault));
}

/// The graph meets other data in each run, so no choice that depends on the values may be made at capture.
TEST_P(MatmulTest, ReplaysInAGraphOnNewValues) {
  const Device device = GetParam().device;
  if (!device.is_cuda()) GTEST_SKIP() << "graphs are CUDA's";
  const gpu::Scope current(device, nullptr);
  for (const Shape shape : {Shape{64, 64, 64}, {3, 50'001, 5}, {1301, 1301, 1301}}) {
    for (const auto& [first, last] :
         {std::pair{Kind::not_finite, Kind::normal}, {Kind::normal, Kind::wide_lines}}) {
      const Case problem{shape, last};
      const std::array turns = {Operands({shape, first}), Operands(problem)};
      const Operands& operands = turns[1];
      const bool in_place = shape.depth == shape.cols && last == Kind::normal;
      Matrix a = turns[0].a.placed_on(device), b = turns[0].b.placed_on(device),
             other = turns[0].c.placed_on(device);
      Matrix& c = in_place ? a : other;
      replay(
          [&](void* stream) {
            matmul(operands.a.in(a), operands.b.in(b), operands.c.in(c), {}, {.stream = stream});
          },
          [&](int turn) {
            overwrite(a, turns[turn].a);
            overwrite(b, turns[turn].b);
          });
      Array result = operands.c;
      result.read(c);
      EXPECT_TRUE(is_product(problem, operands, result));
    }
  }
}

}  // namespace
}  // namespace indwell::matmul_test
