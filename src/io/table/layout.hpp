// Works out, from a file's first lines, how it separates its fields and where its table starts.
#pragma once

#include <set>
#include <span>
#include <string>
#include <vector>

#include "indwell/table.hpp"
#include "io/table/scanner.hpp"
#include "io/table/window.hpp"

namespace indwell::io {

/// What a model knows of the table to come, for files that are too short to tell by themselves.
struct Expectation {
  std::vector<std::string> names;
  bool header = true;
  /// The numbers of columns that it may have without a header.
  std::set<std::size_t> widths = {};
  /// Words that its rows may hold.
  std::set<std::string, std::less<>> categories = {};
};

struct Layout {
  char separator = ',';
  /// As in the file: a name may be empty or repeated. All are empty if there is no header.
  std::vector<std::string> names;
  bool named = false;
  std::size_t title_lines = 0;
};

/// Leaves `window` at the first row of data.
Layout find_layout(Window& window, const ReadOptions& options, const Expectation& expected);

/// The first whole records of `text`, without fillers for that `width`: at most `most`, and fewer if they are
/// wide.
std::vector<Record> sample_records(std::string_view text, char separator, std::size_t width,
                                   std::size_t most);

}  // namespace indwell::io
