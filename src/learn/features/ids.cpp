#include "learn/features/ids.hpp"

#include <algorithm>
#include <cmath>
#include <initializer_list>
#include <vector>

#include "io/table/text.hpp"

namespace indwell::features {
namespace {

bool is_among(std::string_view word, std::initializer_list<std::string_view> words) {
  return std::ranges::find(words, word) != words.end();
}

/// As "id", "user_id", "id_user", "PassengerId" and "index" do.
bool says_id(const std::string& name) {
  const std::string folded = io::fold(name);
  constexpr std::string_view gaps = "_ .-";
  const std::string_view words = folded;
  return is_among(io::name_key(name), {"index", "idx", "row", "rowid", "rownumber", "rownames"}) ||
         words.substr(0, words.find_first_of(gaps)) == "id" ||
         words.substr(words.find_last_of(gaps) + 1) == "id" || name.ends_with("Id") ||
         (name.ends_with("ID") && name.size() > 2 && name[name.size() - 3] >= 'a');
}

/// As "Serial No." and "customerid" do, but also "amount paid" and "Mach number".
bool hints_at_id(const std::string& name) {
  const std::string key = io::name_key(name);
  const auto ends_it = [&](std::string_view ending) { return key.ends_with(ending); };
  return is_among(key, {"obs", "serial", "level0"}) || name == "...1" ||
         std::ranges::any_of(std::initializer_list<std::string_view>{"id", "no", "nr", "num", "number", "#"},
                             ends_it);
}

}  // namespace

Identifies identifies_rows(const Column& column, std::span<const float> sample, std::size_t count) {
  const auto is_whole = [&](float value) {
    return std::floor(column.origin + value) == column.origin + value;
  };
  if (column.kind != ColumnKind::number || sample.size() < 10 || !std::ranges::all_of(sample, is_whole))
    return Identifies::no;
  const auto [lowest, highest] = std::ranges::minmax(sample);
  // Counted off, though some rows may have gone since.
  const bool counts = highest - lowest < 2 * static_cast<double>(count);
  const bool named_so = says_id(column.name) || (counts && hints_at_id(column.name));
  const bool in_order = counts && column.origin + lowest <= 1 && std::ranges::is_sorted(sample);
  if (!named_so && !in_order) return Identifies::no;
  std::vector<float> sorted(sample.begin(), sample.end());
  std::ranges::sort(sorted);
  if (20 * std::ranges::unique(sorted).size() > sorted.size()) return Identifies::no;
  return named_so ? Identifies::surely : Identifies::perhaps;
}

}  // namespace indwell::features
