// What a run promises beyond its arithmetic: when it stops, what it keeps, and what it refuses.
#include <algorithm>
#include <cmath>
#include <functional>
#include <thread>

#include "network/support.hpp"

namespace indwell::network_test {
namespace {

Problem small_problem(Loss loss = Loss::squared_error) {
  return {{{6, 17, 3}, Activation::tanh, loss}, 150, 32, 6};
}

TEST_P(NetworkTest, ValidationScoresEachLoss) {
  for (const Loss loss : losses) {
    Problem problem = small_problem(loss);
    problem.use(Optimizer::adam).options.validation_fraction = 0.3;
    EXPECT_TRUE(trains_as_reference(problem));
    EXPECT_TRUE(trains_as_reference(problem.weigh()));
  }
}

TEST_P(NetworkTest, ValidationOfMoreRowsThanABatchOrTheTraining) {
  Problem problem({{6, 17, 1}, Activation::gelu}, 3000, 50, 2);
  problem.options.validation_fraction = 0.9;
  EXPECT_TRUE(trains_as_reference(problem));
}

TEST_P(NetworkTest, ValidationStopsAndKeepsTheBestEpoch) {
  // The targets are noise, so learning them soon harms the held-out rows.
  Problem problem({{30, 40, 1}, Activation::tanh}, 60, 16, 200);
  for (int row = 0; row < 60; ++row) problem.targets(row, 0) = 2 + std::sin(static_cast<float>(row * row));
  problem.options.learning_rate = 0.02;
  problem.options.validation_fraction = 0.4;
  problem.options.patience = 3;
  const FitReport report = train(problem).report;
  EXPECT_TRUE(report.converged);
  EXPECT_LT(report.validation_scores.back(), std::ranges::max(report.validation_scores));
  EXPECT_TRUE(trains_as_reference(problem));
}

TEST_P(NetworkTest, ToleranceStopsTheRun) {
  Problem problem = small_problem();
  problem.options.epochs = 500;
  problem.options.tolerance = 0.02;
  problem.options.patience = 2;
  const FitReport report = train(problem).report;
  EXPECT_TRUE(report.converged);
  EXPECT_GT(report.loss_curve.size(), 4U);
  EXPECT_EQ(report.optimizer.clock.epochs, std::ssize(report.loss_curve));
  EXPECT_TRUE(trains_as_reference(problem));

  problem.options.schedule = Schedule::adaptive;
  EXPECT_GT(train(problem).report.loss_curve.size(), report.loss_curve.size());
  EXPECT_TRUE(trains_as_reference(problem));
}

TEST_P(NetworkTest, PartialFitsEqualOneFit) {
  for (const Optimizer optimizer : optimizers) {
    Problem problem = small_problem(Loss::softmax_cross_entropy);
    problem.use(optimizer).options.schedule =
        optimizer == Optimizer::sgd ? Schedule::inverse_scaling : Schedule::cosine;
    const Trained whole = train(problem);
    OptimizerState state;
    for (const double loss : whole.report.loss_curve) {
      const FitReport report =
          partial_fit(problem.network, state, problem.data(), problem.options, on_device());
      EXPECT_EQ(report.loss_curve, std::vector{loss}) << problem.describe();
      state = report.optimizer;
    }
    EXPECT_EQ(problem.network.parameters, whole.network.parameters) << problem.describe();
    EXPECT_EQ(state.first_moment, whole.report.optimizer.first_moment);
    EXPECT_EQ(state.second_moment, whole.report.optimizer.second_moment);
    EXPECT_EQ(state.clock.epochs, 6);
    EXPECT_EQ(state.clock.steps, 6 * 5);
    EXPECT_EQ(state.clock.rows, 6 * 150);
  }
}

// A GPU's launches end in the middle of epochs, and at other places in one fit than in several.
TEST_P(NetworkTest, ALongRunDoesNotDependOnWhereItPauses) {
  for (const std::vector<int>& widths : {std::vector{4, 40, 1}, std::vector{4, 9, 9, 2}}) {
    Problem problem({widths, Activation::tanh}, 100'003, 20, 2);
    const Trained whole = train(problem.use(Optimizer::nadam));
    OptimizerState state;
    for (const double loss : whole.report.loss_curve) {
      const FitReport report =
          partial_fit(problem.network, state, problem.data(), problem.options, on_device());
      EXPECT_EQ(report.loss_curve, std::vector{loss});
      state = report.optimizer;
    }
    EXPECT_EQ(state.clock.steps, 2 * 5001);
    EXPECT_EQ(problem.network.parameters, whole.network.parameters);
  }
}

TEST_P(NetworkTest, TheSeedDecidesTheOrderOfTheRows) {
  Problem problem = small_problem();
  const auto with_seed = [&](std::uint64_t seed) {
    problem.options.seed = seed;
    return train(problem).network.parameters;
  };
  EXPECT_EQ(with_seed(1), with_seed(1));
  EXPECT_NE(with_seed(1), with_seed(2));
  problem.options.shuffle = false;
  EXPECT_EQ(with_seed(1), with_seed(2));
}

TEST_P(NetworkTest, SameBitsEveryTimeAndOnAnyNumberOfThreads) {
  // On the CPU, the threads share the first ones by rows, and the last ones by columns.
  for (const auto& [widths, rows, batch] : {std::tuple{std::vector{32, 256, 1}, 3000, 256},
                                            {{20, 64, 50, 26}, 9000, 2500},
                                            {{100, 190, 190, 5}, 700, 300},
                                            {{200, 400, 130, 40}, 300, 100},
                                            {{200, 400, 130, 3}, 30, 2}}) {
    Problem problem(
        {widths, Activation::relu, widths.back() > 1 ? Loss::softmax_cross_entropy : Loss::squared_error},
        rows, batch, 2);
    problem.use(Optimizer::adam).options.validation_fraction = 0.2;
    RunOptions run = on_device();
    run.threads = 1;
    const Trained first = train(problem, run);
    const Matrix first_answers = predict(first.network, problem.features, run);
    for (const int threads : {2, 3, 8}) {
      SCOPED_TRACE(problem.describe() + ", threads " + std::to_string(threads));
      run.threads = threads;
      const Trained again = train(problem, run);
      EXPECT_TRUE(again.network.parameters == first.network.parameters);
      EXPECT_EQ(again.report.loss_curve, first.report.loss_curve);
      EXPECT_EQ(again.report.validation_scores, first.report.validation_scores);
      EXPECT_TRUE(values_of(predict(first.network, problem.features, run)) == values_of(first_answers));
    }
  }
}

TEST_P(NetworkTest, AHugeBatchOfRepeatedRowsStepsAsOneCopyDoes) {
  constexpr int copies = 1200;
  Problem problem({{20, 100, 30, 1}, Activation::tanh}, 61, 61 * copies, 2);
  problem.options.l2 = 0;
  problem.options.learning_rate = 0.1;
  ASSERT_TRUE(trains_as_reference(problem));
  const Trained once = train(problem);
  for (Matrix* matrix : {&problem.features, &problem.targets}) {
    Matrix repeated(matrix->rows() * copies, matrix->cols());
    for (std::int64_t i = 0; i < repeated.size(); ++i)
      repeated.data()[i] = matrix->data()[i % matrix->size()];
    *matrix = std::move(repeated);
  }
  const Trained often = train(problem);
  EXPECT_NEAR(often.report.loss_curve.back(), once.report.loss_curve.back(), 1e-5);
  for (std::size_t i = 0; i < once.network.parameters.size(); ++i) {
    ASSERT_NEAR(often.network.parameters[i], once.network.parameters[i], 1e-5);
  }
}

TEST_P(NetworkTest, SeveralThreadsMayTrainAtOnce) {
  const Problem problem({{32, 256, 1}}, 2000, 256, 2);
  const RunOptions run = on_device();
  std::array<Trained, 3> results;
  std::vector<std::thread> callers;
  callers.reserve(results.size());
  for (Trained& result : results) callers.emplace_back([&] { result = train(problem, run); });
  for (std::thread& caller : callers) caller.join();
  const Trained alone = train(problem);
  for (const Trained& result : results) EXPECT_TRUE(result.network.parameters == alone.network.parameters);
}

TEST_P(NetworkTest, DataThatIsAlreadyOnTheDevice) {
  Problem problem = small_problem(Loss::softmax_cross_entropy);
  problem.weigh().options.validation_fraction = 0.2;
  const Trained from_host = train(problem);
  const std::vector<float> means = values_of(predict(problem.network, problem.features, on_device()));
  const std::vector<float> classes = values_of(classify(problem.network, problem.features, on_device()));
  for (Matrix* matrix : {&problem.features, &problem.targets, &problem.weights}) {
    *matrix = Matrix::copy_of(*matrix, GetParam().device);
    EXPECT_EQ(train(problem).network.parameters, from_host.network.parameters);
  }
  const Matrix answers = predict(problem.network, problem.features, on_device());
  EXPECT_EQ(answers.device(), GetParam().device);
  EXPECT_EQ(values_of(answers), means);
  EXPECT_EQ(values_of(classify(problem.network, problem.features, on_device())), classes);
}

TEST_P(NetworkTest, ARowsPredictionDoesNotDependOnTheOtherRows) {
  for (const std::vector<int>& widths : {std::vector{13, 100, 2}, {5, 3, 37, 26}, {30, 4}, {300, 330, 2}}) {
    Problem problem({widths, Activation::gelu, Loss::softmax_cross_entropy}, 300, 1, 1);
    problem.features(2, 0) = 1e30F;  // A GPU takes more care over such a row.
    const Matrix all = predict(problem.network, problem.features, on_device());
    for (const auto& [first, rows] : {std::pair{0, 1}, {299, 1}, {7, 5}, {101, 70}}) {
      const MatrixView part{problem.features.data() + first * widths.front(), rows, widths.front()};
      const std::vector<float> alone = values_of(predict(problem.network, part, on_device()));
      EXPECT_TRUE(std::equal(alone.begin(), alone.end(), all.data() + first * all.cols()))
          << problem.describe();
    }
  }
}

TEST_P(NetworkTest, ATieGoesToTheFirstClass) {
  const Network network{{{1, 4}, Activation::relu, Loss::softmax_cross_entropy}, {0, 1, 1, -1, 0, 0, 0, 0}};
  const std::array<float, 3> x{1, 0, -1};
  EXPECT_EQ(values_of(classify(network, {x.data(), 3, 1}, on_device())), (std::vector<float>{1, 0, 3}));
}

TEST_P(NetworkTest, HugeSumsSaturate) {
  const std::array<float, 2> x{1e4, -1e4};
  const std::array<float, 2> y{0, 0};
  for (const Loss loss : {Loss::binary_cross_entropy, Loss::softmax_cross_entropy}) {
    const Network network{{{1, 2}, Activation::relu, loss}, {1, -1, 0, 0}};
    EXPECT_EQ(values_of(predict(network, {x.data(), 2, 1}, on_device())), (std::vector<float>{1, 0, 0, 1}));
  }
  for (const Activation activation : activations) {
    Network network{{{1, 1, 1}, activation, Loss::binary_cross_entropy}, {1, 0, 1, 0}};
    const FitReport report = fit(network, {{x.data(), 2, 1}, {y.data(), 2, 1}}, {.epochs = 1}, on_device());
    const bool bounded = activation == Activation::tanh || activation == Activation::sigmoid;
    EXPECT_NEAR(report.loss_curve.at(0), bounded ? 1 : 5e3, 0.5);
  }
}

TEST_P(NetworkTest, NoRowsGiveNoPredictions) {
  const Matrix answers = predict(small_problem().network, {nullptr, 0, 6}, on_device());
  EXPECT_EQ(answers.rows(), 0);
  EXPECT_EQ(answers.cols(), 3);
}

TEST_P(NetworkTest, ProgressEndsWithTheLastEpoch) {
  const auto caller = std::this_thread::get_id();
  std::int64_t last_done = 0;
  double last_loss = 0;
  RunOptions run = on_device();
  run.progress = [&](std::int64_t done, std::int64_t total, double loss) {
    EXPECT_EQ(std::this_thread::get_id(), caller);
    EXPECT_GE(done, last_done);
    EXPECT_EQ(total, 6);
    last_done = done;
    last_loss = loss;
  };
  const FitReport report = train(small_problem(), run).report;
  EXPECT_EQ(last_done, 6);
  EXPECT_EQ(last_loss, report.loss_curve.back());
}

TEST_P(NetworkTest, CancellingEndsARunThatWouldNotEndAndKeepsTheNetwork) {
  Problem problem = small_problem();
  problem.options.epochs = 100'000'000;
  const Network before = problem.network;
  int polls = 0;
  RunOptions run = on_device();
  run.cancelled = [&] { return ++polls >= 2; };
  EXPECT_THROW(fit(problem.network, problem.data(), problem.options, run), Cancelled);
  EXPECT_EQ(problem.network.parameters, before.parameters);
  EXPECT_THROW(predict(problem.network, problem.features, run), Cancelled);
  EXPECT_TRUE(trains_as_reference(small_problem()));
}

TEST_P(NetworkTest, DivergenceIsAnErrorAndKeepsTheNetwork) {
  for (const Loss loss : {Loss::squared_error, Loss::poisson}) {
    for (const Activation activation : {Activation::identity, Activation::relu, Activation::tanh}) {
      Problem problem({{6, 17, 3}, activation, loss}, 150, 32, 100);
      problem.options.learning_rate = 1e6;
      const Network before = problem.network;
      EXPECT_THROW(fit(problem.network, problem.data(), problem.options, on_device()), InputError);
      EXPECT_EQ(problem.network.parameters, before.parameters);
    }
  }
}

TEST_P(NetworkTest, TheCallersDenormalsSurvive) {
  const auto denormals_work = [] {
    const volatile float smallest_normal = std::numeric_limits<float>::min();
    return smallest_normal / 4 > 0;
  };
  RunOptions run = on_device();
  run.progress = [&](auto...) { EXPECT_TRUE(denormals_work()); };
  train(small_problem(), run);
  EXPECT_TRUE(denormals_work());
}

TEST_P(NetworkTest, OneBadValueIsFoundInMillions) {
  Problem problem({{300, 1}}, 8000, 100, 1);
  problem.features(7999, 299) = NAN;
  EXPECT_THROW(train(problem), InputError);
  EXPECT_THROW(predict(problem.network, Matrix::copy_of(problem.features, on_device().device), on_device()),
               InputError);
}

TEST_P(NetworkTest, BadArgumentsAreRefusedByName) {
  const std::vector<std::pair<std::string, std::function<void(Problem&)>>> faults = {
      {"epochs", [](Problem& p) { p.options.epochs = 0; }},
      {"batch size", [](Problem& p) { p.options.batch_size = -1; }},
      {"learning rate", [](Problem& p) { p.options.learning_rate = NAN; }},
      {"beta2", [](Problem& p) { p.options.beta2 = 1; }},
      {"validation fraction", [](Problem& p) { p.options.validation_fraction = 1; }},
      {"parameters", [](Problem& p) { p.network.parameters.pop_back(); }},
      {"units", [](Problem& p) { p.network.architecture.widths[1] = 0; }},
      {"features", [](Problem& p) { p.features = Matrix(150, 5); }},
      {"no rows", [](Problem& p) { p.features = Matrix(0, 6); }},
      {"targets", [](Problem& p) { p.targets = Matrix(149, 1); }},
      {"row 149", [](Problem& p) { p.features(149, 5) = NAN; }},
      {"row 0", [](Problem& p) { p.features(0, 0) = -INFINITY; }},
      {"class", [](Problem& p) { p.targets(3, 0) = 3; }},
      {"class", [](Problem& p) { p.targets(3, 0) = 0.5; }},
      {"weights", [](Problem& p) { p.weigh().weights(3, 0) = -1; }},
      {"zero", [](Problem& p) { std::fill_n(p.weigh().weights.data(), 150, 0); }},
  };
  for (const auto& [word, spoil] : faults) {
    Problem problem = small_problem(Loss::softmax_cross_entropy);
    spoil(problem);
    try {
      train(problem);
      ADD_FAILURE() << "no error about " << word;
    } catch (const InputError& error) {
      EXPECT_PRED_FORMAT2(testing::IsSubstring, word, error.what());
    }
  }
}

TEST_P(NetworkTest, BadArgumentsOfPredictionAndPartialFitAreRefused) {
  Problem problem = small_problem();
  EXPECT_THROW(classify(problem.network, problem.features, on_device()), InputError);
  EXPECT_THROW(predict(problem.network, problem.targets, on_device()), InputError);
  EXPECT_THROW(partial_fit(problem.network, {{}, {0}, {0}}, problem.data(), {}, on_device()), InputError);
  problem.features(77, 2) = INFINITY;
  const Matrix placed = Matrix::copy_of(problem.features, GetParam().device);
  EXPECT_THROW(predict(problem.network, placed, on_device()), InputError);
  EXPECT_THROW(fit(problem.network, {placed, problem.targets}, {}, on_device()), InputError);
}

}  // namespace
}  // namespace indwell::network_test
