// Logits, generation and sampling on every backend, against the float64 reference.
#include <algorithm>
#include <cmath>
#include <limits>
#include <map>
#include <numeric>
#include <thread>

#include "core/backend.hpp"
#include "core/random.hpp"
#include "io/scratch.hpp"
#include "llm/formulas.hpp"
#include "llm/loaded.hpp"
#include "llm/reference.hpp"
#include "llm/shared_data.hpp"

namespace indwell::llm_test {
namespace {

using enum WeightType;
using ::testing::AssertionFailure, ::testing::AssertionResult, ::testing::AssertionSuccess;

constexpr Sampling greedy{.temperature = 0}, by_id{.top_p = 1, .seed = 7};

struct Case {
  const char* name;
  llm::Shape shape;
  bool tied = false;
  std::vector<int> groups = {};  ///< for int8
};

// Width, hidden, layers, heads, key-value heads, head size, vocabulary, context.
const Case cases[] = {
    {"heads of 8, rows of 172", {64, 172, 3, 8, 4, 8, 512, 70}, true, {64, 16}},
    {"heads of 2", {22, 37, 2, 11, 11, 2, 41, 40}, false, {1, 2}},
    {"heads of 6, one for keys", {30, 51, 2, 5, 1, 6, 259, 35}, false, {6, 15}},
    {"heads of 48", {96, 200, 2, 2, 2, 48, 1001, 34}, true, {32, 96}},
    {"heads of 128", {256, 136, 1, 2, 1, 128, 77, 67}, false, {128}},
    {"a head of 256", {256, 33, 1, 1, 1, 256, 3, 37}, false, {256}},
    {"40 heads", {160, 99, 1, 40, 8, 4, 130, 36}, false, {32}},
    {"heads wider than the model", {40, 64, 2, 4, 2, 16, 65, 33}, false, {8}},
    {"a long row", {32, 4100, 1, 2, 2, 16, 50, 9}, false, {32}},
    {"one position", {24, 16, 1, 2, 2, 12, 9, 1}, true, {4}},
    {"333 positions", {48, 70, 2, 6, 2, 8, 97, 333}, false, {16}},
    {"1,100 positions", {32, 24, 1, 2, 1, 16, 63, 1100}, false, {32}},
};

/// A random model in one weight type, with the reference's answers, which all backends share.
struct Trial {
  std::string name;
  PlainModel plain;
  llm::Weights weights;
  std::map<Tokens, Rows> answers = {};

  Trial(const Case& base, WeightType type, int group = 0)
      : name(std::string(base.name) + ", " +
             std::array{"f32", "f16", "bf16", "int8 by "}[static_cast<int>(type)] +
             (group > 0 ? std::to_string(group) : "")),
        plain(random_model(base.shape, base.tied)),
        weights(plain.store(type, group)) {}

