#include "learn/features/categories.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <unordered_map>

#include "io/table/cell.hpp"
#include "io/table/text.hpp"

namespace indwell::features {
namespace {

std::string category_key(std::string_view word) {
  std::string key = io::fold(word);
  if (key.size() > 1 && key.ends_with('.')) key.pop_back();
  if (key == "true" || key == "false") return key == "true" ? "1" : "0";
  // A code such as "1e5", or one with more digits than a double has, is not a number.
  if (key.size() > 15 || key.find('e') != std::string::npos) return key;
  const std::optional<double> number = io::parse_plain_number(key);
  return number ? fmt::to_string(*number + 0.0) : key;
}

/// A letter, or a genotype such as "aa".
bool is_letter_code(const std::string& key) {
  return !key.empty() && key.size() <= 2 && key.front() == key.back() && key[0] >= 'a' && key[0] <= 'z';
}

/// Among letters, "a" and "A" can be two things; but not among the initials of yes, no, male, true and so on.
bool case_may_matter(const std::vector<Category>& spellings) {
  return std::ranges::any_of(spellings, [](const Category& spelling) {
    if (spelling.rows == 0 || spelling.name.size() > 2) return false;
    const std::string key = io::fold(spelling.name);
    return is_letter_code(key) && std::string_view("y n j t f m w u").find(key) == std::string_view::npos;
  });
}

void sort_commonest_first(std::vector<Category>& categories) {
  std::ranges::sort(categories, [](const Category& a, const Category& b) {
    return a.rows != b.rows ? a.rows > b.rows : a.name < b.name;
  });
}

}  // namespace

std::vector<Category> count_categories(const Column& column, const Rows& rows) {
  std::vector<Category> spellings;
  spellings.reserve(column.words.size());
  for (const std::string& word : column.words) spellings.push_back({word});
  rows.for_each([&](std::size_t row) {
    if (column.values[row] >= 0) ++spellings[static_cast<std::size_t>(column.values[row])].rows;
  });
  sort_commonest_first(spellings);

  const bool by_case = case_may_matter(spellings);
  std::vector<Category> categories;
  std::unordered_map<std::string, std::size_t> positions;
  for (Category& spelling : spellings) {
    if (spelling.rows == 0) break;
    const auto [entry, is_new] = positions.try_emplace(category_key(spelling.name), categories.size());
    const bool stands_alone = !is_new && by_case && is_letter_code(entry->first) &&
                              spelling.name.size() == entry->first.size() &&
                              10 * spelling.rows >= categories[entry->second].rows;
    if (is_new || stands_alone) {
      categories.push_back(std::move(spelling));
    } else {
      categories[entry->second].rows += spelling.rows;
    }
  }
  sort_commonest_first(categories);
  return categories;
}

std::vector<int> match_categories(std::span<const std::string> words,
                                  std::span<const std::string> categories) {
  std::unordered_map<std::string, int> by_spelling, by_key;
  for (std::size_t i = 0; i < categories.size(); ++i) {
    by_spelling.try_emplace(categories[i], i);
    by_key.try_emplace(category_key(categories[i]), i);
  }
  std::vector<int> positions;
  positions.reserve(words.size());
  for (const std::string& word : words) {
    if (const auto exact = by_spelling.find(word); exact != by_spelling.end()) {
      positions.push_back(exact->second);
    } else {
      const auto similar = by_key.find(category_key(word));
      positions.push_back(similar == by_key.end() ? unseen : similar->second);
    }
  }
  return positions;
}

}  // namespace indwell::features
