// Checks each call, and turns an engine's steps into text.
#include "indwell/language_model.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <random>
#include <utility>

#include "core/cancel.hpp"
#include "core/placement.hpp"
#include "indwell/error.hpp"
#include "io/memory.hpp"
#include "llm/loaded.hpp"

namespace indwell {
namespace {

using llm::Loaded;
using llm::Tokenizer;

/// Any lower temperature acts as this one does, and its reciprocal could overflow.
constexpr float least_temperature = 1e-30F;

const Tokenizer& tokenizer_of(const Loaded& model) {
  if (model.tokenizer) return *model.tokenizer;
  throw InputError(
      "there is no tokenizer.bin in the working folder or beside the model; name the model's tokenizer");
}

void check_ids(std::span<const Token> tokens, const Loaded& model) {
  for (const Token token : tokens) {
    if (token >= 0 && token < model.shape.vocabulary) continue;
    throw InputError(fmt::format("{} is not a token of this model; use ids from 0 to {}", token,
                                 model.shape.vocabulary - 1));
  }
}

void check_length(std::size_t tokens, const Loaded& model, std::string_view qualifier = "") {
  if (std::cmp_less_equal(tokens, model.shape.context)) return;
  throw InputError(
      fmt::format("the prompt is too long: it has {}{} tokens, and the model's context holds {}; "
                  "shorten the prompt",
                  qualifier, tokens, model.shape.context));
}

double host_cache_bytes(const Loaded& model, double positions) {
  return model.device.is_cuda() ? 0 : model.cache_bytes_per_position * positions;
}

[[noreturn]] void refuse_logits(std::int64_t position, const Loaded& model) {
  const bool narrow = model.type != WeightType::float32;
  throw Error(
      fmt::format("the logits at position {} are NaN or infinite, so the weights are damaged or "
                  "overflow; download or export the checkpoint again{}",
                  position, narrow ? ", or use f32 weights, which have a wider range" : ""));
}

/// The sampling as `llm::Job` states it.
Sampling checked(Sampling sampling, int vocabulary) {
  if (!std::isfinite(sampling.temperature) || sampling.temperature < 0) {
    throw InputError(
        fmt::format("the temperature is {}; give a finite one of 0 or more", sampling.temperature));
  }
  if (std::isnan(sampling.top_p) || sampling.top_p < 0 || sampling.top_p > 1) {
    throw InputError(fmt::format("top-p is {}; give a share from 0 to 1", sampling.top_p));
  }
  if (sampling.top_k < 0) {
    throw InputError(fmt::format("top-k is {}; give a count of tokens, or 0 for all", sampling.top_k));
  }
  if (sampling.temperature > 0) sampling.temperature = std::max(sampling.temperature, least_temperature);
  if (sampling.top_p == 0) sampling.top_p = 1;
  if (sampling.top_k >= vocabulary) sampling.top_k = 0;
  while (sampling.seed == 0) {
    std::random_device entropy;
    sampling.seed = std::uniform_int_distribution<std::uint64_t>()(entropy);
  }
  return sampling;
}

}  // namespace

class TokenStream::State {
 public:
  State(std::shared_ptr<const Loaded> model, llm::Job job)
      : model_(std::move(model)),
        cancelled_(job.cancelled),
        stop_(job.stop),
        position_(static_cast<int>(job.prompt.size())),
        end_(position_ + job.count) {
    if (model_->tokenizer) {
      text_.emplace(*model_->tokenizer);
      for (const Token token : job.prompt) text_->add(token);
    }
    if (job.count > 0) decoding_ = model_->engine->start(std::move(job));
  }

  std::optional<GeneratedToken> next() {
    // Held here, so that whatever ends the generation, an exception too, frees the cache.
    std::unique_ptr<llm::Decoding> decoding = std::move(decoding_);
    if (!decoding) return std::nullopt;
    obey(cancelled_);
    const llm::Step step = decoding->next();
    if (step.token == llm::Step::not_finite) refuse_logits(position_ - 1, *model_);
    if (step.token == stop_) return std::nullopt;
    GeneratedToken token{step.token, position_++, text_ ? text_->add(step.token) : "", step.times};
    if (position_ < end_) decoding_ = std::move(decoding);
    return token;
  }

