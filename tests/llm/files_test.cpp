// Checkpoints, tokenizers, and what the front refuses.
#include <gtest/gtest.h>
#include <rapidcheck/gtest.h>
#include <sys/stat.h>
#include <utf8.h>

#include <algorithm>
#include <cmath>
#include <thread>

#include "io/mutation.hpp"
#include "io/scratch.hpp"
#include "llm/formats/llama2c.hpp"
#include "llm/loaded.hpp"
#include "llm/reference.hpp"
#include "llm/shared_data.hpp"

namespace indwell::llm_test {
namespace {

using namespace std::string_literals;
using llm::Layer, llm::Piece, llm::Tokenizer;
using testing::refuses, testing::Scratch;

template <class Value>
std::string bytes_of(const Value* values, std::size_t count) {
  return {reinterpret_cast<const char*>(values), count * sizeof(Value)};
}

std::string words(std::initializer_list<std::int32_t> values) {
  return bytes_of(values.begin(), values.size());
}

/// As llama2.c's export.py writes it. Version 0 is the legacy format.
std::string checkpoint(const llm::Weights& weights, int version) {
  const llm::Shape& shape = weights.shape;
  const auto floats = [&](const float* gains) { return bytes_of(gains, shape.width); };
  const auto matrix = [&](const llm::Tensor& tensor) {
    if (version < 2) return bytes_of(tensor.values, 4 * tensor.size());
    return bytes_of(tensor.values, tensor.size()) + bytes_of(tensor.scales, 4 * tensor.size() / tensor.group);
  };
  const auto each = [&](auto write, auto... kinds) {
    std::string bytes;
    for (const auto kind : {kinds...}) {
      for (const Layer& layer : weights.layers) bytes += write(layer.*kind);
    }
    return bytes;
  };
  const std::string attention = each(matrix, &Layer::query, &Layer::key, &Layer::value, &Layer::output);
  const std::string ffn = each(matrix, &Layer::gate, &Layer::down, &Layer::up);
  const std::string classifier = weights.tied() ? "" : matrix(weights.classifier);
  const int sign = version == 0 && !weights.tied() ? -1 : 1;
  std::string header = words({shape.width, shape.hidden, shape.layers, shape.heads, shape.kv_heads,
                              sign * shape.vocabulary, shape.context});
  if (version == 0) {
    return header + matrix(weights.embedding) + each(floats, &Layer::attention_gains) + attention +
           each(floats, &Layer::ffn_gains) + ffn + floats(weights.final_gains) +
           std::string(4 * shape.context * shape.head_size, '\x7F') + classifier;
  }
  header = words({0x616b3432, version}) + header + static_cast<char>(weights.tied()) +
           words({weights.embedding.group});
  header.resize(256);
  return header + each(floats, &Layer::attention_gains, &Layer::ffn_gains) + floats(weights.final_gains) +
         matrix(weights.embedding) + attention + ffn + classifier;
}

/// The special tokens, the bytes, and then `texts`, best first.
std::vector<Piece> pieces_with(const std::vector<std::string>& texts) {
  constexpr std::string_view digits = "0123456789ABCDEF";
  std::vector<Piece> pieces{{"<unk>"}, {"\n<s>\n"}, {"\n</s>\n"}};
  for (int byte = 0; byte < 256; ++byte)
    pieces.push_back({"<0x"s + digits[byte / 16] + digits[byte % 16] + '>'});
  for (const std::string& text : texts) pieces.push_back({text, -static_cast<float>(pieces.size())});
  return pieces;
}

std::string tokenizer_file(const std::vector<Piece>& pieces) {
  std::string bytes = words({6});
  for (const auto& [text, score] : pieces) {
    bytes += bytes_of(&score, 1) + words({static_cast<std::int32_t>(text.size())}) + text;
  }
  return bytes;
}

/// A small model's files.
struct Files {
  explicit Files(int version = 0, bool tied = true)
      : weights(random_model({6, 7, 2, 3, 1, 2, 263, 9}, tied)
                    .store(version == 2 ? WeightType::int8 : WeightType::float32, 2)),
        model(checkpoint(weights, version)) {}

  [[nodiscard]] LanguageModel open() const {
    return LanguageModel(scratch.file(model, "model"), {.tokenizer = scratch.file(tokenizer, "pieces")},
                         {.device = Device::cpu()});
  }

  [[nodiscard]] ::testing::AssertionResult are_refused(std::string_view part) const {
    return refuses([&] { (void)open(); }, part);
  }

