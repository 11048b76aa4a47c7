// Training and prediction against the float64 reference.
#include <rapidcheck.h>

#include "network/support.hpp"

namespace indwell::network_test {
namespace {

TEST(NetworkReference, GradientMatchesFiniteDifferences) {
  for (const Activation activation : activations) {
    for (const Loss loss : losses) {
      Problem problem({{3, 5, 4, 3}, activation, loss}, 1, 1, 1);
      problem.weigh();
      reference::Model model(problem.network);
      reference::Values gradient(model.parameters.size()), unused = gradient;
      model.differentiate(problem.data(), 0, gradient);
      for (std::size_t i = 0; i < gradient.size(); ++i) {
        const auto loss_at = [&](double shift) {
          reference::Model moved = model;
          moved.parameters[i] += shift;
          return moved.differentiate(problem.data(), 0, unused);
        };
        ASSERT_NEAR(gradient[i], (loss_at(1e-6) - loss_at(-1e-6)) / 2e-6, 1e-7) << problem.describe();
      }
    }
  }
}

TEST_P(NetworkTest, GradientOfEveryActivationAndLoss) {
  for (const Activation activation : activations) {
    for (const Loss loss : losses) {
      Problem problem({{7, 19, 12, 3}, activation, loss}, 37, 37, 1);
      problem.options.learning_rate = 1;
      EXPECT_TRUE(trains_as_reference(problem));
    }
  }
}

TEST_P(NetworkTest, HundredStepsOfEveryActivationAndLoss) {
  for (const Activation activation : activations) {
    for (const Loss loss : losses) {
      const int outputs = loss == Loss::softmax_cross_entropy || activation == Activation::tanh ? 4 : 1;
      EXPECT_TRUE(trains_as_reference(
          Problem({{6, 26, outputs}, activation, loss}, 80, 16, 20).use(Optimizer::adam)));
    }
  }
}

TEST_P(NetworkTest, HundredStepsOfEveryOptimizer) {
  for (const Optimizer optimizer : optimizers) {
    Problem regression({{9, 24, 1}, Activation::relu}, 80, 16, 20);
    EXPECT_TRUE(trains_as_reference(regression.use(optimizer)));

    Problem classes({{9, 20, 11, 4}, Activation::tanh, Loss::softmax_cross_entropy}, 80, 16, 20);
    classes.options.momentum = 0.7;
    classes.options.rms_decay = 0.9;
    classes.options.beta1 = 0.8;
    classes.options.beta2 = 0.95;
    EXPECT_TRUE(trains_as_reference(classes.use(optimizer)));
  }
}

TEST_P(NetworkTest, HundredStepsWithDefaultOptions) {
  Problem problem({{9, 24, 1}, Activation::tanh}, 1000, 1, 1);
  problem.options = {.epochs = 20};
  EXPECT_TRUE(trains_as_reference(problem));
}

TEST_P(NetworkTest, HundredStepsOfEverySchedule) {
  for (const Schedule schedule : {Schedule::cosine, Schedule::warm_restarts, Schedule::inverse_scaling}) {
    for (const int growth : {1, 2}) {
      Problem problem({{5, 14, 2}, Activation::tanh}, 80, 16, 20);
      problem.use(growth == 1 ? Optimizer::momentum : Optimizer::adamw);
      problem.options.schedule = schedule;
      problem.options.min_learning_rate = problem.options.learning_rate / 10;
      problem.options.restart_period = 3;
      problem.options.restart_growth = growth;
      problem.options.decay_power = 0.25 * growth;
      EXPECT_TRUE(trains_as_reference(problem));
    }
  }
}

TEST_P(NetworkTest, BiasesStayZeroIfThereAreNone) {
  for (const Optimizer optimizer : {Optimizer::sgd, Optimizer::adamw}) {
    const Architecture architecture{{5, 14, 9, 2}, Activation::sigmoid, Loss::squared_error, false};
    EXPECT_TRUE(trains_as_reference(Problem(architecture, 60, 16, 5).use(optimizer)));
  }
}

TEST_P(NetworkTest, SampleWeightsWithZeros) {
  for (const Loss loss : losses) {
    // With batches of one, some weigh nothing at all.
    for (const int batch : {1, 16}) {
      Problem problem({{5, 14, 3}, Activation::gelu, loss}, 41, batch, 2);
      EXPECT_TRUE(trains_as_reference(problem.use(Optimizer::adam).weigh()));
    }
  }
}

TEST_P(NetworkTest, ShortLastBatchWithAndWithoutShuffling) {
  for (const int rows : {63, 65, 97}) {
    Problem problem({{5, 14, 1}, Activation::tanh}, rows, 32, 4);
    for (const bool shuffle : {false, true}) {
      problem.options.shuffle = shuffle;
      EXPECT_TRUE(trains_as_reference(problem));
    }
  }
}

struct Shape {
  std::vector<int> widths;
  int rows, batch, epochs;
  Optimizer optimizer;
};

/// ReLU is what users run; tanh has no kink, and so is held to the tighter bound.
void expect_as_reference(const Shape& shape) {
  const Loss loss = shape.widths.back() > 1 ? Loss::softmax_cross_entropy : Loss::squared_error;
  for (const Activation activation : {Activation::relu, Activation::tanh}) {
    Problem problem({shape.widths, activation, loss}, shape.rows, shape.batch, shape.epochs);
    EXPECT_TRUE(NetworkTest::trains_as_reference(problem.use(shape.optimizer)));
    EXPECT_TRUE(NetworkTest::predicts_as_reference(problem));
  }
}

TEST_P(NetworkTest, OneHiddenLayer) {
  expect_as_reference({{32, 256, 1}, 600, 256, 2, Optimizer::sgd});
  expect_as_reference({{32, 256, 1}, 2100, 1024, 1, Optimizer::momentum});
  expect_as_reference({{13, 100, 1}, 506, 200, 3, Optimizer::adam});
  expect_as_reference({{20, 500, 10}, 300, 128, 2, Optimizer::nadam});
}

// On a GPU, this shape has a kernel of its own.
TEST_P(NetworkTest, OneHiddenLayerAndOneOutputWithEveryOption) {
  int variant = 0;
  for (const Activation activation : activations) {
    for (const Loss loss : {Loss::squared_error, Loss::poisson, Loss::binary_cross_entropy}) {
      ++variant;
      Problem problem({{3 * variant, 75, 1}, activation, loss, variant % 4 > 0}, 330, 100, 2);
      problem.use(optimizers.at(variant % optimizers.size()));
      if (variant % 2 == 0) problem.weigh();
      if (variant % 5 < 3) problem.options.validation_fraction = 0.35;
      EXPECT_TRUE(trains_as_reference(problem));
    }
  }
}

TEST_P(NetworkTest, TwoHiddenLayers) {
  expect_as_reference({{32, 64, 32, 4}, 300, 64, 3, Optimizer::adamw});
  expect_as_reference({{16, 64, 32, 26}, 100, 32, 3, Optimizer::rmsprop});
  expect_as_reference({{54, 128, 128, 7}, 450, 200, 1, Optimizer::adam});
}

TEST_P(NetworkTest, LargeNetwork) { expect_as_reference({{784, 512, 256, 10}, 45, 35, 1, Optimizer::adam}); }

TEST_P(NetworkTest, LargeNetworkWithLargeBatches) {
  expect_as_reference({{9, 370, 370, 1}, 300, 270, 1, Optimizer::nesterov});
}

TEST_P(NetworkTest, TwelveLayers) {
  expect_as_reference({{10, 32, 24, 33, 16, 40, 32, 17, 32, 32, 20, 32, 3}, 100, 32, 2, Optimizer::adam});
}

TEST_P(NetworkTest, FortyLayers) {
  EXPECT_TRUE(
      trains_as_reference(Problem({std::vector(41, 6), Activation::tanh}, 40, 16, 1).use(Optimizer::sgd)));
}

TEST_P(NetworkTest, ThousandClasses) { expect_as_reference({{12, 40, 1000}, 150, 64, 1, Optimizer::adam}); }

TEST_P(NetworkTest, ThreeThousandInputs) {
  expect_as_reference({{3000, 20, 1}, 100, 48, 1, Optimizer::momentum});
}

TEST_P(NetworkTest, NoHiddenLayer) {
  expect_as_reference({{50, 1}, 100, 32, 3, Optimizer::adam});
  expect_as_reference({{3, 21}, 100, 32, 3, Optimizer::sgd});
}

TEST_P(NetworkTest, FullBatch) { expect_as_reference({{8, 20, 3}, 20'000, 50'000, 2, Optimizer::momentum}); }

TEST_P(NetworkTest, OneRow) {
  expect_as_reference({{1, 1, 1}, 1, 1, 5, Optimizer::sgd});
  expect_as_reference({{13, 100, 30, 3}, 1, 200, 5, Optimizer::adam});
}

TEST_P(NetworkTest, RandomShapes) {
  EXPECT_TRUE(rc::check([] {
    const auto from_one_to = [](int most) { return *rc::gen::resize(100, rc::gen::inRange(1, most + 1)); };
    // Most sizes are small, where tails and padding are, and the reference is quick.
    const auto size = [&] { return from_one_to(*rc::gen::element(4, 20, 40, 70, 300)); };
    Architecture architecture{std::vector<int>(1 + from_one_to(5)), *rc::gen::elementOf(activations),
                              *rc::gen::elementOf(losses), from_one_to(5) > 1};
    for (int& width : architecture.widths) width = size();
    const int batch = size();
    const int rows = from_one_to(std::min(4 * batch + 3, 400));
    Problem problem(architecture, rows, batch, from_one_to(2), from_one_to(1000));
    problem.use(*rc::gen::elementOf(optimizers));
    if (from_one_to(3) == 1) problem.weigh();
    for (const auto& result : {trains_as_reference(problem), predicts_as_reference(problem)}) {
      if (!result) RC_FAIL(result.message());
    }
  }));
}

TEST_P(NetworkTest, PredictsMoreRowsThanAGpuTakesAtOnce) {
  EXPECT_TRUE(predicts_as_reference(Problem({{301, 2}}, 60'000, 1, 1)));
  EXPECT_TRUE(predicts_as_reference(Problem({{3000, 1}}, 6000, 1, 1)));
}

TEST_P(NetworkTest, PredictsWithAFeatureOnAVastScale) {
  constexpr int units = 330;
  Problem problem({{300, units, 2}}, 70, 1, 1);
  for (int row = 0; row < problem.features.rows(); ++row) problem.features(row, 0) *= 1e15F;
  for (int unit = 0; unit < units; ++unit) problem.network.parameters[unit] /= 1e15F;
  EXPECT_TRUE(predicts_as_reference(problem));
}

TEST_P(NetworkTest, PredictsWithEveryActivationAndLoss) {
  for (const Activation activation : activations) {
    for (const Loss loss : losses) {
      for (const int rows : {1, 131}) {
        EXPECT_TRUE(predicts_as_reference(Problem({{7, 19, 35, 3}, activation, loss}, rows, 1, 1)));
      }
    }
  }
}

}  // namespace
}  // namespace indwell::network_test
