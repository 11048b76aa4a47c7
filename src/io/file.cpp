#include "io/file.hpp"

#include <fcntl.h>
#include <fmt/format.h>
#include <poll.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <utility>

#include "core/cancel.hpp"
#include "indwell/error.hpp"

namespace indwell::io {
namespace {

namespace fs = std::filesystem;

/// The names of temporary files, where a signal handler can reach them.
std::array<std::atomic<const char*>, 8> unfinished;

void swap_unfinished(const char* from, const char* to) {
  for (auto& slot : unfinished) {
    const char* expected = from;
    if (slot.compare_exchange_strong(expected, to)) return;
  }
}

std::string reason(int error) { return std::generic_category().message(error); }

[[noreturn]] void fail_to_read(const std::string& name, int error) {
  throw InputError(
      fmt::format("cannot read {} ({}); check the path and its permissions", name, reason(error)));
}

/// Unlike `fs::canonical`, this also follows a link to a file that does not exist yet.
fs::path follow_links(fs::path path) {
  std::error_code error;
  for (int hops = 0; hops < 40 && fs::is_symlink(path, error); ++hops) {
    path = path.parent_path() / fs::read_symlink(path, error);
  }
  return path;
}

}  // namespace

InputFile::InputFile(const fs::path& path, RunOptions run)
    : name_(path == "-" ? "standard input" : path.string()),
      run_(std::move(run)),
      descriptor_(path == "-" ? ::dup(STDIN_FILENO) : ::open(path.c_str(), O_RDONLY | O_CLOEXEC)) {
  if (descriptor_ < 0) fail_to_read(name_, errno);
}

InputFile::~InputFile() { ::close(descriptor_); }

std::size_t InputFile::read(std::span<char> buffer) {
  std::size_t done = peeked_.copy(buffer.data(), buffer.size());
  peeked_.erase(0, done);
  while (done < buffer.size()) {
    obey(run_.cancelled);
    pollfd waiting{descriptor_, POLLIN, 0};
    if (::poll(&waiting, 1, 100) <= 0) continue;
    const ssize_t count = ::read(descriptor_, buffer.data() + done, buffer.size() - done);
    if (count == 0) break;
    if (count > 0) done += static_cast<std::size_t>(count);
    if (count < 0 && errno != EINTR && errno != EAGAIN) fail_to_read(name_, errno);
  }
  return done;
}

void InputFile::append_to(std::string& bytes, std::uint64_t count) {
  count = std::min(count, remaining().value_or(count));
  if (remaining()) bytes.reserve(bytes.size() + count);
  while (count > 0) {
    const std::size_t start = bytes.size(), step = std::min<std::uint64_t>(count, 1 << 20);
    bytes.resize(start + step);
    const std::size_t got = read(std::span(bytes).subspan(start));
    bytes.resize(start + got);
    count = got == step ? count - step : 0;
  }
}

std::string_view InputFile::peek(std::size_t count) {
  std::string bytes;
  append_to(bytes, count);
  peeked_.insert(0, bytes);
  return std::string_view(peeked_).substr(0, count);
}

std::shared_ptr<char> InputFile::map() const {
  const std::uint64_t left = remaining().value_or(0);
  if (left == 0) return nullptr;
  const std::size_t offset = ::lseek(descriptor_, 0, SEEK_CUR) - peeked_.size(), size = offset + left;
  void* start = ::mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_NORESERVE, descriptor_, 0);
  if (start == MAP_FAILED) return nullptr;
  return {static_cast<char*>(start) + offset, [start, size](char*) { ::munmap(start, size); }};
}

std::optional<std::uint64_t> InputFile::remaining() const {
  struct stat status = {};
  if (::fstat(descriptor_, &status) != 0 || !S_ISREG(status.st_mode)) return std::nullopt;
  return std::max<off_t>(status.st_size - ::lseek(descriptor_, 0, SEEK_CUR), 0) + peeked_.size();
}

