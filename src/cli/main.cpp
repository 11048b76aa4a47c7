#include <unistd.h>

#include <csignal>

#include "cli/command.hpp"
#include "io/file.hpp"

namespace {

/// Outputs change only by a rename, so there is nothing to unwind: ending at once is both quick and safe.
extern "C" void stop(int signal) {
  indwell::io::OutputFile::remove_unfinished();
  constexpr std::string_view message = "\nindwell: interrupted\n";
  if (signal == SIGINT) std::ignore = ::write(STDERR_FILENO, message.data(), message.size());
  // Dying of the signal lets a calling shell stop its own loop.
  std::ignore = std::signal(signal, SIG_DFL);
  std::ignore = std::raise(signal);
}

void stop_on_signals() {
  struct sigaction action = {};
  action.sa_handler = stop;
  ::sigaction(SIGINT, &action, nullptr);
  for (const int signal : {SIGTERM, SIGHUP, SIGPIPE}) {
    // What nohup has turned off stays off.
    struct sigaction before = {};
    if (::sigaction(signal, nullptr, &before) == 0 && before.sa_handler != SIG_IGN)
      ::sigaction(signal, &action, nullptr);
  }
  // A file size limit then fails the write, as a full disk does.
  std::ignore = std::signal(SIGXFSZ, SIG_IGN);
}

}  // namespace

int main(int argc, char** argv) {
  using namespace indwell::cli;
  stop_on_signals();
  return run_program(argc, argv, [](Command program) {
    add_fit(program);
    add_predict(program);
    add_generate(program);
    add_profile(program);
    add_matmul(program);
    add_stencil(program);
    add_data(program);
    add_info(program);
    add_bench(program);
    add_demo(program);
  });
}
