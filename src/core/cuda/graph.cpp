#include "core/cuda/graph.hpp"

#include "core/cuda/runtime.hpp"

namespace indwell::gpu {
namespace {

#if CUDART_VERSION >= 13000
constexpr auto add_edges = cudaGraphAddDependencies;
#else
constexpr auto add_edges = cudaGraphAddDependencies_v2;
#endif

}  // namespace

Graph::Graph() { check(cudaGraphCreate(&graph_, 0)); }

Graph::~Graph() {
  if (ready_ != nullptr) cudaGraphExecDestroy(ready_);
  cudaGraphDestroy(graph_);
}

cudaGraphNode_t Graph::add(const cudaKernelNodeParams& kernel, std::span<const cudaGraphNode_t> after,
                           bool early) {
  const auto awaited = after.subspan(early && !after.empty() ? 1 : 0);
  cudaGraphNode_t node = nullptr;
  check(cudaGraphAddKernelNode(&node, graph_, awaited.data(), awaited.size(), &kernel));
  if (awaited.size() < after.size()) {
    cudaGraphEdgeData edge{};
    edge.from_port = cudaGraphKernelNodePortProgrammatic;
    edge.type = cudaGraphDependencyTypeProgrammatic;
    check(add_edges(graph_, after.data(), &node, &edge, 1));
  }
  return node;
}

void Graph::launch(cudaStream_t stream) {
  if (ready_ == nullptr) check(cudaGraphInstantiate(&ready_, graph_));
  check(cudaGraphLaunch(ready_, stream));
}

}  // namespace indwell::gpu
