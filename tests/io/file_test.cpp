#include "io/file.hpp"

#include <gtest/gtest.h>
#include <rapidcheck.h>
#include <sys/stat.h>

#include "indwell/table.hpp"
#include "io/mutation.hpp"
#include "io/npy.hpp"
#include "io/safetensors.hpp"
#include "io/scratch.hpp"

namespace indwell::testing {
namespace {

namespace fs = std::filesystem;

void replace(const fs::path& path, std::string_view content) {
  io::OutputFile file(path);
  file.write(content);
  file.commit();
}

fs::path save_array(const Scratch& scratch, const std::vector<std::int64_t>& shape,
                    std::span<const float> values) {
  io::OutputFile file(scratch / "array.npy");
  io::write_npy_header(file, shape);
  io::write_floats(file, values);
  file.commit();
  return scratch / "array.npy";
}

TEST(OutputFile, LeavesNoTraceUnlessCommitted) {
  const Scratch scratch;
  const fs::path path = scratch.file("old");
  {
    io::OutputFile file(path);
    EXPECT_EQ(scratch.count_files(), 1);
    file.write("new");
    EXPECT_EQ(content_of(path), "old");
  }
  EXPECT_EQ(content_of(path), "old");
  EXPECT_EQ(scratch.count_files(), 1);

  io::OutputFile interrupted(path);
  interrupted.write("new");
  io::OutputFile::remove_unfinished();
  EXPECT_EQ(scratch.count_files(), 1);
}

TEST(OutputFile, KeepsLinksAndPermissions) {
  const Scratch scratch;
  const fs::path path = scratch.file("old", "real");
  ASSERT_EQ(::chmod(path.c_str(), 0640), 0);
  fs::create_symlink("real", scratch / "link");
  fs::create_symlink("future", scratch / "dangling");
  replace(scratch / "link", "new");
  replace(scratch / "dangling", "made");
  EXPECT_TRUE(fs::is_symlink(scratch / "link"));
  EXPECT_EQ(content_of(path), "new");
  EXPECT_EQ(static_cast<int>(fs::status(path).permissions()), 0640);
  EXPECT_EQ(content_of(scratch / "future"), "made");
  EXPECT_TRUE(io::would_replace(scratch / "link", path));
  EXPECT_TRUE(io::would_replace(scratch / "absent", scratch / "./absent"));
  EXPECT_FALSE(io::would_replace(scratch / "future", path));
}

TEST(OutputFile, RefusesAnImpossibleDestinationAtOnce) {
  const Scratch scratch;
  fs::create_symlink("loop", scratch / "loop");
  for (const char* name : {"absent/file", ".", "loop"}) {
    EXPECT_TRUE(refuses([&] { const io::OutputFile file(scratch / name); }, "cannot write")) << name;
  }
}

TEST(Npy, ReadsBackWhatItWrote) {
  EXPECT_TRUE(rc::check([] {
    const std::int64_t rows = *rc::gen::inRange(1, 40), columns = *rc::gen::inRange(1, 6);
    const auto values = *rc::gen::container<std::vector<float>>(static_cast<std::size_t>(rows * columns),
                                                                rc::gen::arbitrary<float>());
    const Scratch scratch;
    io::InputFile file(save_array(scratch, {rows, columns}, values));
    io::NpyReader reader(file);
    RC_ASSERT(reader.shape() == (std::vector{rows, columns}));
    std::vector<double> read(values.size());
    reader.read(read);
    RC_ASSERT(read == std::vector<double>(values.begin(), values.end()));
  }));
}

TEST(Npy, RefusesAHeaderThatClaimsTooMuch) {
  const Scratch scratch;
  const std::vector<float> values(6);
  EXPECT_TRUE(
      refuses([&] { read_table(save_array(scratch, {std::int64_t{1} << 62, 4}, values)); }, "truncated"));
  EXPECT_TRUE(refuses([&] { read_table(save_array(scratch, {1, 2, 3}, values)); }, "3 dimensions"));
}

TEST(Npy, ReadsOrRefusesAnyDamagedFile) {
  const Scratch scratch;
  const std::string valid = content_of(save_array(scratch, {3, 2}, std::vector<float>(6, 1)));
  EXPECT_TRUE(rc::check([&] {
    const std::string damaged = mutated(valid);
    try {
      RC_ASSERT(read_table(scratch.file(damaged)).rows() <= damaged.size());
    } catch (const InputError& error) {
      RC_ASSERT(std::string_view(error.what()).find("table.csv") != std::string_view::npos);
    }
  }));
}

TEST(Safetensors, ReadsBackWhatItWrote) {
  EXPECT_TRUE(rc::check([](const std::vector<std::vector<float>>& arrays) {
    io::Safetensors written{{{"note", "é \"quoted\"\n"}}, {}};
    for (const std::vector<float>& values : arrays) {
      written.tensors[std::to_string(written.tensors.size())] =
          io::Tensor::of_floats(values, {1, std::ssize(values)});
    }
    const std::string bytes = written.serialize();
    const io::Safetensors read = io::Safetensors::parse(bytes, "it");
    RC_ASSERT(read.metadata == written.metadata);
    RC_ASSERT(read.tensors.size() == arrays.size());
    for (const auto& [name, tensor] : written.tensors) {
      RC_ASSERT(read.tensors.at(name).shape == tensor.shape);
      RC_ASSERT(std::string(read.tensors.at(name).bytes) == std::string(tensor.bytes));
    }
  }));
}

TEST(Safetensors, RefusesAHeaderThatClaimsTooMuch) {
  const auto with_header = [](const std::string& header, std::uint64_t length) {
    return std::string(reinterpret_cast<const char*>(&length), sizeof length) + header + "1234";
  };
  const std::string good = R"({"a":{"dtype":"F32","shape":[1],"data_offsets":[0,4]}})";
  EXPECT_EQ(io::Safetensors::parse(with_header(good, good.size()), "it").tensors.size(), 1);
  EXPECT_TRUE(refuses([&] { io::Safetensors::parse(with_header(good, 1ULL << 60), "it"); }, "truncated"));
  for (const std::string& header :
       {std::string(R"({"a":{"dtype":"F32","shape":[1000000000000],"data_offsets":[0,4000000000000]}})"),
        std::string(R"({"a":{"dtype":"F32","shape":[4611686018427387905],"data_offsets":[0,4]}})"),
        good.substr(0, good.size() - 1) + R"(,"b":{"dtype":"F32","shape":[1],"data_offsets":[0,4]}})",
        "{\"a\":" + std::string(100'000, '[') + std::string(100'000, ']') + "}"}) {
    EXPECT_TRUE(
        refuses([&] { io::Safetensors::parse(with_header(header, header.size()), "it"); }, "damaged"));
  }
}

}  // namespace
}  // namespace indwell::testing
