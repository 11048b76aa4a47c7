#include "indwell/table.hpp"

#include <fmt/ranges.h>
#include <gtest/gtest.h>
#include <rapidcheck.h>

#include <cmath>

#include "io/mutation.hpp"
#include "io/scratch.hpp"

namespace indwell::testing {
namespace {

Table read(std::string_view text, const ReadOptions& options = {}, int threads = 0) {
  return read_table(Scratch().file(text), options, {.threads = threads});
}

std::string cell(const Column& column, std::size_t row) {
  if (std::isnan(column.values[row])) return "_";
  if (column.kind != ColumnKind::text) return fmt::format("{:g}", column.number(row));
  return column.values[row] < 0 ? "*"
                                : "'" + column.words[static_cast<std::size_t>(column.values[row])] + "'";
}

/// As in "x=1 2|y='a' 'b'", without the names if there is no header.
std::string summary(const Table& table) {
  std::vector<std::string> columns;
  for (const Column& column : table.columns) {
    std::vector<std::string> cells(table.rows());
    for (std::size_t row = 0; row < table.rows(); ++row) cells[row] = cell(column, row);
    columns.push_back(fmt::format("{}{}", table.named ? column.name + "=" : "", fmt::join(cells, " ")));
  }
  return fmt::to_string(fmt::join(columns, "|"));
}

std::string repeated(std::string_view line, int times) {
  std::string text;
  for (int i = 0; i < times; ++i) text += line;
  return text;
}

TEST(ReadTable, GivesOneTableHoweverItWasSaved) {
  for (const char* text : {
           "x,n,y\n1.5,1000,a\n-2.25,,b\n3,7,a\n",
           "\xEF\xBB\xBFx,n,y\r\n1.5,1000,a\r\n-2.25,NA,b\r\n3,7,a",
           "x,n,y\r1.5,1000,a\r-2.25,?,b\r3,7,a\r",
           "x;n;y\n1,5;1.000;a\n-2,25;n/a;b\n3;7;a\n",
           "x\tn\ty\n1.5\t1,000\ta\n-2.25\t\tb\n3\t7\ta\n",
           "x|n|y\n1.5|1000|a\n-2.25||b\n3|7|a\n",
           "    x    n  y\n  1.5 1000  a \n-2.25   NA  b\n    3\t7  a\n",
           "x n y\n1,5 1000 a\n-2,25 NA b\n3 7 a\n",
           "x , n , y\n1.5 , 1000 , a\n-2.25 , ? , \"b\"\n3 , 7 , a\n",
           "\"x\",\"n\",\"y\"\n\"1,5\",\"1000\",\"a\"\n\"-2,25\",\"\",\"b\"\n\"3\",\"7\",\"a\"\n",
           "sep=;\nx;n;y;\n1.5;1000;a;\n-2.25;;b;\n3;7;a;\n;;;\n",
           "My report\n\nx,n,y\n\n1.5,1000,a\n  \n-2.25,,b\n,,\n3,7,a\n\n",
           "Sales, by region\nExported 2024-01-02\nx;n;y\n1,5;1000;a\n-2,25;;b\n3;7;a\n",
           "Report,,\nDate,2024-01-02,\n,,\nx,n,y\n1.5,1000,a\n-2.25,,b\n3,7,a\n",
           "Results of trial\nx n y\n1.5 1000 a\n-2.25 NA b\n3 7 a\n",
           "Sales,2024,final\nx,n,y\n1.5,1000,a\n-2.25,,b\n3,7,a\n",
           "Sales, by region, final\r\n\r\nx,n,y\r\n1.5,1000,a\r\n-2.25,,b\r\n3,7,a\r\n",
           "x,n,y\n\n1.5,1000,a\n-2.25,,b\n3,7,a\n",
           "      x     n  y\n0  1.50  1000  a\n1 -2.25   NaN  b\n2  3.00     7  a\n",
           "Sales, by region, final\nx,n,y\n1.5,1000,a\n-2.25,,b\n3,7,a\n",
           "x;n;y\nR$ 1,5;USD 1000;a\n-R$ 2,25;;b\nR$3;7 kr;a\nSumme;1007;\n",
           "Sizes,Sizes,Kind\nx,n,y\n1.5,1000,a\n-2.25,,b\n3,7,a\n",
           "# source: here\nx,n,y\n1.5,1000,a\n# later\n-2.25,,b\n3,7,a\nTotal,1007,\n",
           "# x n y\n1.5 1000 a\n-2.25 nan b\n3 7 a\n",
           "# x,n,y\n1.5,1000,a\n-2.25,nan,b\n3,7,a\n",
           ",x,n,y\n0,1.5,1000,a\n1,-2.25,,b\n2,3,7,a\n",
           "Unnamed: 0,x,n,y\n0,1.5,1000,a\n1,-2.25,,b\n2,3,7,a\n",
           "\"x\" \"n\" \"y\"\n\"1\" 1.5 1000 \"a\"\n\"2\" -2.25 NA \"b\"\n\"3\" 3 7 \"a\"\n",
       }) {
    SCOPED_TRACE(text);
    EXPECT_NO_THROW(EXPECT_EQ(summary(read(text)), "x=1.5 -2.25 3|n=1000 _ 7|y='a' 'b' 'a'"));
  }
}

TEST(ReadTable, TellsAHeaderFromData) {
  const std::pair<const char*, const char*> cases[] = {
      {"1,2,a\n3,4,b\n", "1 3|2 4|'a' 'b'"},
      {"A title\n1,2\n3,4\n5,6\n", "1 3 5|2 4 6"},
      {"1,5;2,5\n3,5;4,5\n", "1.5 3.5|2.5 4.5"},
      {"a,,,1\nb,2,3,4\n", "'a' 'b'|_ 2|_ 3|1 4"},
      {"?,?,a\n1,2,b\n3,4,a\n", "_ 1 3|_ 2 4|'a' 'b' 'a'"},
      {",,a\n1,2,b\n3,4,a\n", "_ 1 3|_ 2 4|'a' 'b' 'a'"},
      {"a,x\nb,y\na,x\n", "'a' 'b' 'a'|'x' 'y' 'x'"},
      {"p,q\nb,y\na,y\n", "p='b' 'a'|q='y' 'y'"},
      {"0,1,2\n0.5,7,1\n1.5,8,0\n", "0=0.5 1.5|1=7 8|2=1 0"},
      {"0,1,2\n3,4,5\n", "0 3|1 4|2 5"},
      {"2019,2020,2021,y\n5,9,7,1\n8,2,4,0\n", "2019=5 8|2020=9 2|2021=7 4|y=1 0"},
      {"400,410,420,y\n5,9,7,1\n", "400=5|410=9|420=7|y=1"},
      {"x,x,,y\n1,2,3,4\n", "x=1|x.1=2|column 3=3|y=4"},
      {"#,name\n1,#a\n2,b\n", "#=1 2|name='#a' 'b'"},
      {"x\n1\n\"\"\n3\n", "x=1 _ 3"}};
  for (const auto& [text, expected] : cases) {
    SCOPED_TRACE(text);
    EXPECT_NO_THROW(EXPECT_EQ(summary(read(text)), expected));
  }
  EXPECT_EQ(summary(read("5,9\n1,2\n", {.header = true})), "5=1|9=2");
  EXPECT_EQ(summary(read("p,q\na,b\n", {.header = false})), "'p' 'a'|'q' 'b'");
}

TEST(ReadTable, NamesTheLineOfAMistake) {
  const std::string rows = repeated("1.5,2,a\n2.5,3,\"b\nc\"\n", 50'000);
  const std::pair<std::string, const char*> cases[] = {
      {"", "is empty"},
      {"\n \n,,\n", "is empty"},
      {"x,y\n", "no rows follow"},
      {"x,y,z\n1,2\n4,5,6\n7,8,9\n", "line 2 of"},
      {"x,y\n1,2,3\n4,5\n6,7\n", "line 2 of"},
      {"1,2\n4,5,6\n7,8,9\n", "line 1 of"},
      {"x,y,z\n1,2\n3,4\n", "has 2 fields where the table has 3 columns"},
      {"x,y\r1,2\r\r3,oops\r4,5\r", "line 4 of"},
      {"1,oops,3\n4,5,6\n7,8,9\n", "line 1 of"},
      {"x,y\n1,2\n3,inf\n", "infinite"},
      {"x,y\n1,2\n3,1e39\n", "too large"},
      {"x,y\n1,\"a\n2,b\n", "line 2 of"},
      {"x,y\n1,\"a\n2,b\n3,\"c\"\n", "opens a quote"},
      {"x,y\n1,caf\xe9\n", "not UTF-8"},
      {"\xFF\xFEx", "UTF-16"},
      {"x\ty\n1,234\t5\n", "--decimal"},
      {"x,y\n\"1,234\",5\n", "--decimal"},
      {"x,y\n01/02/2024,5\n", "--dates"},
      {"x,y,z\n" + rows + "oops,2,a\n", "line 150002 of"},
      {"x,y,z\n" + rows + "1.5,2", "truncated"},
      {"x,y\n" + repeated("1,setosa\n", 20) + "2,set", "truncated"},
      {"x,y\n1,2\n3,\"" + repeated("0123456789abcde\n", 1'200'000), "line 3 of"}};
  for (const auto& item : cases) {
    EXPECT_TRUE(refuses([&] { read(item.first, {}, 3); }, item.second)) << item.first.substr(0, 40);
  }
  EXPECT_EQ(read("x,y\n" + repeated("1,setosa\n", 20) + "2,set\n").rows(), 21);
  EXPECT_EQ(summary(read("x,y\n1,-999\n2,Lost\n3,4\n", {.missing = {"-999", "lost"}})), "x=1 2 3|y=_ _ 4");
}

TEST(ReadTable, ReadsLevelsThatAreMostlyNumbersAsText) {
  EXPECT_EQ(read("n,x\n" + repeated("1,0\n2,0\n3+,0\n", 5)).columns[0].kind, ColumnKind::text);
}

TEST(ReadTable, ReadsCodesOfDigitsAsTextAndRefusesUnits) {
  std::string codes = "month,phone,address,ages\n", amounts = "x,mass\n";
  for (int i = 10; i < 40; ++i) {
    codes += fmt::format("20{0}-07,555-01{0},10.0.{0}.1,{0}-{1} years\n", i, i + 4);
    amounts += fmt::format("1,{} kg\n", i);
  }
  for (const Column& column : read(codes).columns) EXPECT_EQ(column.kind, ColumnKind::text) << column.name;
  EXPECT_TRUE(refuses([&] { read(amounts); }, "'10 kg'"));
}

TEST(ReadTable, TypesAColumnThatStartsEmpty) {
  const std::string start = "x,n,t\n" + repeated("1,,\n", 200'000);
  const Table table = read(start + "2,2.5,\n3,,word\n");
  ASSERT_EQ(table.rows(), 200'002);
  EXPECT_EQ(
      cell(table.columns[1], 200'000) + cell(table.columns[2], 200'000) + cell(table.columns[2], 200'001),
      "2.5_'word'");

  std::string late = start + "1,oops,\n" + repeated("1,,\n", 2000);
  for (int i = 0; i < 100; ++i) late += fmt::format("1,{},\n", i);
  EXPECT_TRUE(refuses([&] { read(late); }, "'oops'"));
}

TEST(ReadTable, KeepsSmallDifferencesBetweenLargeNumbers) {
  const Table table = read("t,x\n1700000001,10000.001\n1700000002,10000.002\n1700000004,9999.999\n");
  EXPECT_EQ(table.columns[0].number(0), 1700000001);
  EXPECT_NEAR(table.columns[1].number(2), 9999.999, 1e-9);
}

TEST(ReadTable, BoundsTheWordsOfAColumnOfIds) {
  std::string text = "id,x\n";
  for (int i = 0; i < 50'000; ++i) text += fmt::format("user{},1\n", i);
  const Column ids = read(text).columns[0];
  EXPECT_EQ(ids.words.size(), 8192);
  EXPECT_EQ(cell(ids, 7) + cell(ids, 49'999), "'user7'*");
}

TEST(ReadTable, ObeysCancellation) {
  EXPECT_THROW(read_table(Scratch().file("x\n1\n"), {}, {.cancelled = [] { return true; }}), Cancelled);
}

TEST(ReadTable, ReadsBackAnyTableOnAnyNumberOfThreads) {
  EXPECT_TRUE(rc::check([](const std::vector<std::pair<std::int32_t, std::vector<std::uint8_t>>>& drawn) {
    RC_PRE(drawn.size() >= 2);
    const char separator = *rc::gen::element(',', ';', '\t', ' ');
    const std::string newline = *rc::gen::element<std::string>("\n", "\r\n");
    std::string block;
    std::vector<std::string> words;
    for (const auto& [number, letters] : drawn) {
      std::string word = "w", escaped = "w";
      for (const std::uint8_t letter : letters) {
        word += "ab,;\t \"\n1"[letter % 9];
        escaped.append(word.back() == '"' ? 2 : 1, word.back());
      }
      words.push_back(word + "z");
      block += fmt::format("{0:.4f}{1}\"{2}z\"{1}7{3}", number / 16.0, separator, escaped, newline);
    }
    // Now and then, long enough for several pieces and windows.
    const int copies =
        *rc::gen::weightedElement<int>({{9, 1}, {1, static_cast<int>(3'000'000 / block.size())}});
    const Table table = read(fmt::format("x{0}word{0}k{1}", separator, newline) + repeated(block, copies), {},
                             *rc::gen::inRange(1, 5));
    RC_ASSERT(table.columns.size() == 3U);
    RC_ASSERT(table.rows() == drawn.size() * static_cast<std::size_t>(copies));
    std::size_t wrong = 0;
    for (std::size_t row = 0; row < table.rows(); ++row) {
      const Column& numbers = table.columns[0];
      wrong +=
          numbers.values[row] != static_cast<float>(drawn[row % drawn.size()].first / 16.0 - numbers.origin);
      wrong += table.columns[1].words.at(static_cast<std::size_t>(table.columns[1].values[row])) !=
               words[row % drawn.size()];
    }
    RC_ASSERT(wrong == 0U);
  }));
}

TEST(ReadTable, ReadsOrRefusesAnyDamagedTable) {
  EXPECT_TRUE(rc::check([] {
    for (const char* valid :
         {"Title\n,x,when,y\n0,1.5,2024-03-15,\"a,b\"\n1,,2024-03-16 10:00,c\n2,$3,NA,c\nTotal,4,,\n",
          "sep=;\r\n1,5;a\r\n2;b\r\n", "# x y\n1 2\n3 4", "x\n1\n"}) {
      try {
        const Table table = read(mutated(valid));
        for (const Column& column : table.columns) RC_ASSERT(column.values.size() == table.rows());
      } catch (const InputError& error) {
        RC_ASSERT(std::string_view(error.what()).find("table.csv") != std::string_view::npos);
      }
    }
  }));
}

}  // namespace
}  // namespace indwell::testing
