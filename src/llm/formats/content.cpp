#include "llm/formats/content.hpp"

#include <fmt/format.h>

#include "indwell/error.hpp"
#include "io/table/text.hpp"

namespace indwell::llm {

void refuse_content(io::InputFile& file, std::string_view wanted, std::string_view remedy) {
  using namespace std::string_view_literals;
  const std::string start(file.peek(256));
  const auto holds = [&](std::string_view part) { return start.find(part) != std::string::npos; };
  const auto refuse_if = [&](bool matches, std::string_view what, std::string_view advice) {
    if (matches) throw InputError(fmt::format("{} is {}, not {}; {}", file.name(), what, wanted, advice));
  };
  const std::string text = io::fold(start);
  const std::string_view first_line = io::trim(start).substr(0, io::trim(start).find_first_of("\r\n"));

  refuse_if(start.empty(), "an empty file", "download it again");
  refuse_if(holds("version https://git-lfs"), "a Git LFS pointer",
            "run 'git lfs pull' in its repository, or download the file itself");
  refuse_if(text.find("<!doctype") != std::string::npos || text.find("<html") != std::string::npos,
            "an HTML page", "download the file itself (on Hugging Face, from /resolve/ instead of /blob/)");
  refuse_if(start.starts_with("GGUF"), "a GGUF file", remedy);
  refuse_if(start.find("\0\0{\""sv) == 6, "a safetensors file", remedy);
  refuse_if((start.starts_with("PK\3\4") && holds(".pkl")) || start.starts_with("\x80\2\x8A"),
            "a PyTorch file", remedy);
  refuse_if(start.starts_with("PK\3\4") || start.starts_with("\x1F\x8B"), "a compressed archive",
            "unpack it");
  refuse_if(start.starts_with('\n') && holds("\n\5<unk>"), "a SentencePiece model", remedy);
  refuse_if(start.starts_with("24ka"), "a checkpoint", "check the order of the arguments");
  refuse_if(start.find("\5\0\0\0<unk>"sv) == 8, "a tokenizer", "check the order of the arguments");
  refuse_if(!holds("\0"sv) && text.starts_with('{'), "JSON", remedy);
  refuse_if(!holds("\0"sv) && io::is_utf8(start), "text that starts " + io::shown(first_line),
            "check the path, or download it again");
  throw InputError(
      fmt::format("{} is not {}, or its header is damaged or truncated; check the path, or "
                  "download it again",
                  file.name(), wanted));
}

}  // namespace indwell::llm
