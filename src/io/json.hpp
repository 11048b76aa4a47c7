#pragma once

#include <nlohmann/json.hpp>
#include <stdexcept>
#include <string_view>

namespace indwell::io {

/// Parses JSON from a file. Deep nesting is refused, as copying such a value would exhaust the stack.
inline nlohmann::json parse_json(std::string_view text) {
  return nlohmann::json::parse(text, [](int depth, nlohmann::json::parse_event_t, nlohmann::json&) {
    if (depth > 32) throw std::length_error("JSON is nested too deeply");
    return true;
  });
}

}  // namespace indwell::io
