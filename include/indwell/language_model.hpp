// Text from a Llama-family model.
#pragma once

#include <array>
#include <cstdint>
#include <filesystem>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "indwell/device.hpp"
#include "indwell/matrix.hpp"

namespace indwell {

using Token = std::int32_t;

enum class WeightType : std::uint8_t { float32, float16, bfloat16, int8 };

struct LanguageModelShape {
  int width = 0;
  int hidden = 0;  ///< the feed-forward network's width
  int layers = 0;
  int heads = 0, kv_heads = 0;
  int head_size = 0;
  int vocabulary = 0;
  int context = 0;  ///< the most positions

  bool operator==(const LanguageModelShape&) const = default;
};

struct LanguageModelOptions {
  /// If empty, `tokenizer.bin` in the working folder, or else beside the model. If neither exists, the
  /// model loads, but takes only ids, and its tokens have no text.
  std::filesystem::path tokenizer = {};
  /// Converts the weights as they load. If unset, they stay as the file has them.
  std::optional<WeightType> weights = {};
  /// How many tokens the model will see in its life, which decides the `auto` device.
  std::int64_t expected_tokens = 1'000'000;
};

/// Top-k applies first, and top-p to what is left.
struct Sampling {
  float temperature = 1;   ///< 0 takes the likeliest token
  float top_p = 0.9F;      ///< 0 and 1 keep all
  int top_k = 0;           ///< 0 keeps all
  std::uint64_t seed = 0;  ///< 0 takes a new one each time
};

struct GenerateOptions {
  /// The most tokens after the prompt. Generation also ends at a stop token, and when the context is full.
  int max_tokens = 256;
  Sampling sampling = {};
  /// If false, a stop token is a token like any other.
  bool stop = true;
  /// Fills in each `GeneratedToken::times`.
  bool profile = false;
};

/// The parts of a token's time. What is fused into a product cannot be timed apart from it.
enum class Operation : std::uint8_t {
  qkv,         ///< norm, the query, key and value products, and RoPE
  attention,   ///< over the cache
  output,      ///< attention's output product, and the residual add
  gate_up,     ///< norm, the gate and up products, and SwiGLU
  down,        ///< the down product, and the residual add
  classifier,  ///< norm, and the product that gives the logits
  sampling,    ///< and looking up the next embedding
  waiting,     ///< for other blocks' or threads' results
};
inline constexpr int operation_count = 8;

/// Seconds, by `Operation`. They add up to the token's whole time on its device.
using OperationTimes = std::array<double, operation_count>;

struct GeneratedToken {
  Token id = 0;
  int position = 0;  ///< the prompt's first token has position 0
  /// Valid UTF-8. A character that spans tokens comes with the last of them. Bytes that form no character
  /// are left out, and so are lone control characters other than white space.
  std::string text;
  OperationTimes times = {};
};

/// One generation, which has its own cache and keeps its model alive. On a GPU it runs ahead of the reader.
class TokenStream {
 public:
  class State;
  explicit TokenStream(std::unique_ptr<State> state);
  TokenStream(TokenStream&&) noexcept;
  TokenStream& operator=(TokenStream&&) noexcept;
  ~TokenStream();

  /// Waits for the next token. Nothing once the generation has ended; a stop token is not returned.
  std::optional<GeneratedToken> next();

 private:
  std::unique_ptr<State> state_;
};

namespace llm {
struct Loaded;
}

/// Copies share the weights. Any number of threads may use one model at once.
class LanguageModel {
 public:
  /// Puts the model on `run.device`. All its calls then use that, and `run.threads` and `run.stream`.
  explicit LanguageModel(const std::filesystem::path& checkpoint, const LanguageModelOptions& options = {},
                         const RunOptions& run = {});
  /// These two are for indwell's own tools.
  explicit LanguageModel(std::shared_ptr<const llm::Loaded> loaded) : loaded_(std::move(loaded)) {}
  [[nodiscard]] const llm::Loaded& loaded() const { return *loaded_; }

  [[nodiscard]] const LanguageModelShape& shape() const;
  [[nodiscard]] WeightType weight_type() const;
  [[nodiscard]] Device device() const;

  /// With `begin`, the first token is the one that starts a text.
  [[nodiscard]] std::vector<Token> tokenize(std::string_view text, bool begin = true) const;
  /// As `tokenize`, but refuses a text that does not fit in the context, without reading all of a huge one.
  [[nodiscard]] std::vector<Token> tokenize_prompt(std::string_view text) const;
  /// Valid UTF-8, with U+FFFD for bytes that form no character. Undoes `tokenize(text)`.
  [[nodiscard]] std::string detokenize(std::span<const Token> tokens) const;

  /// On the host, a row for each of `tokens`: the scores of the token that follows it.
  [[nodiscard]] Matrix logits(std::span<const Token> tokens,
                              const std::function<bool()>& cancelled = {}) const;

  /// The text that follows `prompt`, without it. `cancelled` is as in `RunOptions`.
  [[nodiscard]] std::string generate(std::string_view prompt, const GenerateOptions& options = {},
                                     const std::function<bool()>& cancelled = {}) const;
  /// The same, token by token. The prompt is given as `tokenize` returns it.
  [[nodiscard]] TokenStream stream(std::span<const Token> prompt, const GenerateOptions& options = {},
                                   std::function<bool()> cancelled = {}) const;

 private:
  std::shared_ptr<const llm::Loaded> loaded_;
};

}  // namespace indwell
