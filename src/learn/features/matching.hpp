// Finds a model's columns in new data.
#pragma once

#include <optional>
#include <string>
#include <unordered_map>
#include <vector>

#include "indwell/model.hpp"
#include "io/table/table_file.hpp"

namespace indwell::features {

/// A table's column names.
class Header {
 public:
  Header(std::vector<std::string> column_names, bool has_names, std::string table_source);
  explicit Header(const Table& table);
  explicit Header(const io::TableFile& file) : Header(file.column_names(), file.named(), file.name()) {}

  /// The column with that name, or else the only one that differs just in letter case, spaces or punctuation.
  [[nodiscard]] std::optional<std::size_t> find(const std::string& name) const;

  std::vector<std::string> names;
  bool named;
  std::string source;

 private:
  std::unordered_map<std::string, std::optional<std::size_t>> by_name_, by_key_;
};

/// The column for each feature. Throws if one is missing.
std::vector<std::size_t> match_features(const Preparation& preparation, const Header& header);

/// Tells `file` to read the columns that `preparation` needs, as it knew them, and no others.
void plan_features(const Preparation& preparation, io::TableFile& file);

io::Expectation expect(const Preparation& preparation);

}  // namespace indwell::features
