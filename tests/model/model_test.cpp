#include "indwell/model.hpp"

#include <fmt/format.h>
#include <gtest/gtest.h>
#include <rapidcheck.h>

#include <cmath>

#include "io/mutation.hpp"
#include "io/safetensors.hpp"
#include "io/scratch.hpp"
#include "io/table/table_file.hpp"
#include "learn/model/fit.hpp"

namespace indwell::testing {
namespace {

using Words = std::vector<std::string>;

/// From a table of size, price and colour: price = 100 + 10 (z + 2 [blue] + 3 [red] + 4 [no colour]), z =
/// (size - 5) / 2.
Model priced() {
  const Feature size{.name = "size", .position = 0, .scaling = {5, 2}, .fill = 7};
  const Feature colour{.name = "colour",
                       .kind = ColumnKind::text,
                       .position = 2,
                       .categories = {"blue", "red"},
                       .marks_missing = true};
  return {{{size, colour}, true, 3, {1}},
          Target{.names = {"price"}, .scalings = {{100, 10}}},
          Network{{{4, 1}}, {1, 2, 3, 4, 0}},
          "{}"};
}

std::vector<double> answers(const Model& model, std::string_view text) {
  return model.predict_file(Scratch().file(text)).values;
}

/// Remembers what it was given, and learns nothing.
struct Spy final : model::Learner {
  model::Estimator learn(const Dataset& data, const Target& target, const RunOptions&) override {
    inputs = Matrix::copy_of(data.features);
    targets = Matrix::copy_of(data.targets);
    const Loss loss = target.task == Task::regress ? Loss::squared_error : Loss::softmax_cross_entropy;
    const int outputs = std::max(static_cast<int>(target.labels.size()), 1);
    Network network =
        Network::random({{static_cast<int>(data.features.cols), outputs}, Activation::relu, loss});
    std::ranges::fill(network.parameters, 0);
    return network;
  }