 private:
  std::shared_ptr<const Loaded> model_;
  llm::Cancel cancelled_;
  Token stop_;
  int position_, end_;
  std::optional<llm::GeneratedText> text_;
  std::unique_ptr<llm::Decoding> decoding_;
};

TokenStream::TokenStream(std::unique_ptr<State> state) : state_(std::move(state)) {}
TokenStream::TokenStream(TokenStream&&) noexcept = default;
TokenStream& TokenStream::operator=(TokenStream&&) noexcept = default;
TokenStream::~TokenStream() = default;

std::optional<GeneratedToken> TokenStream::next() { return state_ ? state_->next() : std::nullopt; }

const LanguageModelShape& LanguageModel::shape() const { return loaded_->shape; }
WeightType LanguageModel::weight_type() const { return loaded_->type; }
Device LanguageModel::device() const { return loaded_->device; }

std::vector<Token> LanguageModel::tokenize(std::string_view text, bool begin) const {
  return tokenizer_of(*loaded_).encode(text, begin);
}

std::vector<Token> LanguageModel::tokenize_prompt(std::string_view text) const {
  check_length(text.size() / tokenizer_of(*loaded_).longest_piece(), *loaded_, "at least ");
  std::vector<Token> tokens = tokenize(text);
  check_length(tokens.size(), *loaded_);
  return tokens;
}

std::string LanguageModel::detokenize(std::span<const Token> tokens) const {
  check_ids(tokens, *loaded_);
  return tokenizer_of(*loaded_).decode(tokens);
}

Matrix LanguageModel::logits(std::span<const Token> tokens, const std::function<bool()>& cancelled) const {
  check_length(tokens.size(), *loaded_);
  check_ids(tokens, *loaded_);
  const auto count = static_cast<double>(tokens.size());
  io::require_memory(count * shape().vocabulary * sizeof(float) + host_cache_bytes(*loaded_, count),
                     "scoring so many tokens", "give fewer");
  Matrix rows(std::ssize(tokens), shape().vocabulary);
  if (tokens.empty()) return rows;
  obey(cancelled);
  loaded_->engine->logits(tokens, rows.data(), cancelled);
  if (all_finite(rows, {.threads = loaded_->threads})) return rows;
  const float* first = std::find_if_not(rows.data(), rows.data() + rows.size(),
                                        [](float logit) { return std::isfinite(logit); });
  refuse_logits((first - rows.data()) / rows.cols(), *loaded_);
}

std::string LanguageModel::generate(std::string_view prompt, const GenerateOptions& options,
                                    const std::function<bool()>& cancelled) const {
  TokenStream tokens = stream(tokenize_prompt(prompt), options, cancelled);
  std::string text;
  while (const std::optional<GeneratedToken> token = tokens.next()) text += token->text;
  return text;
}

TokenStream LanguageModel::stream(std::span<const Token> prompt, const GenerateOptions& options,
                                  std::function<bool()> cancelled) const {
  if (prompt.empty()) {
    throw InputError("the prompt has no tokens; give at least the one that starts a text, as tokenize does");
  }
  check_length(prompt.size(), *loaded_);
  check_ids(prompt, *loaded_);
  if (options.max_tokens < 0) {
    throw InputError(fmt::format("cannot generate {} tokens; ask for 0 or more", options.max_tokens));
  }
  const int room = shape().context - static_cast<int>(prompt.size()) + 1;
  llm::Job job{.prompt = {prompt.begin(), prompt.end()},
               .count = std::min(options.max_tokens, room),
               .sampling = checked(options.sampling, shape().vocabulary),
               .stop = options.stop ? Tokenizer::begin_token : -1,
               .profile = options.profile,
               .cancelled = std::move(cancelled)};
  io::require_memory(host_cache_bytes(*loaded_, job.positions()), "the cache for so many tokens",
                     "ask for fewer");
  return TokenStream(std::make_unique<TokenStream::State>(loaded_, std::move(job)));
}

}  // namespace indwell
