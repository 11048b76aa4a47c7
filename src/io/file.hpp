// Files, pipes and the standard streams. The path "-" means standard input or output.
#pragma once

#include <cstdint>
#include <filesystem>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>

#include "indwell/device.hpp"

namespace indwell::io {

/// Read once, from start to end, so that a pipe serves as well as a file.
class InputFile {
 public:
  explicit InputFile(const std::filesystem::path& path, RunOptions run = {});
  InputFile(const InputFile&) = delete;
  InputFile& operator=(const InputFile&) = delete;
  ~InputFile();

  /// Fills `buffer` unless the file ends first, and returns the bytes read. Obeys `run.cancelled`.
  std::size_t read(std::span<char> buffer);
  /// Appends up to `count` bytes. `bytes` grows only as they arrive, so `count` may be a file's own claim.
  void append_to(std::string& bytes, std::uint64_t count);
  /// Up to `count` of the coming bytes, which stay unread.
  std::string_view peek(std::size_t count);
  /// The `remaining` bytes, mapped into memory, or null if they cannot be. They stay unread, and changes to
  /// them do not reach the file.
  [[nodiscard]] std::shared_ptr<char> map() const;

  [[nodiscard]] const std::string& name() const { return name_; }
  /// The bytes left, unless this is a pipe.
  [[nodiscard]] std::optional<std::uint64_t> remaining() const;

 private:
  std::string name_;
  RunOptions run_;
  int descriptor_ = -1;
  std::string peeked_;
};

/// Replaces a file atomically: until `commit`, the destination is as it was.
///
/// A symbolic link is followed, and an existing file keeps its permissions. A device or pipe is written in
/// place.
class OutputFile {
 public:
  /// Fails now if the destination cannot be written, and leaves nothing on disk until the first `write`.
  explicit OutputFile(const std::filesystem::path& path);
  OutputFile(const OutputFile&) = delete;
  OutputFile& operator=(const OutputFile&) = delete;
  ~OutputFile() { discard(); }

  void write(std::string_view bytes);
  void commit();

  [[nodiscard]] bool is_stdout() const { return is_stdout_; }
  /// Removes the unfinished files of the whole process. Safe in a signal handler.
  static void remove_unfinished() noexcept;

 private:
  void open();
  void discard() noexcept;
  [[noreturn]] void fail(int error) const;

  std::string name_;
  std::filesystem::path destination_;
  std::string temporary_;
  bool is_stdout_ = false, in_place_ = false;
  int descriptor_ = -1;
};

/// Whether writing to `output` would replace the file `other`, by whatever name.
bool would_replace(const std::filesystem::path& output, const std::filesystem::path& other);

}  // namespace indwell::io
