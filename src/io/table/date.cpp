#include <algorithm>
#include <array>
#include <chrono>

#include "io/table/cell.hpp"
#include "io/table/text.hpp"

namespace indwell::io {
namespace {

constexpr double seconds_a_day = 86'400;

/// Takes the parts of a date off the front of some text.
struct DateText {
  std::string_view rest;

  bool take(std::string_view any_of) {
    if (rest.empty() || any_of.find(rest[0]) == std::string_view::npos) return false;
    rest.remove_prefix(1);
    return true;
  }

  std::string_view take_run(std::string_view any_of) {
    const std::string_view run = rest.substr(0, rest.find_first_not_of(any_of));
    rest.remove_prefix(run.size());
    return run;
  }

  std::string_view take_digits() { return take_run("0123456789"); }

  std::string_view take_letters() { return take_run("abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ"); }
};

/// The value of one to four digits, or else -1.
int small_number(std::string_view digits) {
  if (digits.empty() || digits.size() > 4 || !is_digit(digits[0])) return -1;
  int value = 0;
  for (const char digit : digits) value = 10 * value + (digit - '0');
  return value;
}

/// From 1, or else -1.
int month_number(std::string_view name) {
  constexpr std::array<std::string_view, 12> months = {"january",   "february", "march",    "april",
                                                       "may",       "june",     "july",     "august",
                                                       "september", "october",  "november", "december"};
  const auto* found = std::ranges::find_if(months, [&](std::string_view month) {
    return name.size() >= 3 && spells(name, month.substr(0, name.size()));
  });
  return found == months.end() ? -1 : static_cast<int>(found - months.begin()) + 1;
}

std::optional<double> take_day(DateText& text, bool day_first) {
  std::array<std::string_view, 3> parts;
  std::array<std::string_view, 2> gaps;
  for (std::size_t i = 0; i < 3; ++i) {
    parts[i] = text.take_digits();
    if (parts[i].empty()) parts[i] = text.take_letters();
    if (i < 2) gaps[i] = text.take_run("-/., ");
    if (parts[i].empty()) return std::nullopt;
  }
  const bool named_month = !is_digit(parts[0][0]) || !is_digit(parts[1][0]);
  if (!named_month && (gaps[0] != gaps[1] || (gaps[0] != "-" && gaps[0] != "/" && gaps[0] != ".")))
    return std::nullopt;
  const bool year_first = parts[0].size() == 4 && is_digit(parts[0][0]);
  const bool month_first =
      !year_first && (named_month ? !is_digit(parts[0][0]) : !day_first && gaps[0] != ".");
  const std::string_view year_text = parts[year_first ? 0 : 2], month_text = parts[month_first ? 0 : 1];

  int year = small_number(year_text);
  // With other gaps, two digits are as likely part of a version or a code.
  const bool short_year =
      year_text.size() == 2 && (named_month || gaps[0] == "/" || (gaps[0] == "." && month_text.size() == 2));
  if (year < 0 || (year_text.size() != 4 && !short_year)) return std::nullopt;
  if (short_year) year += year < 69 ? 2000 : 1900;
  const int month = named_month ? month_number(month_text) : small_number(month_text);
  const int day = small_number(year_first ? parts[2] : parts[month_first ? 1 : 0]);
  if (month < 1 || month > 12 || day < 1 || day > 31) return std::nullopt;
  const std::chrono::year_month_day date = std::chrono::year(year) / month / day;
  if (!date.ok()) return std::nullopt;
  return static_cast<double>(std::chrono::sys_days(date).time_since_epoch().count());
}

/// The seconds since midnight in UTC, if the rest of `text` is a time.
std::optional<double> take_time(DateText text) {
  int hour = small_number(text.take_digits());
  if (hour < 0 || hour > 24 || !text.take(":")) return std::nullopt;
  const std::string_view minutes = text.take_digits();
  const std::optional<double> seconds =
      text.take(":") ? parse_plain_number(text.take_run("0123456789.")) : 0.0;
  if (minutes.size() != 2 || small_number(minutes) > 59 || !seconds || *seconds >= 61) return std::nullopt;

  text.take_run(" ");
  const std::string_view word = text.take_letters();
  if (spells(word, "am") || spells(word, "pm")) {
    hour = hour % 12 + (spells(word, "pm") ? 12 : 0);
  } else if (!word.empty() && !spells(word, "z") && !spells(word, "utc") && !spells(word, "gmt")) {
    return std::nullopt;
  }
  int minutes_ahead = 0;
  if (const int sign = text.rest.starts_with('-') ? -1 : 1; text.take("+-")) {
    const std::string_view digits = text.take_digits();
    int zone = small_number(digits) * (digits.size() <= 2 ? 100 : 1);
    if (zone < 0) return std::nullopt;
    if (text.take(":")) zone += small_number(text.take_digits());
    minutes_ahead = sign * (zone / 100 * 60 + zone % 100);
  }
  if (!text.rest.empty()) return std::nullopt;
  return (hour * 60 + small_number(minutes) - minutes_ahead) * 60 + *seconds;
}

}  // namespace

std::optional<double> parse_date(std::string_view text, bool day_first) {
  if (text.size() < 4 || text.size() > 48) return std::nullopt;
  DateText date{text};
  const std::optional<double> day = take_day(date, day_first);
  if (day && date.rest.empty()) return day;
  date.take_run("T, ");
  const std::optional<double> seconds = take_time(day ? date : DateText{text});
  if (!seconds) return std::nullopt;
  return day.value_or(0) + *seconds / seconds_a_day;
}

}  // namespace indwell::io
