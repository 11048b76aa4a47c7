// What the suites of `indwell bench` share.
#pragma once

#include "bench/llm.hpp"
#include "bench/matmul.hpp"
#include "bench/stencil.hpp"
#include "bench/train.hpp"
#include "cli/command.hpp"
#include "io/file.hpp"

namespace indwell::bench {
constexpr auto names_of(LlmJob) { return spelt("greedy", "sampled", "context", "prompt"); }
}  // namespace indwell::bench

namespace indwell::cli {

/// A suite's results: shown as they come, and written as CSV at the end if a file is named.
class BenchTable {
 public:
  /// Refuses at once a `csv` that cannot be written.
  BenchTable(const Common& common, const std::string& csv);

  /// On standard output, unless that is for JSON.
  void show(std::string_view line) const { (json_ ? say : print)(line); }
  /// `results` is an array of objects, whose keys name the columns.
  void save(const Json& results);

 private:
  bool json_;
  std::optional<io::OutputFile> file_;
};

struct BenchArguments {
  Common common;
  std::string output, sweep;
  bench::TrainSettings train;
  bench::MatmulSettings matmul;
  bench::LlmSettings llm;
  bench::StencilSettings stencil;
};

void bench_train(BenchArguments& arguments);
void bench_matmul(BenchArguments& arguments);
void bench_llm(BenchArguments& arguments);
void bench_stencil(BenchArguments& arguments);

/// As in "64x64x64,1024".
void parse(const std::string& text, std::vector<bench::ProductShape>& shapes);
/// As in "15M,64x172x5x8x4x512".
void parse(const std::string& text, std::vector<bench::NamedShape>& models);

}  // namespace indwell::cli
