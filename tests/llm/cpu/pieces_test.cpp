// Conversion, attention, the sampler and the sharing of work, at each SIMD level.
#include <rapidcheck.h>

#include <algorithm>
#include <bit>
#include <cmath>
#include <fstream>
#include <random>

#include "core/backend.hpp"
#include "indwell/error.hpp"
#include "io/file.hpp"
#include "io/scratch.hpp"
#include "llm/cpu/kernels.hpp"
#include "llm/cpu/sampler.hpp"
#include "llm/loaded.hpp"
#include "llm/reference.hpp"
#include "llm/shared_data.hpp"

namespace indwell::llm_test {
namespace {

using enum WeightType;
using Floats = std::vector<float>;

class LlmCpuTest : public test::BackendTest {};

/// A model that is only an embedding.
llm::Weights lone_matrix(std::span<const float> values, int cols) {
  llm::Weights weights;
  weights.shape.width = cols;
  weights.embedding = {float32, static_cast<int>(values.size()) / cols, cols, std::as_bytes(values).data()};
  weights.classifier = weights.embedding;
  weights.final_gains = values.data();
  return weights;
}

Floats expanded(const llm::Tensor& tensor) {
  Floats floats(tensor.size());
  for (int row = 0; row < tensor.rows; ++row) llm::expand_rows(tensor, row, 1, &floats[row * tensor.cols]);
  return floats;
}

Floats converted(const Floats& values, WeightType type) {
  return expanded(llm::convert(lone_matrix(values, static_cast<int>(values.size())), type, {}).embedding);
}

Floats normal_values(std::size_t count, unsigned seed = 1) {
  std::mt19937 generator(seed);
  std::normal_distribution<float> normal;
  Floats values(count);
  for (float& value : values) value = normal(generator);
  return values;
}

TEST_P(LlmCpuTest, SixteenBitWeightsRoundToNearestEven) {
  // Every tie, and its two neighbours, over the range of float16.
  for (const auto& [type, digits, least_step] : {std::tuple(float16, 11, -24), {bfloat16, 8, -133}}) {
    Floats values, expected;
    for (auto bits = std::bit_cast<std::uint32_t>(0x1p-27F); std::bit_cast<float>(bits) < 65520;
         bits += 1 << 12) {
      for (const std::uint32_t near : {bits - 1, bits, bits + 1, bits | 1U << 31}) {
        const auto value = std::bit_cast<float>(near);
        const int step = std::max(std::ilogb(value) + 1 - digits, least_step);
        values.push_back(value);
        expected.push_back(std::ldexp(std::nearbyint(std::ldexp(value, -step)), step));
      }
    }
    const Floats results = converted(values, type);
    const auto wrong = std::ranges::mismatch(results, expected).in1 - results.begin();
    EXPECT_EQ(wrong, std::ssize(values)) << std::hexfloat << values[wrong] << " became " << results[wrong];
  }
}

TEST_P(LlmCpuTest, Int8WeightsAreTheNearestMultiplesOfTheirGroupsScale) {
  for (const auto& [rows, cols, group] : {std::tuple(2100, 128, 64), {7, 96, 32}, {8, 172, 32}, {3, 22, 2}}) {
    Floats values = normal_values(rows * cols);
    std::fill_n(values.begin(), group, 0);
    const llm::Weights weights = llm::convert(lone_matrix(values, cols), int8, {.threads = 3});
    ASSERT_TRUE(weights.tied());
    ASSERT_EQ(weights.embedding.group, group);
    const Floats results = expanded(weights.embedding);
    for (std::size_t first = 0; first < values.size(); first += group) {
      const auto [least, most] = std::ranges::minmax(std::span(values).subspan(first, group));
      const float scale = std::max(-least, most) / 127;
      for (std::size_t i = first; i < first + group; ++i) {
        ASSERT_EQ(results[i], scale == 0 ? 0 : std::nearbyint(values[i] / scale) * scale) << i;
      }
    }
  }
}

TEST_P(LlmCpuTest, ConversionHidesNoDamage) {
  EXPECT_EQ(converted({1, 65519}, float16)[1], 65504);
  EXPECT_THROW(converted({1, -65520}, float16), InputError);
  EXPECT_THROW(converted({NAN, 1e9}, float16), InputError);
  for (const WeightType type : {float16, bfloat16, int8}) {
    for (const std::uint32_t bits : {0x7f800000U, 0xff800000U, 0x7f800001U, 0x7fc00000U, 0xffffffffU}) {
      for (const int at : {0, 17, 63}) {
        Floats values(64, 1);
        values[at] = std::bit_cast<float>(bits);
        EXPECT_FALSE(std::isfinite(converted(values, type)[at])) << std::hex << bits;
      }
    }
  }
}

std::int64_t resident_file_kilobytes() {
  std::ifstream status("/proc/self/status");
  std::int64_t file = -1, shared = 0;
  for (std::string word; status >> word;) {
    if (word == "RssFile:") status >> file;
    if (word == "RssShmem:") status >> shared;
  }
  return file + shared;
}

TEST(LlmConversion, DropsTheMappedPagesThatItHasRead) {
  if (resident_file_kilobytes() < 0) GTEST_SKIP() << "this system does not count a process's file pages";
  constexpr std::size_t count = 8 << 20;
  const testing::Scratch folder;
  const std::shared_ptr<char> bytes =
      io::InputFile(folder.file(std::string(4 * count, '?'), "weights")).map();
  llm::Weights source = lone_matrix({reinterpret_cast<const float*>(bytes.get()), count}, 1024);
  source.mapped = true;
  const std::int64_t before = resident_file_kilobytes();
  llm::convert(source, bfloat16, {});
  EXPECT_LT(resident_file_kilobytes() - before, 8 << 10);
  EXPECT_EQ(bytes.get()[count], '?');
}

/// One head's attention, merged from `spans`. Whatever may be read past the inputs is NaN.
Floats attended(Floats query, const Floats& keys, const Floats& values, WeightType type, int spans) {
  const llm::cpu::Kernels& kernels = llm::cpu::current_kernels();
  const int size = static_cast<int>(query.size()), positions = static_cast<int>(keys.size()) / size;
  const auto cached = [&](Floats floats) {
    floats.resize(floats.size() + llm::cpu::Span::overrun * size, NAN);
    std::vector<std::byte> bytes(floats.size() * sizeof(float));
    kernels.narrow(floats.data(), static_cast<int>(floats.size()), type, bytes.data());
    return bytes;
  };
  const std::vector<std::byte> key_bytes = cached(keys), value_bytes = cached(values);
  query.resize(size + 16, NAN);
  const int step = llm::cpu::partial_size(size);
  Floats scores(round_up(positions, 16)), partials(spans * step), results(size);
  for (int span = 0; span < spans; ++span) {
    kernels.attend(query.data(), {type, key_bytes.data(), value_bytes.data(), positions, size, span, spans},
                   scores.data(), &partials[span * step]);
  }
  kernels.merge(partials.data(), spans, size, results.data());
  return results;
}

TEST_P(LlmCpuTest, AttentionWeighsEachPositionOnceHoweverItIsCut) {
  EXPECT_TRUE(rc::check([] {
    const auto below = [](int end) { return *rc::gen::resize(100, rc::gen::inRange(0, end)); };
    const int size = 2 + 2 * below(70), positions = 1 + below(below(2) == 0 ? 20 : 200);
    const int spans = 1 + below(std::min(ceil_div(positions, 16), llm::cpu::most_spans));
    const WeightType type = below(2) == 0 ? float32 : float16;
    const float sharpness = below(4) == 0 ? 30 : 1;
    Floats query = normal_values(size, below(1000)),
           keys = converted(normal_values(positions * size, 1000), type);
    for (float& value : query) value *= sharpness;
    const Floats values = converted(normal_values(positions * size, 1001), type);
    std::vector<double> sums(size);
    double total = 0;
    for (int position = 0; position < positions; ++position) {
      double score = 0;
      for (int i = 0; i < size; ++i) score += double{query[i]} * keys[position * size + i];
      const double weight = std::exp(score / std::sqrt(size));
      for (int i = 0; i < size; ++i) sums[i] += weight * values[position * size + i];
      total += weight;
    }
    const Floats results = attended(query, keys, values, type, spans);
    for (int i = 0; i < size; ++i) RC_ASSERT(std::abs(results[i] - sums[i] / total) < 5e-6 * sharpness);

    keys[below(positions * size)] = below(2) == 0 ? INFINITY : std::bit_cast<float>(0x7fc00155U);
    RC_ASSERT(!std::isfinite(attended(query, keys, values, type, spans)[0]));
  }));
}

TEST_P(LlmCpuTest, TheSamplerAgreesWithASortHoweverLogitsCrowd) {
  EXPECT_TRUE(rc::check([] {
    const auto below = [](int end) { return *rc::gen::resize(100, rc::gen::inRange(0, end)); };
    Floats logits = normal_values(1 + below(below(4) == 0 ? 7000 : 300), below(1000));
    const int kind = below(5);
    for (float& logit : logits) {
      const float kinds[] = {logit, std::round(logit), std::exp2(20 * logit - 40), 1 + 1e-6F * logit,
                             3e38F * std::tanh(logit)};
      logit = kinds[kind];
    }
    const Sampling sampling{.temperature = std::array{1e-30F, 0.05F, 1.F, 1e30F}[below(4)],
                            .top_p = std::array{1e-9F, 0.5F, 0.9F, 1.F}[below(4)],
                            .top_k = below(2) * below(static_cast<int>(logits.size())),
                            .seed = 1U + below(1000)};
    const Distribution reference({logits.begin(), logits.end()}, sampling);
    llm::cpu::Workers workers(1 + below(3), {});
    llm::cpu::Sampler sampler(sampling, static_cast<int>(logits.size()), workers);
    llm::Draws draws{sampling.seed};
    for (int draw = 0; draw < 4; ++draw)
      RC_ASSERT(reference.allows(sampler.pick(logits.data()), draws.next(), 2e-6));
  }));
}

TEST_P(LlmCpuTest, AnyNumberOfThreadsGivesTheSameBits) {
  // Large enough for several threads in every type.
  static const llm::Weights original = random_model({96, 200, 1, 6, 2, 16, 25'000, 200}, true).store();
  const Tokens prompt = random_tokens(140, original.shape.vocabulary);
  for (const WeightType type : {float32, int8}) {
    const llm::Weights weights = llm::convert(original, type, {});
    const auto results = [&](int threads) {
      const auto engine = llm::cpu_engine(weights, {.threads = threads});
      Floats all;
      for (const std::size_t count : {2, 12}) {  // token by token, and as a batch
        all.resize(all.size() + count * weights.shape.vocabulary);
        engine->logits({prompt.data(), count}, &all[all.size() - count * weights.shape.vocabulary], {});
      }
      const auto decoding =
          engine->start({.prompt = prompt, .count = 3, .sampling = {.seed = 5}, .cancelled = {}});
      for (int step = 0; step < 3; ++step) all.push_back(static_cast<float>(decoding->next().token));
      return all;
    };
    const Floats alone = results(1);
    for (const int threads : {2, 7}) EXPECT_TRUE(results(threads) == alone) << threads << " threads";
  }
}

TEST_P(LlmCpuTest, ATrainedModelLosesUnderOnePercentToTheCacheAndTheOperands) {
  if (llama_data().empty()) GTEST_SKIP() << "INDWELL_TEST_DATA is not set";
  const llm::Weights original =
      llm::read_files(llama_data() / "stories260K.bin", llama_data() / "tok512.bin", {}).weights;
  const Tokens tokens = random_tokens(300, original.shape.vocabulary);
  const auto logits = [&](const llm::Weights& weights, std::size_t count) {
    Floats rows(count * weights.shape.vocabulary);
    llm::cpu_engine(weights, {})->logits({tokens.data(), count}, rows.data(), {});
    return rows;
  };
  for (const WeightType type : {float16, bfloat16, int8}) {
    const llm::Weights narrow = llm::convert(original, type, {});
    for (const std::size_t count : {std::size_t{5}, tokens.size()}) {
      const Floats found = logits(narrow, count), expected = logits(llm::convert(narrow, float32, {}), count);
      const float bound = 0.01F * std::ranges::max(expected);
      EXPECT_TRUE(
          std::ranges::equal(found, expected, [&](float a, float b) { return std::abs(a - b) < bound; }))
          << "type " << static_cast<int>(type) << ", " << count << " tokens";
    }
  }
}

std::vector<test::Backend> simd_levels() {
  std::vector<test::Backend> levels = test::backends("", {});
  std::erase_if(levels, [](const test::Backend& backend) { return backend.device.is_cuda(); });
  return levels;
}

INSTANTIATE_TEST_SUITE_P(On, LlmCpuTest, ::testing::ValuesIn(simd_levels()),
                         ::testing::PrintToStringParamName());

}  // namespace
}  // namespace indwell::llm_test
