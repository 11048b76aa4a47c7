#include "core/random.hpp"

#include <gtest/gtest.h>
#include <rapidcheck.h>

#include <set>
#include <vector>

namespace indwell {
namespace {

Permutation shuffled(std::uint32_t size, std::uint64_t seed) {
  return Permutation(size).keyed(Random(seed, Purpose::shuffle));
}

bool is_bijection(Permutation order, std::uint32_t size) {
  std::vector<bool> seen(size);
  for (std::uint32_t position = 0; position < size; ++position) {
    const std::uint32_t value = order(position);
    if (value >= size || seen[value]) return false;
    seen[value] = true;
  }
  return true;
}

/// How many standard deviations Pearson's statistic lies above its mean, if all counts are equally likely.
double unevenness(const std::vector<int>& counts) {
  const auto cells = static_cast<double>(counts.size());
  double expected = 0, statistic = 0;
  for (const int count : counts) expected += count / cells;
  for (const int count : counts) statistic += (count - expected) * (count - expected) / expected;
  return (statistic - cells) / std::sqrt(2 * cells);
}

TEST(Permutation, IsTheIdentityUntilKeyed) {
  for (std::uint32_t position = 0; position < 10; ++position) EXPECT_EQ(Permutation(10)(position), position);
}

TEST(Permutation, IsABijectionOfAnySize) {
  for (std::uint32_t size = 1; size <= 300; ++size)
    EXPECT_TRUE(is_bijection(shuffled(size, size), size)) << size;
  EXPECT_TRUE(rc::check([](std::uint64_t seed) {
    const auto power = 1U << *rc::gen::inRange(1, 18);
    const auto size = *rc::gen::oneOf(rc::gen::inRange(power - 1, power + 2), rc::gen::inRange(1U, power));
    RC_ASSERT(is_bijection(shuffled(size, seed), size));
  }));
}

TEST(Permutation, StaysInRangeAtTheLargestSizes) {
  constexpr std::uint32_t size = 2'000'000'000;
  const Permutation order = shuffled(size, 1);
  std::set<std::uint32_t> values;
  for (std::uint32_t i = 1; i <= 1000; ++i) values.insert(order(size - i));
  EXPECT_EQ(values.size(), 1000U);
  EXPECT_LT(*values.rbegin(), size);
  EXPECT_LT(*values.begin(), size / 100);
}

TEST(Permutation, SendsEachPositionAnywhere) {
  for (const std::uint32_t size : {2U, 3U, 10U, 33U, 150U}) {
    std::vector<int> counts(size * size);
    for (std::uint64_t seed = 0; seed < 3000; ++seed) {
      const Permutation order = shuffled(size, seed);
      for (std::uint32_t position = 0; position < size; ++position)
        ++counts[position * size + order(position)];
    }
    EXPECT_LT(unevenness(counts), 5) << size;
  }
}

TEST(Permutation, MixesSortedRowsAndPartsNeighbours) {
  for (const std::uint32_t size : {4096U, 25'600U, 100'000U}) {
    const Permutation order = shuffled(size, 7);
    const auto part = [&](std::uint32_t row) { return row * 16 / size; };
    std::vector<int> moves(256), neighbours(256);
    for (std::uint32_t position = 0; position < size; ++position) {
      ++moves[part(position) * 16 + part(order(position))];
      ++neighbours[part(order(position)) * 16 + part(order((position + 1) % size))];
    }
    EXPECT_LT(unevenness(moves), 5) << size;
    EXPECT_LT(unevenness(neighbours), 5) << size;
  }
}

TEST(Random, SeedsPurposesAndBranchesGiveTheirOwnSequences) {
  std::set<std::uint64_t> values;
  for (std::uint64_t seed = 0; seed < 10; ++seed) {
    for (const Purpose purpose : {Purpose::initial_weights, Purpose::shuffle}) {
      const Random random(seed, purpose);
      for (std::uint64_t position = 0; position < 10; ++position) {
        values.insert(
            {random.bits(position), random.branch(0).bits(position), random.branch(1).bits(position)});
      }
    }
  }
  EXPECT_EQ(values.size(), 600U);
}

TEST(Random, UniformAndNormalHaveTheirDistributions) {
  const Random random(3, Purpose::synthetic_data);
  std::vector<int> uniform(100), normal(100);
  for (std::uint64_t position = 0; position < 100'000; ++position) {
    ++uniform.at(static_cast<std::size_t>(std::floor(100.0 * random.uniform(position))));
    ++normal.at(static_cast<std::size_t>(50 * std::erfc(random.normal(position) / std::numbers::sqrt2)));
  }
  EXPECT_LT(unevenness(uniform), 5);
  EXPECT_LT(unevenness(normal), 5);
}

}  // namespace
}  // namespace indwell
