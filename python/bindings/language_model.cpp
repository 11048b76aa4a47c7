#include "indwell/language_model.hpp"

#include <nanobind/stl/filesystem.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include <chrono>

#include "bridge.hpp"

namespace indwell::python {
namespace {

using namespace nb::literals;
using Path = std::filesystem::path;
using Tokens = std::vector<Token>;

/// Beside a busy Python thread, taking the GIL costs 5 ms, which is many tokens' time.
std::function<bool()> interrupted_now_and_then() {
  using Clock = std::chrono::steady_clock;
  return [asked = Clock::now()]() mutable {
    if (Clock::now() - asked < std::chrono::milliseconds(50)) return false;
    const bool answer = interrupted();
    asked = Clock::now();
    return answer;
  };
}

void make_options(GenerateOptions* self, int max_tokens, float temperature, float top_p, int top_k,
                  std::optional<std::uint64_t> seed, bool stop) {
  // In Python, 0 is a seed like any other, and None asks for a new one.
  constexpr std::uint64_t for_zero = 0x9e3779b97f4a7c15;
  new (self)
      GenerateOptions{max_tokens, {temperature, top_p, top_k, seed == 0 ? for_zero : seed.value_or(0)}, stop};
}

LanguageModel load(const Path& path, const Path& tokenizer, std::optional<WeightType> weights,
                   const Run& run) {
  return run([&](const RunOptions& how) { return LanguageModel(path, {tokenizer, weights}, how); });
}

nb::object describe_shape(const LanguageModel& model) {
  const LanguageModelShape& shape = model.shape();
  return nb::module_::import_("builtins")
      .attr("dict")("width"_a = shape.width, "hidden"_a = shape.hidden, "layers"_a = shape.layers,
                    "heads"_a = shape.heads, "kv_heads"_a = shape.kv_heads, "head_size"_a = shape.head_size,
                    "vocabulary"_a = shape.vocabulary, "context"_a = shape.context);
}

Tokens tokenize(const LanguageModel& model, const nb::bytes& text, bool begin) {
  const std::string_view bytes(text.c_str(), text.size());
  return without_gil([&] { return model.tokenize(bytes, begin); });
}

Tokens tokenize_prompt(const LanguageModel& model, const nb::bytes& text) {
  const std::string_view bytes(text.c_str(), text.size());
  return without_gil([&] { return model.tokenize_prompt(bytes); });
}

OutputMatrix logits(const LanguageModel& model, const Tokens& tokens) {
  return release(without_gil([&] { return model.logits(tokens, interrupted_now_and_then()); }));
}

TokenStream stream(const LanguageModel& model, const Tokens& prompt, const GenerateOptions& options) {
  (void)model.tokenize("");  // Without a tokenizer, this throws, where the stream would give no text.
  return without_gil([&] { return model.stream(prompt, options, interrupted_now_and_then()); });
}

std::string generate(const LanguageModel& model, const Tokens& prompt, const GenerateOptions& options) {
  return without_gil([tokens = stream(model, prompt, options)]() mutable {
    std::string text;
    while (const std::optional<GeneratedToken> token = tokens.next()) text += token->text;
    return text;
  });
}

std::optional<std::string> next_text(TokenStream& tokens) {
  std::optional<GeneratedToken> token = without_gil([&] { return tokens.next(); });
  if (!token) return std::nullopt;
  return std::move(token->text);
}

}  // namespace

void bind_language_model(nb::module_& module) {
  nb::enum_<WeightType>(module, "WeightType")
      .value("f32", WeightType::float32)
      .value("f16", WeightType::float16)
      .value("bf16", WeightType::bfloat16)
      .value("int8", WeightType::int8);
  nb::class_<GenerateOptions>(module, "GenerateOptions").def("__init__", make_options);
  nb::class_<TokenStream>(module, "TokenStream").def("next", next_text);
  nb::class_<LanguageModel>(module, "LanguageModel")
      .def_static("load", load)
      .def_prop_ro("shape", describe_shape)
      .def_prop_ro("weights", &LanguageModel::weight_type)
      .def_prop_ro("device", [](const LanguageModel& model) { return model.device().name(); })
      .def("tokenize", tokenize)
      .def("tokenize_prompt", tokenize_prompt)
      .def("detokenize",
           [](const LanguageModel& model, const Tokens& tokens) { return model.detokenize(tokens); })
      .def("logits", logits)
      .def("generate", generate)
      .def("stream", stream);
}

}  // namespace indwell::python
