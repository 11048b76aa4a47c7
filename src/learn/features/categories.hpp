// Which spellings are one category: "Male", "male " and "MALE."; "1" and "1.0"; "true" and "1".
#pragma once

#include <span>
#include <string>
#include <vector>

#include "indwell/table.hpp"
#include "learn/features/rows.hpp"

namespace indwell::features {

struct Category {
  /// The commonest of its spellings.
  std::string name;
  std::size_t rows = 0;
};

/// The categories of a text column in `rows`, commonest first.
std::vector<Category> count_categories(const Column& column, const Rows& rows);

inline constexpr int unseen = -1;

/// For each of `words`, its position among `categories`, or `unseen`.
std::vector<int> match_categories(std::span<const std::string> words,
                                  std::span<const std::string> categories);

}  // namespace indwell::features
