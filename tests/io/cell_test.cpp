#include "io/table/cell.hpp"

#include <gtest/gtest.h>
#include <rapidcheck.h>

#include "io/csv_writer.hpp"
#include "io/table/short_decimal.hpp"
#include "io/table/text.hpp"

namespace indwell::io {
namespace {

TEST(Cell, ReadsNumbersAsSpreadsheetsShowThem) {
  const std::pair<const char*, double> cases[] = {
      {"+1.5", 1.5},       {"1.5E+03", 1500},  {"1,234,567.5", 1234567.5},
      {"1 234.5", 1234.5}, {"1'234", 1234},    {"12,34,567", 1234567},
      {"(4.5)", -4.5},     {"4.5-", -4.5},     {"−3", -3},
      {"-$1,000", -1000},  {"$-2", -2},        {"12 €", 12},
      {"25%", 0.25},       {"１２．５", 12.5}, {"1e-999", 0}};
  for (const auto& [text, value] : cases) EXPECT_EQ(parse_number(text, '.'), value) << text;
  EXPECT_EQ(parse_number("1.234,5", ','), 1234.5);
  for (const char* text :
       {"", "-", "1,23", "0,123", "1.2.3", "12 kg", "inf", "1e999", "--1", "0x10", "1-2", "$", "()"}) {
    EXPECT_EQ(parse_number(text, '.'), std::nullopt) << text;
  }
}

TEST(Cell, TheShortWayRoundsAsTheCLibraryDoes) {
  EXPECT_TRUE(rc::check([](bool negative) {
    const auto digits = [](int least, int most) {
      const auto count = static_cast<std::size_t>(*rc::gen::resize(100, rc::gen::inRange(least, most + 1)));
      return *rc::gen::container<std::string>(count, rc::gen::elementOf(std::string("0123456789")));
    };
    const std::string whole = digits(1, 8), fraction = digits(0, 16);
    const std::string text = (negative ? "-" : "") + whole + (fraction.empty() ? "" : ".") + fraction;
    const std::string padded =
        text + *rc::gen::element(',', '/', ':', '\xb5') + std::string(short_decimal_reach, '7');
    double number = 0;
    const char* end = read_short_decimal(padded.data(), '.', number);
    RC_ASSERT((end == nullptr) == (whole.size() + fraction.size() > 15));
    RC_ASSERT((end == nullptr ||
               (end == padded.data() + text.size() && number == std::strtod(text.c_str(), nullptr))));
  }));
}

TEST(Cell, ReadsDatesAsDaysSince1970) {
  for (const char* text :
       {"2024-03-15", "2024/3/15", "15.03.2024", "15/03/24", "15 Mar 2024", "March 15, 2024", "15-MAR-24"}) {
    EXPECT_EQ(parse_date(text, true), 19797) << text;
  }
  for (const char* text : {"2024-03-15T18:00:00Z", "2024-03-15 6:00 PM", "2024-03-15 20:30:00.000+02:30",
                           "3/15/2024 13:00 -0500"}) {
    EXPECT_EQ(parse_date(text, false), 19797.75) << text;
  }
  EXPECT_EQ(parse_date("06:00", true), 0.25);
  for (const char* text :
       {"2023-02-29", "1.2.3", "10-12-14", "2024-03-15 noon", "192.168.0.1", "25:61", "a b c"}) {
    EXPECT_EQ(parse_date(text, true), std::nullopt) << text;
  }
}

TEST(Cell, DoesNotGuessWhatHasTwoMeanings) {
  const CellFormat open{std::nullopt, std::nullopt};
  EXPECT_TRUE(read_cell("1,234", ColumnKind::number, open).ambiguous);
  EXPECT_TRUE(read_cell("01/02/2024", ColumnKind::date, open).ambiguous);
  EXPECT_EQ(read_cell("1,23", ColumnKind::number, open).value, 1.23);
  EXPECT_EQ(read_cell("1,234", ColumnKind::number, {','}).value, 1.234);
  EXPECT_EQ(read_cell("02/02/1970", ColumnKind::date, open).value, 32);
}

TEST(Cell, KeepsWordsThatCanBeLabels) {
  for (const char* text : {"", "NA", "n/a", "?", "NaN", "NULL"})
    EXPECT_TRUE(is_missing(text, ColumnKind::text)) << text;
  for (const char* text : {"None", "-"}) {
    EXPECT_FALSE(is_missing(text, ColumnKind::text)) << text;
    EXPECT_TRUE(is_missing(text, ColumnKind::number)) << text;
  }
}

TEST(Text, FoldsSpellings) {
  EXPECT_EQ(fold(" CAFÉ\u00a0 Noir "), fold("cafe\u0301 noir"));
  EXPECT_EQ(fold("Ｙｅｓ ДА"), "yes да");
  EXPECT_NE(fold("cafe"), fold("café"));
  EXPECT_EQ(name_key("Bill Length-mm"), name_key("bill_length_mm"));
  EXPECT_TRUE(is_utf8("naïve 🙂"));
  for (const char* text : {"na\xefve", "\xc0\x80", "\xed\xa0\x80", "\xe2\x82"}) EXPECT_FALSE(is_utf8(text));
  EXPECT_EQ(shown("a\x1b[1m\n"), "'a�[1m�'");
}

TEST(CsvField, KeepsTextAsTextAndNumbersAsNumbers) {
  const std::pair<const char*, const char*> cases[] = {
      {"plain", "plain"}, {"-1", "-1"},       {"+1.5", "+1.5"},      {"-", "-"},
      {"<=50K", "<=50K"}, {"=1+1", "'=1+1"},  {"@x", "'@x"},         {"-2+3", "'-2+3"},
      {" =1", "' =1"},    {"a,b", "\"a,b\""}, {"a\"b", R"("a""b")"}, {"a;=1", "\"a;=1\""}};
  for (const auto& [text, field] : cases) EXPECT_EQ(csv_field(text), field);
}

}  // namespace
}  // namespace indwell::io