  const Rows& logits(const Tokens& tokens) {
    if (!answers.contains(tokens)) answers[tokens] = plain.logits(tokens);
    return answers[tokens];
  }
  /// As a share of the largest logit.
  [[nodiscard]] double tolerance() const { return weights.type == float32 ? 2e-5 : 1e-2; }
};

std::vector<Trial>& trials() {
  static std::vector<Trial> all = [] {
    std::vector<Trial> made;
    for (const Case& base : cases) {
      for (const WeightType type : {float32, float16, bfloat16}) made.emplace_back(base, type);
      for (const int group : base.groups) made.emplace_back(base, int8, group);
    }
    return made;
  }();
  return all;
}

double largest(const Rows& logits) {
  double most = 0;
  for (const Vector& row : logits) most = std::max({most, std::ranges::max(row), -std::ranges::min(row)});
  return most;
}

AssertionResult agree(const Matrix& logits, const Rows& expected, double tolerance) {
  if (logits.rows() != std::ssize(expected) || logits.cols() != std::ssize(expected[0])) {
    return AssertionFailure() << "the logits are " << logits.rows() << " x " << logits.cols();
  }
  const double allowed = tolerance * largest(expected);
  for (int position = 0; position < logits.rows(); ++position) {
    for (int token = 0; token < logits.cols(); ++token) {
      if (std::abs(logits(position, token) - expected[position][token]) <= allowed) continue;
      return AssertionFailure() << "position " << position << ", token " << token << ": "
                                << logits(position, token) << " is not within " << allowed << " of "
                                << expected[position][token];
    }
  }
  return AssertionSuccess();
}

Tokens drain(TokenStream stream) {
  Tokens tokens;
  while (const auto token = stream.next()) tokens.push_back(token->id);
  return tokens;
}

Tokens generated(const LanguageModel& model, const Tokens& prompt, int count, Sampling sampling) {
  return drain(model.stream(prompt, {.max_tokens = count, .sampling = sampling, .stop = false}));
}

/// Four rows of logits, normal about -3, and rounded to `step` if it is not 0, which makes ties.
Rows random_logits(int vocabulary, float deviation, float step = 0) {
  const Random random(vocabulary, Purpose::synthetic_data);
  Rows logits(4, Vector(vocabulary));
  std::uint64_t drawn = 0;
  for (Vector& row : logits) {
    for (double& logit : row) {
      const float value = deviation * random.normal(drawn++) - 3;
      logit = step > 0 ? std::round(value / step) * step : value;
    }
  }
  return logits;
}

/// The likeliest tokens go round: 0, 2, 3, the stop token 1, and 0 again.
PlainModel circling_model() {
  return model_with_logits({{0, 0, 40, 0, 0}, {40, 0, 0, 0, 0}, {0, 0, 0, 40, 0}, {0, 40, 0, 0, 0}}, 12);
}

class LanguageModelTest : public test::BackendTest {
 public:
  static LanguageModel load(const llm::Weights& weights, int threads = 0) {
    return llm::load(weights, {}, {.device = GetParam().device, .threads = threads});
  }

  static LanguageModel small_model() { return load(trials()[0].weights); }