  Scratch scratch;
  llm::Weights weights;
  std::string model, tokenizer = tokenizer_file(pieces_with({" ", "a", "b", " a"}));
};

std::vector<float> logits_of(const LanguageModel& model) {
  const Matrix logits = model.logits(Tokens{1, 262, 70, 5, 0});
  return {logits.data(), logits.data() + logits.size()};
}

TEST(Checkpoint, EveryVersionGivesTheModelThatWasWritten) {
  for (const int version : {0, 1, 2}) {
    for (const bool tied : {true, false}) {
      const Files files(version, tied);
      const LanguageModel model = files.open();
      EXPECT_EQ(model.shape(), files.weights.shape);
      EXPECT_EQ(model.weight_type(), files.weights.type);
      EXPECT_EQ(logits_of(model), logits_of(llm::load(files.weights, {}, {.device = Device::cpu()})));
    }
  }
}

TEST(Checkpoint, APipeServesAsAFile) {
  const Files files;
  const std::filesystem::path pipe = files.scratch / "pipe";
  ASSERT_EQ(mkfifo(pipe.c_str(), 0600), 0);
  const auto piped = [&](const std::string& bytes) {
    const std::jthread writer([&] { std::ofstream(pipe, std::ios::binary) << bytes; });
    return LanguageModel(pipe, {}, {.device = Device::cpu()});
  };
  EXPECT_EQ(logits_of(piped(files.model)), logits_of(files.open()));
  EXPECT_TRUE(refuses([&] { piped(files.model.substr(0, 999)); }, "is truncated"));
}

TEST(Checkpoint, AFileOfAnotherLengthIsRefused) {
  for (const int version : {0, 1, 2}) {
    Files files(version, false);
    files.model += '\0';
    EXPECT_TRUE(files.are_refused("is too long"));
    for (const std::size_t size : {files.model.size() - 2, 300UL, 255UL, 28UL, 22UL, 9UL}) {
      files.model.resize(size);
      EXPECT_TRUE(files.are_refused("truncated")) << size << " bytes of version " << version;
    }
  }
}

TEST(Checkpoint, AHeaderThatNoEngineCouldRunIsRefused) {
  constexpr int most = std::numeric_limits<int>::max();
  const std::tuple<int, int, const char*> changes[] = {
      {4, 3, "version 3"},        {8, 0, "a width of 0"},       {8, 7, "do not divide its width"},
      {8, 9, "an odd head size"}, {8, 774, "head size of 258"}, {12, most, "feed-forward width"},
      {12, 1 << 20, "truncated"}, {16, most, "a layer count"},  {20, 0, "0 heads"},
      {24, 2, "cannot share"},    {24, -1, "key-value head"},   {28, -most - 1, "a vocabulary"},
      {32, most, "a context"},    {37, 0, "group size of 0"},   {37, 4, "does not divide"}};
  for (const auto& [offset, value, message] : changes) {
    Files files(2);
    files.model.replace(offset, 4, words({value}));
    EXPECT_TRUE(files.are_refused(message));
  }
}

TEST(Checkpoint, OtherFilesAreNamedForWhatTheyAre) {
  const std::pair<std::string, const char*> others[] = {
      {"", "an empty file"},
      {"version https://git-lfs.github.com/spec/v1\noid sha256:cd59\nsize 60816028\n", "a Git LFS pointer"},
      {"\n\n<!DOCTYPE html>\n<html lang=\"en\">", "an HTML page"},
      {"Entry not found", "text that starts 'Entry not found'"},
      {"GGUF" + words({3, 48, 0, 19, 0, 20, 0}), "a GGUF file"},
      {words({9000, 0}) + R"({"__metadata__":{"format":"pt"})", "a safetensors file"},
      {"PK\3\4" + std::string(26, '\0') + "ckpt/data.pkl", "a PyTorch file"},
      {"\x1F\x8B\x08\x08" + std::string(40, 'x'), "a compressed archive"},
      {"\n\x0E\n\5<unk>\x15\0\0\0\0\x18\2\n\x0C\n\3<s>\x15\0\0\0\0"s, "a SentencePiece model"},
      {"{\n  \"version\": \"1.0\",\n  \"truncation\": null", "JSON"},
      {std::string(999, '\0'), "damaged"}};
  for (const auto& [content, message] : others) {
    for (const auto replaced : {&Files::model, &Files::tokenizer}) {
      Files files;
      files.*replaced = content;
      EXPECT_TRUE(files.are_refused(message));
    }
  }
  for (const int version : {0, 1}) {
    Files files(version);
    files.tokenizer = files.model;
    EXPECT_TRUE(files.are_refused("not a llama2.c tokenizer"));
    files.model = Files().tokenizer;
    EXPECT_TRUE(files.are_refused("is a tokenizer"));
  }
}

TEST(TokenizerFile, OneOfTheWrongSizeIsRefused) {
  Files files;
  files.tokenizer.pop_back();
  EXPECT_TRUE(files.are_refused("ends inside token 262"));
  files.tokenizer = tokenizer_file(pieces_with({" "}));
  EXPECT_TRUE(
      files.are_refused("too small for this model: it has 260 tokens, and the model's vocabulary has 263"));
  files.tokenizer = tokenizer_file(pieces_with({" ", "a", "b", "c", "d"}));
  EXPECT_TRUE(files.are_refused("too large for this model: it has 264 tokens"));
}

TEST(TokenizerFile, ItIsFoundBesideTheModelAndNeededOnlyForText) {
  const Files files;
  const auto open = [&] {
    return LanguageModel(files.scratch.file(files.model), {}, {.device = Device::cpu()});
  };
  EXPECT_EQ(logits_of(open()), logits_of(files.open()));
  EXPECT_TRUE(refuses([&] { (void)open().generate("a"); }, "there is no tokenizer.bin"));
  (void)files.scratch.file(files.tokenizer, "tokenizer.bin");
  EXPECT_EQ(open().tokenize("ab a"), (Tokens{1, 262, 261, 262}));
}

RC_GTEST_PROP(Checkpoint, ADamagedFileRunsOrIsRefused, ()) {
  Files files(*rc::gen::element(0, 1, 2), *rc::gen::arbitrary<bool>());
  std::string& bytes = *rc::gen::arbitrary<bool>() ? files.model : files.tokenizer;
  const std::size_t head = *rc::gen::element(44, 3000);
  bytes.replace(0, head, testing::mutated(bytes.substr(0, head)));
  try {
    RC_ASSERT(utf8::is_valid(files.open().generate("a é", {.sampling = {.seed = 1}})));
  } catch (const Error& error) {
    RC_ASSERT(utf8::is_valid(std::string_view(error.what())));
  }
}

TEST(LanguageModel, BadArgumentsAreRefused) {
  const LanguageModel model = Files().open();
  const auto refuses_options = [&](const GenerateOptions& options, std::string_view part) {
    return refuses([&] { (void)model.generate("a", options); }, part);
  };
  EXPECT_TRUE(refuses_options({.max_tokens = -1}, "cannot generate -1"));
  EXPECT_TRUE(refuses_options({.sampling = {.top_k = -1}}, "top-k"));
  for (const float bad : {-1.0F, NAN, INFINITY}) {
    EXPECT_TRUE(refuses_options({.sampling = {.temperature = bad}}, "temperature"));
    EXPECT_TRUE(refuses_options({.sampling = {.top_p = bad}}, "top-p"));
  }
  for (const auto& [tokens, part] : {std::pair{Tokens{1, 263}, "263 is not a token"},
                                     {{-1}, "-1 is not a token"},
                                     {Tokens(10), "it has 10 tokens, and the model's context holds 9"}}) {
    const std::span<const Token> ids = tokens;
    EXPECT_TRUE(refuses([&] { (void)model.logits(ids); }, part));
    EXPECT_TRUE(refuses([&] { (void)model.stream(ids); }, part));
  }
  EXPECT_TRUE(refuses([&] { (void)model.detokenize(Tokens{263}); }, "not a token"));
  EXPECT_TRUE(refuses([&] { (void)model.stream({}); }, "no tokens"));
  EXPECT_TRUE(refuses([&] { (void)model.generate("bbbbbbbb"); }, "has 10 tokens"));
  EXPECT_TRUE(refuses([&] { (void)model.generate(std::string(1000, 'b')); }, "has at least 500 tokens"));
  EXPECT_EQ(model.tokenize_prompt("a a a a a a a a").size(), 9);
  EXPECT_EQ(model.logits({}).rows(), 0);
}

/// The definition: of all neighbours that join into a piece, merge the best and leftmost, until none do.
Tokens merged_slowly(const std::vector<Piece>& pieces, const std::string& ascii) {
  const auto find = [&](const std::string& text) {
    return static_cast<Token>(std::ranges::find(pieces, text, &Piece::text) - pieces.begin());
  };
  Tokens tokens;
  for (const char letter : ascii) {
    tokens.push_back(find({letter}) < std::ssize(pieces) ? find({letter}) : letter + 3);
  }
  while (true) {
    Token best = -1;
    std::size_t at = 0;
    for (std::size_t i = 1; i < tokens.size(); ++i) {
      const Token token = find(pieces[tokens[i - 1]].text + pieces[tokens[i]].text);
      if (token == std::ssize(pieces) || (best >= 0 && pieces[token].score <= pieces[best].score)) continue;
      best = token;
      at = i;
    }
    if (best < 0) return tokens;
    tokens[at - 1] = best;
    tokens.erase(tokens.begin() + at);
  }
}

RC_GTEST_PROP(Tokenizer, MergesAsTheDefinitionSays, ()) {
  const auto below = [](int limit) { return *rc::gen::resize(100, rc::gen::inRange(0, limit)); };
  const auto letters = [&](int count) {
    std::string text;
    while (std::ssize(text) < count) text += "aaaabbb c"[below(9)];
    return text;
  };
  std::vector<Piece> pieces = pieces_with({" ", "a", "b"});
  for (int tries = below(40); tries > 0; --tries) {
    const Piece piece{letters(2 + below(3)), static_cast<float>(below(4))};
    if (std::ranges::count(pieces, piece.text, &Piece::text) == 0) pieces.push_back(piece);
  }
  const std::string text = letters(1 + below(40));
  RC_ASSERT(Tokenizer(pieces).encode(text, false) == merged_slowly(pieces, " " + text));
}

std::string as_generated(const Tokenizer& tokenizer, const Tokens& tokens) {
  llm::GeneratedText text(tokenizer);
  std::string parts;
  for (const Token token : tokens) parts += text.add(token) + "|";
  return parts;
}

RC_GTEST_PROP(Tokenizer, AnyBytesDecodeToTheirCharacters, (const std::vector<std::uint8_t>& choices)) {
  static const Tokenizer tokenizer(pieces_with({" ", "é", "éé", " é"}));
  const std::string parts[] = {"é",       " ",   "a",    "🙂",           "語",      "<0x41>",
                               "\n<s>\n", "\0"s, "\xFF", "\xED\xA0\x80", "\xE2\x82"};
  std::string text;
  for (const std::uint8_t choice : choices) text += parts[choice % std::size(parts)];
  const Tokens tokens = tokenizer.encode(text, true);
  RC_ASSERT(tokenizer.decode(tokens) == utf8::replace_invalid(text));
  RC_ASSERT(utf8::is_valid(as_generated(tokenizer, tokens)));
}

TEST(Tokenizer, GeneratedTextHoldsWholePrintableCharacters) {
  const Tokenizer tokenizer(pieces_with({" a"}));
  const auto bytewise = [&](std::string_view bytes) {
    Tokens tokens;
    for (const char byte : bytes) tokens.push_back(3 + static_cast<unsigned char>(byte));
    return as_generated(tokenizer, tokens);
  };
  EXPECT_EQ(bytewise("é🙂"), "|é||||🙂|");
  EXPECT_EQ(bytewise("\x1B\t\n\r\x7F\x08!"), "|\t|\n|\r|||!|");
  EXPECT_EQ(bytewise("\xF0\x9F!\x80é\xFF\xE2\x82"), "||!|||é||||");
  EXPECT_EQ(bytewise("\xC0\x80\xED\xA0\x80é"), "||||||é|");
  EXPECT_EQ(as_generated(tokenizer, {1, 259, 259, 2}), "\n<s>\n|a| a|\n</s>\n|");
}

TEST(Tokenizer, ALongRunOfOneLetterIsNoTrouble) {
  const Tokenizer tokenizer(pieces_with({"aa", "aaaa", "a", " "}));
  EXPECT_EQ(tokenizer.encode(std::string(200'002, 'a'), false).size(), 50'002);
}

TEST(Tokenizer, Llama2sGivesThePublishedIds) {
  if (llama_data().empty()) GTEST_SKIP() << "INDWELL_TEST_DATA is not set";
  io::InputFile file(llama_data() / "tokenizer.bin");
  const Tokenizer tokenizer(llm::read_llama2c_pieces(file));
  const std::string texts = testing::content_of(llama_data() / "vocab/ggml-vocab-llama-spm.gguf.inp");
  std::ifstream answers(llama_data() / "vocab/ggml-vocab-llama-spm.gguf.out");
  constexpr std::string_view separator = "\n__ggml_vocab_test__\n";
  std::size_t start = 0;
  for (std::string expected; std::getline(answers, expected);) {
    const std::string text = texts.substr(start, texts.find(separator, start) - start);
    start += text.size() + separator.size();
    std::string ids;
    for (const Token token : tokenizer.encode(text, false)) ids.append(" ").append(std::to_string(token));
    EXPECT_EQ(ids, expected) << text;
  }
  EXPECT_EQ(start, texts.size());
}

}  // namespace
}  // namespace indwell::llm_test
