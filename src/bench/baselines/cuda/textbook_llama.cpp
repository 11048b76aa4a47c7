#include "bench/baselines/textbook_llama.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "bench/baselines/cuda/llama_kernels.hpp"
#include "bench/cuda/cublas.hpp"
#include "bench/cuda/stream_timer.hpp"
#include "indwell/error.hpp"

namespace indwell::bench {
namespace {

class ResidentLlama final : public TextbookLlama {
 public:
  explicit ResidentLlama(Device card) : current_(card, nullptr), scope_(card, timer_.stream()) {}

  /// Throws if it cannot be used.
  void load_cublas() { cublas_ = std::make_unique<Cublas>(scope_); }
  void load(const llm::Weights& weights);
  std::unique_ptr<llm::Decoding> start(const llm::Job& job, bool in_graph) override;

  /// The likeliest token to follow `token`.
  Token follow(Token token, int position, bool in_graph) {
    scope_.copy(embedding_ + std::int64_t{token} * shape_.width, x_, shape_.width);
    scope_.copy(&position, position_, 1);
    if (in_graph) {
      gpu::check(cudaGraphLaunch(graph_.get(), scope_.stream()));
    } else {
      queue_layers();
    }
    const std::span logits(host_logits_.get(), static_cast<std::size_t>(shape_.vocabulary));
    scope_.copy<float>(logits_, logits.data(), logits.size());
    scope_.wait();
    return static_cast<Token>(std::ranges::max_element(logits) - logits.begin());
  }

 private:
  struct Layer {
    const float *attention_gains, *ffn_gains;
    MatrixView query, key, value, output, gate, up, down;
    AttentionBuffers attention;
  };

  void queue_layers() const {
    const int width = shape_.width;
    for (const Layer& layer : layers_) {
      queue_norm(scope_, x_, layer.attention_gains, normed_, width, epsilon_);
      cublas_->queue_product(layer.query, normed_, layer.attention.query);
      cublas_->queue_product(layer.key, normed_, key_);
      cublas_->queue_product(layer.value, normed_, value_);
      queue_rope(scope_, layer.attention);
      queue_attention(scope_, layer.attention);
      cublas_->queue_product(layer.output, layer.attention.mixed, addend_);
      queue_add(scope_, x_, addend_, width);

      queue_norm(scope_, x_, layer.ffn_gains, normed_, width, epsilon_);
      cublas_->queue_product(layer.gate, normed_, gate_);
      cublas_->queue_product(layer.up, normed_, up_);
      queue_swiglu(scope_, gate_, up_, shape_.hidden);
      cublas_->queue_product(layer.down, gate_, addend_);
      queue_add(scope_, x_, addend_, width);
    }
    queue_norm(scope_, x_, final_gains_, normed_, width, epsilon_);
    cublas_->queue_product(classifier_, normed_, logits_);
  }

  gpu::Scope current_;  ///< so that the timer's stream is made on this card
  StreamTimer timer_;
  gpu::Scope scope_;
  std::unique_ptr<Cublas> cublas_;
  Owned<cudaGraphExec_t> graph_{nullptr, nullptr};
  std::unique_ptr<float, cudaError_t (*)(void*)> host_logits_{nullptr, nullptr};

  llm::Shape shape_;
  float epsilon_ = 0;
  std::vector<Layer> layers_;
  MatrixView classifier_;
  const float *embedding_ = nullptr, *final_gains_ = nullptr;
  int* position_ = nullptr;
  float *x_ = nullptr, *normed_ = nullptr, *addend_ = nullptr, *key_ = nullptr, *value_ = nullptr;
  float *gate_ = nullptr, *up_ = nullptr, *logits_ = nullptr;
};

class GreedyDecoding final : public llm::Decoding {
 public:
  GreedyDecoding(ResidentLlama& model, std::vector<Token> prompt, bool in_graph)
      : model_(model), text_(std::move(prompt)), in_graph_(in_graph) {}

  llm::Step next() override {
    Token token = 0;
    for (; position_ < std::ssize(text_); ++position_)
      token = model_.follow(text_[position_], position_, in_graph_);
    return {text_.emplace_back(token)};
  }

 private:
  ResidentLlama& model_;
  std::vector<Token> text_;
  bool in_graph_;
  int position_ = 0;
};

void ResidentLlama::load(const llm::Weights& weights) {
  shape_ = weights.shape;
  epsilon_ = weights.norm_epsilon;
  const auto floats = [&](std::int64_t count) { return scope_.zeros<float>(count); };
  const auto gains = [&](const float* values) { return scope_.resident({values, 1, shape_.width}); };
  const auto matrix = [&](const llm::Tensor& tensor) -> MatrixView {
    const MatrixView on_host{reinterpret_cast<const float*>(tensor.values), tensor.rows, tensor.cols};
    return {scope_.resident(on_host), tensor.rows, tensor.cols, scope_.device()};
  };
  const std::int64_t queries = shape_.heads * shape_.head_size, keys = shape_.kv_heads * shape_.head_size;
  for (float** buffer : {&x_, &normed_, &addend_}) *buffer = floats(shape_.width);
  for (float** buffer : {&key_, &value_}) *buffer = floats(keys);
  for (float** buffer : {&gate_, &up_}) *buffer = floats(shape_.hidden);
  logits_ = floats(shape_.vocabulary);
  position_ = scope_.zeros<int>(1);
  void* pinned = nullptr;
  gpu::check(cudaMallocHost(&pinned, sizeof(float) * shape_.vocabulary));
  host_logits_ = {static_cast<float*>(pinned), cudaFreeHost};

  const std::vector<llm::Turn> turns = llm::rope_turns(weights, shape_.context);
  AttentionBuffers attention{.shape = shape_,
                             .position = position_,
                             .turns = scope_.upload<llm::Turn>(turns),
                             .query = floats(queries),
                             .key = key_,
                             .value = value_,
                             .keys = nullptr,
                             .values = nullptr,
                             .scores = floats(std::int64_t{shape_.heads} * shape_.context),
                             .mixed = floats(queries)};
  for (const llm::Layer& layer : weights.layers) {
    attention.keys = floats(keys * shape_.context);
    attention.values = floats(keys * shape_.context);
    layers_.push_back({gains(layer.attention_gains), gains(layer.ffn_gains), matrix(layer.query),
                       matrix(layer.key), matrix(layer.value), matrix(layer.output), matrix(layer.gate),
                       matrix(layer.up), matrix(layer.down), attention});
  }
  final_gains_ = gains(weights.final_gains);
  classifier_ = matrix(weights.classifier);
  embedding_ = weights.tied() ? classifier_.data : matrix(weights.embedding).data;

  // Code loads on first use, which must not be inside a capture.
  follow(0, 0, false);
  graph_ = timer_.capture([&] { queue_layers(); });
}

std::unique_ptr<llm::Decoding> ResidentLlama::start(const llm::Job& job, bool in_graph) {
  return std::make_unique<GreedyDecoding>(*this, job.prompt, in_graph);
}

}  // namespace

std::unique_ptr<TextbookLlama> textbook_llama(const llm::Weights& weights, Device card,
                                              const std::function<void(const std::string&)>& skipped) {
  auto model = std::make_unique<ResidentLlama>(card);
  try {
    model->load_cublas();
  } catch (const Error& problem) {
    skipped(fmt::format("the textbook design, which needs cuBLAS, as {}", problem.what()));
    return nullptr;
  }
  model->load(weights);
  return model;
}

}  // namespace indwell::bench
