#include "io/text_start.hpp"

#include <fmt/format.h>

#include "indwell/error.hpp"

namespace indwell::io {

void start_text(InputFile& file, std::string_view content, std::string_view save) {
  using namespace std::string_view_literals;
  const std::string_view start = file.peek(16);
  const auto refuse = [&](std::string_view what, std::string_view remedy) {
    throw InputError(fmt::format("{} is {}; {}", file.name(), what, remedy));
  };
  const auto holds = [&](std::string_view part) { return start.find(part) != std::string_view::npos; };
  if (start.starts_with("\xFF\xFE") || start.starts_with("\xFE\xFF")) refuse("UTF-16 text", save);
  if (start.starts_with("\x1F\x8B"))
    refuse("compressed", "unpack it, or pipe zcat into it and give - as the file");
  if (start.starts_with("PK\3\4") || start.starts_with("\xD0\xCF\x11\xE0"))
    refuse("a workbook or an archive", save);
  if (holds("\0\0{\""sv))
    refuse(fmt::format("a model, not a {}", content), "check the order of the arguments");
  if (start.starts_with("PAR1") ||
      start.substr(0, start.find_first_of("\r\n")).find('\0') != std::string_view::npos) {
    refuse("binary data, or not UTF-8", save);
  }
  if (start.starts_with("{\"") || start.starts_with("[{")) refuse("JSON", save);
  if (constexpr std::string_view mark = "\xEF\xBB\xBF"; start.starts_with(mark)) {
    std::string skipped;
    file.append_to(skipped, mark.size());
  }
}

}  // namespace indwell::io