OutputFile::OutputFile(const fs::path& path)
    : name_(path == "-" ? "standard output" : path.string()),
      destination_(path),
      is_stdout_(path == "-" || path == "/dev/stdout" || path == "/dev/fd/1" || path == "/proc/self/fd/1"),
      in_place_(is_stdout_) {
  if (is_stdout_) return;
  std::error_code error;
  const fs::file_status status = fs::status(path, error);
  if (status.type() == fs::file_type::none) fail(error.value());
  if (path.empty()) fail(ENOENT);
  if (fs::is_directory(status)) fail(EISDIR);
  if (fs::exists(status) && ::access(path.c_str(), W_OK) != 0) fail(errno);
  in_place_ = (fs::exists(status) && !fs::is_regular_file(status)) || path == "/dev/stderr" ||
              path.parent_path() == "/dev/fd";
  if (in_place_) return;
  destination_ = follow_links(path);
  open();
  discard();
}

void OutputFile::open() {
  if (descriptor_ >= 0) return;
  if (in_place_) {
    descriptor_ =
        is_stdout_ ? ::dup(STDOUT_FILENO) : ::open(destination_.c_str(), O_WRONLY | O_APPEND | O_CLOEXEC);
    if (descriptor_ < 0) fail(errno);
    return;
  }
  struct stat old = {};
  const bool replacing = ::stat(destination_.c_str(), &old) == 0;
  for (int attempt = 0; descriptor_ < 0; ++attempt) {
    temporary_ = destination_.parent_path() / fmt::format(".indwell-{}-{}.tmp", ::getpid(), attempt);
    descriptor_ =
        ::open(temporary_.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, replacing ? 0600 : 0666);
    if (descriptor_ < 0 && errno != EEXIST) fail(errno);
  }
  swap_unfinished(nullptr, temporary_.c_str());
  if (replacing) {
    // If the old group cannot be kept, its rights must not pass to another group.
    const bool same_group = ::fchown(descriptor_, old.st_uid, old.st_gid) == 0 ||
                            ::fchown(descriptor_, static_cast<uid_t>(-1), old.st_gid) == 0;
    ::fchmod(descriptor_, old.st_mode & (same_group ? 0777 : 0707));
  }
}

void OutputFile::write(std::string_view bytes) {
  open();
  while (!bytes.empty()) {
    const ssize_t count = ::write(descriptor_, bytes.data(), bytes.size());
    if (count < 0 && errno != EINTR) fail(errno);
    if (count > 0) bytes.remove_prefix(static_cast<std::size_t>(count));
  }
}

void OutputFile::commit() {
  open();
  if (!in_place_ && (::fsync(descriptor_) != 0 || ::rename(temporary_.c_str(), destination_.c_str()) != 0)) {
    fail(errno);
  }
  swap_unfinished(temporary_.c_str(), nullptr);
  ::close(std::exchange(descriptor_, -1));
}

void OutputFile::discard() noexcept {
  if (descriptor_ < 0) return;
  if (!in_place_) ::unlink(temporary_.c_str());
  swap_unfinished(temporary_.c_str(), nullptr);
  ::close(std::exchange(descriptor_, -1));
}

void OutputFile::remove_unfinished() noexcept {
  for (const auto& slot : unfinished) {
    if (const char* name = slot.load()) ::unlink(name);
  }
}

void OutputFile::fail(int error) const {
  throw InputError(fmt::format("cannot write {} ({}); choose another destination", name_, reason(error)));
}

bool would_replace(const fs::path& output, const fs::path& other) {
  if (output == "-" || other.empty()) return false;
  std::error_code error;
  if (!fs::exists(output, error)) {
    const auto place = [&](const fs::path& path) { return fs::weakly_canonical(fs::absolute(path), error); };
    return place(follow_links(output)) == place(follow_links(other));
  }
  return fs::is_regular_file(output, error) &&
         fs::equivalent(output, other == "-" ? "/dev/stdin" : other, error);
}

}  // namespace indwell::io
