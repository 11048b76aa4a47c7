// From files or weights to a model on a device.
#include <fmt/format.h>

#include <algorithm>

#include "core/gpu.hpp"
#include "core/placement.hpp"
#include "core/threads.hpp"
#include "indwell/error.hpp"
#include "llm/formats/llama2c.hpp"
#include "llm/loaded.hpp"
#include "llm/shape.hpp"

namespace indwell {
namespace llm {
namespace {

namespace fs = std::filesystem;

constexpr double gpu_seconds_per_layer = 7e-6, gpu_bytes_per_second = 2.5e12;
constexpr double thread_bytes_per_second = 15e9, cpu_bytes_per_second = 100e9;

Forecast forecast(const Weights& weights, double tokens, int threads) {
  const double bytes = weights.per_token(&Tensor::bytes);
  const double cpu_speed = std::min(thread_bytes_per_second * allowed_threads(threads), cpu_bytes_per_second);
  const double gpu_token = gpu_seconds_per_layer * weights.shape.layers + bytes / gpu_bytes_per_second;
  const double upload = (bytes + (weights.tied() ? 0 : static_cast<double>(weights.embedding.bytes()))) /
                        upload_bytes_per_second;
  return {.cpu_seconds = tokens * bytes / cpu_speed, .gpu_seconds = upload + tokens * gpu_token};
}

/// Null if the GPU was not asked for, and cannot hold the model with `cache_bytes` beside it.
std::unique_ptr<Engine> try_gpu([[maybe_unused]] const Weights& weights, [[maybe_unused]] double cache_bytes,
                                [[maybe_unused]] const RunOptions& run, [[maybe_unused]] bool asked_for) {
  if constexpr (gpu::built) {
    if (asked_for) return gpu_engine(weights, run);
    try {
      const Matrix room_for_the_cache(1, static_cast<std::int64_t>(cache_bytes / sizeof(float)), run.device);
      return gpu_engine(weights, run);
    } catch (const Cancelled&) {
      throw;
    } catch (const Error&) {
      return nullptr;
    }
  }
  return nullptr;
}

std::optional<Tokenizer> find_tokenizer(fs::path path, const fs::path& checkpoint, int vocabulary,
                                        const RunOptions& run) {
  for (const fs::path& usual : {fs::path("tokenizer.bin"), checkpoint.parent_path() / "tokenizer.bin"}) {
    if (std::error_code ignored; path.empty() && fs::exists(usual, ignored)) path = usual;
  }
  if (path.empty()) return std::nullopt;
  io::InputFile file(path, run);
  Tokenizer tokenizer(read_llama2c_pieces(file));
  if (tokenizer.size() != vocabulary) {
    throw InputError(fmt::format(
        "the tokenizer {} is too {} for this model: it has {} tokens, and the model's vocabulary "
        "has {}; name the tokenizer that the model was trained with",
        file.name(), tokenizer.size() < vocabulary ? "small" : "large", tokenizer.size(), vocabulary));
  }
  return tokenizer;
}

LanguageModel load_files(const fs::path& checkpoint, const LanguageModelOptions& options,
                         const RunOptions& run) {
  ModelFiles files = read_files(checkpoint, options.tokenizer, run);
  return load(std::move(files.weights), options, run, std::move(files.tokenizer));
}

}  // namespace

ModelFiles read_files(const fs::path& checkpoint, const fs::path& tokenizer, const RunOptions& run) {
  io::InputFile file(checkpoint, run);
  Weights weights = read_llama2c_checkpoint(file);
  const int vocabulary = weights.shape.vocabulary;
  return {std::move(weights), find_tokenizer(tokenizer, checkpoint, vocabulary, run)};
}

LanguageModel load(Weights weights, const LanguageModelOptions& options, const RunOptions& run,
                   std::optional<Tokenizer> tokenizer) {
  const Shape shape = weights.shape;
  check_shape(shape, "the model");
  if (run.threads < 0) {
    throw InputError(fmt::format("{} is not a number of threads; give 0 for all that are free", run.threads));
  }
  if (run.device.is_cuda()) choose_device(run.device, {}, {});  // refuses before a long conversion
  if (options.weights) weights = convert(weights, *options.weights, run);

  const auto tokens = static_cast<double>(std::max<std::int64_t>(options.expected_tokens, 1));
  auto loaded = std::make_shared<Loaded>();
  loaded->shape = shape;
  loaded->type = weights.type;
  loaded->threads = run.threads;
  loaded->cache_bytes_per_position =
      2.0 * value_bytes(weights.cache_type()) * shape.layers * shape.kv_heads * shape.head_size;
  loaded->weights_per_token = weights.per_token(&Tensor::size);
  loaded->weight_bytes_per_token = weights.per_token(&Tensor::bytes);
  loaded->tokenizer = std::move(tokenizer);

  RunOptions placed = run;
  placed.device = choose_device(run.device, {}, forecast(weights, tokens, run.threads));
  if (placed.device.is_cuda()) {
    const double cache_bytes = loaded->cache_bytes_per_position / shape.head_size * gpu_head_size(shape) *
                               std::min<double>(tokens, shape.context);
    loaded->engine = try_gpu(weights, cache_bytes, placed, run.device.is_cuda());
  }
  if (!loaded->engine) {
    placed.device = Device::cpu();
    loaded->engine = cpu_engine(std::move(weights), placed);
  }
  loaded->device = placed.device;
  return LanguageModel(std::move(loaded));
}

}  // namespace llm

LanguageModel::LanguageModel(const std::filesystem::path& checkpoint, const LanguageModelOptions& options,
                             const RunOptions& run)
    : LanguageModel(llm::load_files(checkpoint, options, run)) {}

}  // namespace indwell