  static void expect_samples(const Rows& logits, std::initializer_list<Sampling> samplings, int count) {
    const LanguageModel model = load(model_with_logits(logits, count).store());
    for (Sampling sampling : samplings) {
      sampling.seed = 1000 + logits[0].size() + sampling.top_k;
      std::vector<Distribution> distributions;
      for (const Vector& row : logits) distributions.emplace_back(row, sampling);
      const Tokens tokens = generated(model, {0}, count, sampling);
      ASSERT_EQ(tokens.size(), count);
      llm::Draws draws{sampling.seed};
      for (int i = 0; i < count; ++i) {
        const float draw = draws.next();
        if (distributions[i == 0 ? 0 : tokens[i - 1] % 4].allows(tokens[i], draw, 4e-6)) continue;
        ADD_FAILURE() << "sample " << i << " is " << tokens[i] << " of " << logits[0].size()
                      << " for the draw " << draw << ", at temperature " << sampling.temperature << ", top-p "
                      << sampling.top_p << " and top-k " << sampling.top_k;
        break;
      }
    }
  }
};

TEST_P(LanguageModelTest, LogitsAgreeWithTheReferenceAtEveryPosition) {
  for (Trial& trial : trials()) {
    const Tokens tokens = random_tokens(trial.plain.shape.context, trial.plain.shape.vocabulary);
    const LanguageModel model = load(trial.weights);
    EXPECT_EQ(model.device(), GetParam().device);
    EXPECT_TRUE(agree(model.logits(tokens), trial.logits(tokens), trial.tolerance())) << trial.name;
  }
}

TEST_P(LanguageModelTest, WeightsConvertedOnLoadStayCloseToTheOriginals) {
  Trial& original = trials()[0];
  const Tokens tokens = random_tokens(20, original.plain.shape.vocabulary);
  for (const WeightType type : {float16, bfloat16, int8}) {
    const LanguageModel model = llm::load(original.weights, {.weights = type}, on_device());
    EXPECT_EQ(model.weight_type(), type);
    EXPECT_TRUE(agree(model.logits(tokens), original.logits(tokens), type == float16 ? 1e-2 : 3e-2));
  }
}

TEST_P(LanguageModelTest, GenerationFollowsTheReferenceAfterShortAndLongPrompts) {
  for (Trial& trial : trials()) {
    const llm::Shape& shape = trial.plain.shape;
    const LanguageModel model = load(trial.weights);
    const bool exact = trial.weights.type == float32;
    for (const int length : {1, 3, shape.context - 6}) {
      // The reference is slow, and shares no work between backends unless they sample the same tokens.
      if (length < 1 || length > shape.context || (!exact && (length == 3 || length > 1000))) continue;
      Tokens tokens = random_tokens(length, shape.vocabulary);
      const int count = std::min(exact ? 40 : 8, shape.context - length + 1);
      const Tokens sampled = generated(model, tokens, count, exact ? by_id : greedy);
      ASSERT_EQ(sampled.size(), count) << trial.name;
      tokens.insert(tokens.end(), sampled.begin(), sampled.end() - 1);
      const Rows& logits = trial.logits(tokens);
      const double slack = 2 * trial.tolerance() * largest(logits);
      llm::Draws draws{by_id.seed};
      for (int i = 0; i < count; ++i) {
        const Vector& row = logits[length - 1 + i];
        if (exact ? Distribution(row, by_id).allows(sampled[i], draws.next(), slack)
                  : row[sampled[i]] >= std::ranges::max(row) - slack) {
          continue;
        }
        ADD_FAILURE() << trial.name << ": sample " << i << " after a prompt of " << length << " is "
                      << sampled[i];
        break;
      }
    }
  }
}

TEST_P(LanguageModelTest, SamplingAgreesWithASortedReference) {
  for (const Rows& logits : {random_logits(3, 1), random_logits(259, 2), random_logits(1000, 2, 1)}) {
    expect_samples(logits,
                   {{0},
                    {1, 1},
                    {0.7F, 0},
                    {1, 0.9F},
                    {1.5F, 0.3F},
                    {1, 1e-6F},
                    {1, 0.9999F},
                    {1, 1, 1},
                    {1, 1, 2},
                    {2, 1, 40},
                    {1, 0.8F, 2},
                    {3, 0.5F, 200},
                    {1, 0.9F, 1'000'000}},
                   100);
  }
}

TEST_P(LanguageModelTest, SamplingAgreesOnLargeFlatAndPeakedVocabularies) {
  for (const float deviation : {0.01F, 5.0F}) {
    expect_samples(random_logits(32'000, deviation), {{0}, {1, 1}, {1, 0.9F}, {1, 1, 50}, {1, 0.95F, 20'000}},
                   24);
  }
}

TEST_P(LanguageModelTest, TiesGoToTheLowerId) {
  const Rows equal{Vector(5000, 2.5), Vector(5000, 0), Vector(5000, -7), Vector(5000, 1e4)};
  for (const Rows& logits : {equal, random_logits(5000, 2, 8)}) {
    expect_samples(logits, {{0}, {1, 1}, {1, 0.9F}, {1, 1, 7}, {1, 0.5F, 3001}}, 40);
  }
}

TEST_P(LanguageModelTest, TinyAndHugeTemperaturesWork) {
  constexpr float tiny = std::numeric_limits<float>::denorm_min(), huge = std::numeric_limits<float>::max();
  expect_samples(random_logits(700, 30),
                 {{1e-4F, 1},
                  {1e-4F, 0.9F},
                  {tiny, 1},
                  {tiny, 0.9F, 5},
                  {1e6F, 1},
                  {1e6F, 0.9F},
                  {huge, 1},
                  {huge, 0.5F, 100}},
                 40);
}

TEST_P(LanguageModelTest, TheSeedDecidesTheTokens) {
  const LanguageModel model = small_model();
  const auto with_seed = [&](std::uint64_t seed) { return generated(model, {5}, 60, {3, 0.9F, 0, seed}); };
  EXPECT_EQ(with_seed(1), with_seed(1));
  EXPECT_NE(with_seed(1), with_seed(2));
  EXPECT_NE(with_seed(0), with_seed(0));
}

TEST_P(LanguageModelTest, GenerationEndsAtTheStopTokenTheCountOrTheContext) {
  const LanguageModel model = load(circling_model().store());
  EXPECT_EQ(drain(model.stream(Tokens{1}, {.sampling = greedy})), (Tokens{0, 2, 3}));
  EXPECT_EQ(drain(model.stream(Tokens{1, 1, 2})), Tokens{3});
  EXPECT_EQ(drain(model.stream(Tokens{3})), Tokens{});
  EXPECT_EQ(generated(model, {3}, 6, greedy), (Tokens{1, 0, 2, 3, 1, 0}));
  EXPECT_EQ(generated(model, {3}, 0, greedy), Tokens{});
  EXPECT_EQ(generated(model, {0}, std::numeric_limits<int>::max(), greedy).size(), 12);

  TokenStream last = model.stream(Tokens(12, 0));
  EXPECT_EQ(last.next().value_or(GeneratedToken()).position, 12);
  EXPECT_FALSE(last.next());
  EXPECT_FALSE(last.next());
}

TEST_P(LanguageModelTest, StreamsMayBeDroppedOrInterleavedAndOutliveTheModel) {
  const Sampling other{.temperature = 3, .seed = 3};
  auto model = std::make_unique<LanguageModel>(small_model());
  const Tokens first = generated(*model, {4, 5}, 60, by_id), second = generated(*model, {6}, 60, other);
  for (const int read : {0, 1, 20}) {
    TokenStream dropped = model->stream(Tokens{7}, {.sampling = by_id, .stop = false});
    for (int i = 0; i < read; ++i) EXPECT_TRUE(dropped.next());
  }
  TokenStream a = model->stream(Tokens{4, 5}, {60, by_id, false}),
              b = model->stream(Tokens{6}, {60, other, false});
  for (int i = 0; i < 60; ++i) {
    if (i == 2) {
      EXPECT_EQ(model->logits(first).rows(), 60);
      model.reset();
    }
    ASSERT_EQ(a.next().value_or(GeneratedToken{-1, 0, ""}).id, first[i]);
    ASSERT_EQ(b.next().value_or(GeneratedToken{-1, 0, ""}).id, second[i]);
  }
}

TEST_P(LanguageModelTest, ThreadsShareAModelAndAgreeWithOne) {
  const llm::Weights weights = random_model({256, 700, 1, 4, 2, 64, 2000, 30}, false).store();
  const LanguageModel alone = load(weights, 1), shared = load(weights, 3);
  std::vector<Tokens> results(4);
  {
    std::vector<std::jthread> threads;
    threads.reserve(results.size());
    for (int i = 0; i < 4; ++i) {
      threads.emplace_back(
          [&, i] { results[i] = generated(shared, random_tokens(1 + 5 * i, 2000), 12, by_id); });
    }
  }
  for (int i = 0; i < 4; ++i)
    EXPECT_EQ(results[i], generated(alone, random_tokens(1 + 5 * i, 2000), 12, by_id));
}

TEST_P(LanguageModelTest, CancellingEndsTheCallAndLeavesTheModel) {
  const LanguageModel model = small_model();
  const Tokens prompt = random_tokens(10, 512), expected = generated(model, prompt, 30, by_id);
  bool cancelled = false;
  TokenStream stream = model.stream(prompt, {30, by_id, false}, [&] { return cancelled; });
  EXPECT_TRUE(stream.next());
  cancelled = true;
  EXPECT_THROW(stream.next(), Cancelled);
  EXPECT_FALSE(stream.next());
  EXPECT_THROW((void)model.logits(prompt, [] { return true; }), Cancelled);
  EXPECT_EQ(generated(model, prompt, 30, by_id), expected);
}

template <class Call>
bool blames_logits(Call call) {
  try {
    call();
  } catch (const Error& error) {
    return std::string_view(error.what()).find("are NaN or infinite") != std::string_view::npos;
  }
  return false;
}

TEST_P(LanguageModelTest, LogitsThatAreNotFiniteAreAnError) {
  constexpr double infinity = std::numeric_limits<double>::infinity();
  for (const double bad : {std::nan(""), infinity, -infinity}) {
    std::vector<PlainModel> damaged(3, circling_model());
    damaged[0].classifier[4][0] = bad;
    damaged[1].layers[0].value[1][1] = bad;
    damaged[2].embedding[3][0] = bad;
    for (std::size_t i = 0; i < damaged.size(); ++i) {
      const LanguageModel model = load(damaged[i].store());
      EXPECT_TRUE(blames_logits([&] { (void)model.logits(Tokens{0, 2, 3}); })) << bad << " in model " << i;
      for (const Sampling sampling : {greedy, by_id, Sampling()}) {
        TokenStream stream = model.stream(Tokens{0}, {.sampling = sampling});
        EXPECT_TRUE(i < 2 || (stream.next() && stream.next())) << "the tokens before the damage";
        EXPECT_TRUE(blames_logits([&] { stream.next(); })) << bad << " in model " << i;
        EXPECT_FALSE(stream.next());
      }
    }
  }
}

TEST_P(LanguageModelTest, ProfilingTimesEachOperationAndChangesNoToken) {
  const LanguageModel model = small_model();
  TokenStream stream = model.stream(Tokens{1, 8, 9}, {40, by_id, false, true});
  Tokens tokens;
  OperationTimes sums = {};
  while (const auto token = stream.next()) {
    tokens.push_back(token->id);
    EXPECT_GE(std::ranges::min(token->times), 0);
    EXPECT_GT(std::ranges::max(token->times), 0);
    std::ranges::transform(sums, token->times, sums.begin(), std::plus());
  }
  EXPECT_EQ(tokens, generated(model, {1, 8, 9}, 40, by_id));
  for (int operation = 0; operation < static_cast<int>(Operation::waiting); ++operation) {
    EXPECT_TRUE(sums[operation] > 0 && std::isfinite(sums[operation])) << "operation " << operation;
  }
}

TEST_P(LanguageModelTest, ATrainedModelWritesWhatLlama2cDoes) {
  const std::filesystem::path data = llama_data();
  if (data.empty()) GTEST_SKIP() << "INDWELL_TEST_DATA is not set";
  const LanguageModel model(data / "stories260K.bin", {.tokenizer = data / "tok512.bin"}, on_device());
  const auto story = [&](std::string_view prompt, int steps, Sampling sampling) {
    const auto length = static_cast<int>(model.tokenize(prompt).size());
    return model.generate(prompt, {.max_tokens = steps - length + 1, .sampling = sampling}) + "\n";
  };
  const auto expected = [&](const char* name) { return testing::content_of(data / "expected" / name); };
  const std::string dog = "One day, a little dog named Max";
  EXPECT_EQ(story("", 200, greedy), expected("greedy_1_empty.txt"));
  EXPECT_EQ(dog + story(dog, 200, greedy), expected("greedy_2_dog.txt"));
  EXPECT_EQ(story("", 256, {.seed = 133742}), expected("sampled_1_topp.txt"));
  // llama2.c drops the bytes of the prompt's rare characters.
  EXPECT_EQ("Zo went to the café  and" + story("Zoë went to the café 🙂 and", 200, greedy),
            expected("greedy_6_utf8.txt"));
}

INSTANTIATE_TEST_SUITE_P(On, LanguageModelTest,
                         ::testing::ValuesIn(test::backends("INDWELL_LLM_PLAN",
                                                            {{""},
                                                             {"_stepwise", "stepwise"},
                                                             {"_split", "stepwise,3"},
                                                             {"_batched", "batched"},
                                                             {"_portable", "stepwise", "portable"}},
                                                            "stepwise")),
                         ::testing::PrintToStringParamName());

}  // namespace
}  // namespace indwell::llm_test