  Matrix inputs, targets;
};

model::Problem problem_of(std::string_view text, const model::ProblemOptions& options = {}) {
  return model::read_problem(Scratch().file(text), options, {});
}

/// A table whose last column takes `labels` in turn.
std::string labelled(const Words& labels, std::size_t rows = 120) {
  std::string text = "x,y\n";
  for (std::size_t row = 0; row < rows; ++row)
    text += fmt::format("{},{}\n", row, labels[row % labels.size()]);
  return text;
}

TEST(Model, MatchesColumnsByNameOrPosition) {
  for (const char* text : {"size,colour\n9,red\n,Blue \n5,\n5,green\n",
                           "note,COLOUR, Size,price\nx,red,9,?\n1,blue,NA,oops\ny,NA,5,\nz,7,5,\n",
                           "9,0,red\n?,0,blue\n5,0,\n5,0,green\n", "9,red\n?,blue\n5,?\n5,green\n"}) {
    EXPECT_EQ(answers(priced(), text), (std::vector<double>{150, 130, 140, 100})) << text;
  }
  EXPECT_EQ(answers(priced(), "9,red"), std::vector<double>{150});
  EXPECT_TRUE(refuses([] { answers(priced(), "size,hue\n1,red\n"); }, "missing the column 'colour'"));
  EXPECT_TRUE(refuses([] { answers(priced(), "1,2,3,4\n5,7,9,1\n"); }, "has 4 columns"));
  EXPECT_TRUE(refuses([] { answers(priced(), "size,colour\nbig,red\n"); }, "line 2"));
}

TEST(Model, AnswersEveryRowOfAShortFileWithoutAHeader) {
  EXPECT_EQ(answers(priced(), "9,\n"), std::vector<double>{160});
  EXPECT_EQ(answers(priced(), "9,0,\n"), std::vector<double>{160});
  EXPECT_EQ(answers(priced(), "?,red\n"), std::vector<double>{140});
  EXPECT_EQ(answers(priced(), ",,red\n9,0,blue\n"), (std::vector<double>{140, 140}));
}

TEST(Model, SaysThatItSkippedTotals) {
  const Prediction prediction =
      priced().predict_file(Scratch().file("colour,size\nred,1\nred,2\nred,3\nTotal,6\n"));
  EXPECT_EQ(prediction.rows, 3);
  ASSERT_EQ(prediction.notes.size(), 1);
  EXPECT_NE(prediction.notes[0].find("totals"), std::string::npos);
}

TEST(Model, ReadsOneColumnWithDecimalCommas) {
  const Model model{Preparation::identity(1, {"x"}), Target(), Network{{{1, 1}}, {2, 0}}};
  EXPECT_EQ(answers(model, "x\n1,5\n3,25\n"), (std::vector{3.0, 6.5}));
}

TEST(Model, PredictsFromColumnsInMemory) {
  Table table;
  table.add_text("colour", Words{"red", "mauve"});
  table.add_text("size", Words{"9", ""});
  const Prediction prediction = priced().predict(table);
  EXPECT_EQ(prediction.values, (std::vector<double>{150, 110}));
  ASSERT_EQ(prediction.notes.size(), 1);
  EXPECT_NE(prediction.notes[0].find("'mauve'"), std::string::npos);
  EXPECT_TRUE(refuses([&] { table.add_numbers("short", std::vector{1.0}); }, "one length"));
}

TEST(Model, RemembersWhatMeantAMissingValue) {
  Model model = priced();
  model.preparation.missing = {"-999", "lost"};
  model = Model::from_bytes(model.to_bytes());
  EXPECT_EQ(answers(model, "size,colour\n-999.0,Lost\nlost,red\n"), (std::vector<double>{150, 140}));
  Table table;
  table.add_numbers("size", std::vector{-999.0, 9.0});
  table.add_text("colour", Words{"Lost", "red"});
  EXPECT_EQ(model.predict(table).values, (std::vector<double>{150, 150}));
}

TEST(Model, GivesTwoProbabilitiesForOneOutput) {
  const Model model{Preparation::identity(1), Target{.task = Task::classify, .labels = {"no", "yes"}},
                    Network{{{1, 1}, Activation::relu, Loss::binary_cross_entropy}, {1, 0}}};
  const float inputs[] = {-1, std::log(3.0F)};
  const Prediction prediction = model.predict({inputs, 2, 1}, {.probabilities = true});
  EXPECT_EQ(prediction.values, (std::vector<double>{0, 1}));
  EXPECT_NEAR(prediction.probabilities(1, 0), 0.25, 1e-6);
  EXPECT_NEAR(prediction.probabilities(1, 1), 0.75, 1e-6);
  EXPECT_TRUE(refuses([&] { answers(model, "x\n1\nNA\n"); }, "row 2"));
}

TEST(ModelFile, ReadsBackAnyModel) {
  EXPECT_TRUE(rc::check([](double center, std::uint64_t seed, bool bias) {
    Model model = priced();
    model.preparation.features[0].scaling.center = center;
    std::vector<int> widths = *rc::gen::resize(
        3, rc::gen::container<std::vector<int>>(rc::gen::resize(100, rc::gen::inRange(1, 9))));
    widths.insert(widths.begin(), 4);
    widths.push_back(1);
    const Network network = Network::random(
        {widths, *rc::gen::element(Activation::gelu, Activation::tanh), Loss::poisson, bias}, seed);
    model.estimator = network;
    const Model read = Model::from_bytes(model.to_bytes());
    RC_ASSERT(read.preparation == model.preparation);
    RC_ASSERT(read.target == model.target);
    RC_ASSERT(std::get<Network>(read.estimator).parameters == network.parameters);
    RC_ASSERT(read.to_bytes() == model.to_bytes());
  }));
}

TEST(ModelFile, PredictsWithOrRefusesAnyDamagedFile) {
  const std::string valid = priced().to_bytes();
  EXPECT_TRUE(rc::check([&] {
    try {
      RC_ASSERT(answers(Model::from_bytes(mutated(valid)), "9,0,red\n").size() == 1U);
    } catch (const InputError& error) {
      RC_ASSERT(std::string_view(error.what()).find("; ") != std::string_view::npos);
    }
  }));
  for (std::size_t size = 0; size < valid.size(); ++size)
    EXPECT_THROW(Model::from_bytes(valid.substr(0, size)), InputError);
}

TEST(ModelFile, RefusesANewerVersionAndPartsThatDoNotFit) {
  const std::string valid = priced().to_bytes();
  io::Safetensors file = io::Safetensors::parse(valid, "it");
  file.metadata["format_version"] = "2";
  EXPECT_TRUE(refuses([&] { Model::from_bytes(file.serialize()); }, "upgrade"));
  file.metadata.clear();
  EXPECT_TRUE(refuses([&] { Model::from_bytes(file.serialize()); }, "not an indwell model"));
  Model model = priced();
  model.preparation.features.pop_back();
  EXPECT_TRUE(refuses([&] { std::ignore = model.to_bytes(); }, "inputs"));
}

TEST(Problem, TakesTheTaskAndLabelsFromTheTarget) {
  const auto target = [](const Words& labels, std::optional<Task> task = {}) {
    return problem_of(labelled(labels), {.task = task}).target;
  };
  const auto classes = [](const Words& labels, LabelType type) {
    return Target{Task::classify, {"y"}, labels, type};
  };
  EXPECT_EQ(target({"1", "-1"}), classes({"-1", "1"}, LabelType::integer));
  EXPECT_EQ(target({"1.0", "0.0"}), classes({"0.0", "1.0"}, LabelType::real));
  EXPECT_EQ(target({"True", "False"}), classes({"False", "True"}, LabelType::boolean));
  EXPECT_EQ(target({"Yes", "Yes", "yes.", "None", "NA"}), classes({"None", "Yes"}, LabelType::text));
  EXPECT_EQ(target({"a", "A", "+", "-"}), classes({"+", "-", "A", "a"}, LabelType::text));
  EXPECT_EQ(problem_of(labelled({"a", "A"})).notes.size(), 1);
  EXPECT_EQ(target({"Y", "y", "N", "n"}), classes({"N", "Y"}, LabelType::text));
  EXPECT_EQ(target({"US", "us", "UK", "Uk"}), classes({"UK", "US"}, LabelType::text));
  EXPECT_EQ(target({"AA", "Aa", "aa"}), classes({"AA", "Aa", "aa"}, LabelType::text));
  EXPECT_EQ(target({"10", "09", "8"}, Task::classify), classes({"8", "09", "10"}, LabelType::text));
  EXPECT_EQ(target({"0.5", "1", "2"}).task, Task::regress);
  EXPECT_EQ(target({"0", "1"}, Task::regress).task, Task::regress);
  EXPECT_EQ(problem_of(labelled({"a", "b"}), {.targets = {"1"}}).target.task, Task::regress);
  EXPECT_TRUE(refuses([&] { target({"1", "2", "3"}); }, "--task"));
  EXPECT_TRUE(refuses([&] { target({"a"}); }, "two classes"));
  EXPECT_TRUE(refuses([&] { target({"a", "b"}, Task::regress); }, "line 2"));
}

TEST(Problem, KeepsNoSpellingsOfAmountsThatStartLikeLabels) {
  std::string text = labelled({"0"}, 2000);
  for (int i = 0; i < 400'000; ++i) text += fmt::format("1,{}.5\n", i);
  io::TableFile file(Scratch().file(text), {}, {.threads = 2});
  file.plans()[1].keep_spelling = true;
  const Column amounts = file.read().columns[1];
  ASSERT_EQ(amounts.kind, ColumnKind::number);
  EXPECT_EQ(amounts.number(1999), 0);
  for (std::size_t i = 0; i < 400'000; ++i) ASSERT_EQ(amounts.number(2000 + i), static_cast<double>(i) + 0.5);
  EXPECT_EQ(problem_of(text).target.task, Task::regress);
}

TEST(Preparation, LeavesOutWhatCannotHelp) {
  std::string text = "user_id,name,same,blank,x,kind,y\n";
  for (int i = 0; i < 50; ++i)
    text += fmt::format("{0},person {0},1,,{1},{2},{0}.5\n", i, i == 7 ? "" : std::to_string(i * i),
                        "abc"[i % 3]);
  const model::Problem problem = problem_of(text);
  Words notes;
  const Preparation preparation = model::prepare(problem, problem.examples.rows, notes);
  ASSERT_EQ(preparation.feature_names(), (Words{"x", "kind"}));
  EXPECT_EQ(preparation.features[0].fill, 25 * 25);
  EXPECT_EQ(preparation.features[1].categories, (Words{"a", "b", "c"}));
  EXPECT_EQ(notes.size(), 4);
}

TEST(Preparation, LeavesOutRowNumbersButNotMeasurements) {
  std::string text = "Serial No.,customerid,id_user,Order.ID,#,amount paid,day,y\n";
  for (int i = 1; i <= 50; ++i) text += fmt::format("{0},{1},{2},{2},{0},{2},{0},{0}.5\n", i, 900 - i, i * i);
  const model::Problem problem = problem_of(text);
  Words notes;
  EXPECT_EQ(model::prepare(problem, problem.examples.rows, notes).feature_names(),
            (Words{"amount paid", "day"}));
  EXPECT_TRUE(notes.at(0).ends_with("--drop 'day'"));
}

TEST(Preparation, KeepsARowsOwnTargetOutOfItsInputs) {
  // The first row's category has an effect, but only from that row's own outlying target.
  std::string text = "shop,y\nodd,40\nodd,0\nodd,0\n";
  for (int i = 0; i < 15'000; ++i) text += fmt::format("s{},{}.5\n", i % 3000, i % 2 == 0 ? 3 : -3);
  const model::Problem problem = problem_of(text);
  Words notes;
  Spy spy;
  const features::Rows& rows = problem.examples.rows;
  const Model model = model::train(problem, rows, model::prepare(problem, rows, notes), spy, {});
  EXPECT_GT(model.preparation.features.at(0).effects.at("odd").at(0), 3);
  ASSERT_EQ(spy.inputs.cols(), 1);
  EXPECT_NEAR(spy.inputs(0, 0), 0, 0.01);
  EXPECT_NEAR(spy.inputs(3, 0), 1, 0.1);
  EXPECT_EQ(Model::from_bytes(model.to_bytes()).preparation, model.preparation);
}

TEST(HeldOutScore, LearnsNothingFromTheHeldOutRows) {
  Spy spy;
  const auto score =
      model::score_held_out(problem_of(labelled({"a", "a", "a", "b"}, 200) + "1e4,c\n"), 0.2, 1, spy, {});
  ASSERT_TRUE(score.has_value());
  EXPECT_EQ(score.value_or(model::Score()).rows, 40);
  EXPECT_EQ(score.value_or(model::Score()).value, 0.75);
  // Only statistics of exactly these rows make their mean zero and their variance one.
  ASSERT_EQ(spy.inputs.rows(), 161);
  double sum = 0, squares = 0;
  for (std::int64_t row = 0; row < 161; ++row) {
    sum += spy.inputs(row, 0);
    squares += std::pow(spy.inputs(row, 0), 2);
  }
  EXPECT_NEAR(sum, 0, 1e-4);
  EXPECT_NEAR(squares, 161, 1e-3);
  EXPECT_EQ(spy.targets(160, 0), 2);
}

}  // namespace
}  // namespace indwell::testing
