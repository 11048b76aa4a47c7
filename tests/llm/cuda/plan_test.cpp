// The decode kernel's plans: what they must hold for any shape, and those that the main suite's models are
// too small to get.
#include "llm/cuda/plan.hpp"

#include <gtest/gtest.h>
#include <rapidcheck/gtest.h>

#include "core/placement.hpp"
#include "indwell/error.hpp"
#include "llm/loaded.hpp"
#include "llm/reference.hpp"

namespace indwell::llm::resident {
namespace {

constexpr gpu::Limits hopper{.multiprocessors = 132, .shared_bytes = 227 << 10, .hopper = true};
constexpr gpu::Limits smallest{.multiprocessors = 24, .shared_bytes = 64 << 10};

Model model_of(const Shape& shape, WeightType type) {
  const auto matrix = [type](int cols) { return Tensor{.type = type, .cols = cols, .group = 32}; };
  Weights weights;
  weights.shape = shape;
  weights.type = type;
  Layer& layer = weights.layers.emplace_back();
  weights.embedding = weights.classifier = layer.query = layer.gate = matrix(shape.width);
  layer.output = matrix(shape.heads * shape.head_size);
  layer.down = matrix(shape.hidden);
  return lay_out(weights);
}

RC_GTEST_PROP(DecodePlan, GivesEveryBlockWorkThatFitsItsMemory, ()) {
  const auto up_to = [](int most) { return *rc::gen::resize(100, rc::gen::inRange(1, most + 1)); };
  const int heads = up_to(16);
  const Shape shape{up_to(4096), up_to(7000), up_to(40), heads, heads, 2 * up_to(128), up_to(50000), 4096};
  const Model model = model_of(shape, static_cast<WeightType>(up_to(4) - 1));
  const gpu::Limits limits = *rc::gen::arbitrary<bool>() ? hopper : smallest;
  RC_PRE(std::min(shape.width, shape.hidden) >= 24);
  const Plan plan = plan_for(model, limits);

  RC_ASSERT(plan.blocks <= limits.multiprocessors);
  RC_ASSERT(plan.shared_bytes <= limits.shared_bytes);
  RC_ASSERT(4 * (plan.ring + plan.slots * plan.slot_floats + (plan.slots > 0 ? ring_state_floats : 0)) ==
            plan.shared_bytes);
  RC_ASSERT(plan.slots <= 4 * shape.layers);
  RC_ASSERT(splits_at(up_to(4095), model, plan) <= std::max(plan.blocks / heads, 1));
  for (int stage = 0; stage < stage_count; ++stage) {
    const Rows& rows = model.stages[stage];
    RC_ASSERT(rows.count / task_rows(stage) >= plan.blocks);
    if (plan.slots == 0) continue;
    const Chunking chunking = plan.chunkings[stage];
    RC_ASSERT(chunking.tasks * task_rows(stage) * rows.row_bytes <= 4 * plan.slot_floats);
    const int task = up_to(rows.count);
    RC_ASSERT(chunking.chunk_of(task) == task / chunking.tasks);
  }
}

TEST(DecodePlan, TakesSevenBillionWeightsOnATeslaT4AndRefusesWiderVectors) {
  const gpu::Limits card{.multiprocessors = 40, .shared_bytes = 64 << 10};
  EXPECT_EQ(plan_for(model_of({4096, 11008, 32, 32, 32, 128, 32000, 4096}, WeightType::int8), card).blocks,
            40);
  EXPECT_THROW(plan_for(model_of({5120, 13824, 40, 40, 40, 128, 32000, 4096}, WeightType::int8), card),
               Error);
}

TEST(DecodePlan, AgreesWithTheReferenceOnCudaWithEachLengthOfRing) {
  const std::optional<Device> device = gpu_if_allowed({});
  if (!device || !gpu::Scope(*device, nullptr).limits().hopper) GTEST_SKIP() << "there is no GPU with a ring";
  const std::pair<Shape, int> slots_by_shape[] = {{{288, 768, 2, 6, 6, 48, 1999, 300}, 8},
                                                  {{2100, 300, 2, 6, 2, 100, 300, 6}, 8},
                                                  {{16, 8000, 2, 2, 2, 8, 50, 6}, 4},
                                                  {{16, 16000, 2, 2, 2, 8, 50, 6}, 2},
                                                  {{16, 24000, 2, 2, 2, 8, 50, 6}, 0}};
  for (const auto& [shape, slots] : slots_by_shape) {
    EXPECT_EQ(plan_for(model_of(shape, WeightType::float32), hopper).slots, slots);
    llm_test::PlainModel plain = llm_test::random_model(shape, false);
    const LanguageModel model = load(plain.store(), {}, {.device = *device});
    llm_test::Tokens tokens{1};
    TokenStream stream =
        model.stream(tokens, {.max_tokens = shape.context - 1, .sampling = {.seed = 3}, .stop = false});
    while (const auto token = stream.next()) tokens.push_back(token->id);
    ASSERT_EQ(std::ssize(tokens), shape.context);

    const llm_test::Rows logits = plain.logits(tokens);
    Draws draws{3};
    for (int position = 1; position < shape.context; ++position) {
      EXPECT_TRUE(
          llm_test::Distribution(logits[position - 1], {}).allows(tokens[position], draws.next(), 1e-4))
          << "width " << shape.width << ", hidden " << shape.hidden << ", position " << position;
    }
  }
}

}  // namespace
}  // namespace indwell::llm::resident
