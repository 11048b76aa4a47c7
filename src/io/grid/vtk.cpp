#include "io/grid/vtk.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "io/npy.hpp"

namespace indwell::io {
namespace {

template <class Value>
std::string_view bytes_of(const Value* values, std::int64_t count) {
  return {reinterpret_cast<const char*>(values), count * sizeof(Value)};
}

std::string as_attribute(std::string_view text) {
  std::string escaped;
  for (const char character : text) {
    if (std::string_view("&<>\"\t\n\r").find(character) == std::string_view::npos) {
      escaped += character;
    } else {
      escaped += fmt::format("&#{:d};", character);
    }
  }
  return escaped;
}

}  // namespace

template <class Value>
void write_vti(OutputFile& file, Grid<const Value> grid) {
  const auto [nz, ny, nx] = grid.shape;
  file.write(fmt::format(R"(<?xml version="1.0"?>
<VTKFile type="ImageData" version="1.0" byte_order="LittleEndian" header_type="UInt64">
  <ImageData WholeExtent="0 {0} 0 {1} 0 {2}" Origin="0 0 0" Spacing="1 1 1">
    <Piece Extent="0 {0} 0 {1} 0 {2}">
      <PointData Scalars="value">
        <DataArray type="Float{3}" Name="value" format="appended" offset="0"/>
      </PointData>
    </Piece>
  </ImageData>
  <AppendedData encoding="raw">
_)",
                         nx - 1, ny - 1, nz - 1, 8 * sizeof(Value)));
  const std::string_view values = bytes_of(grid.data, grid.size());
  const std::uint64_t length = values.size();
  file.write(bytes_of(&length, 1));
  file.write(values);
  file.write("\n  </AppendedData>\n</VTKFile>\n");
}

template <class Value>
void write_legacy_vtk(OutputFile& file, Grid<const Value> grid) {
  const auto [nz, ny, nx] = grid.shape;
  file.write(fmt::format(R"(# vtk DataFile Version 3.0
indwell stencil
BINARY
DATASET STRUCTURED_POINTS
DIMENSIONS {} {} {}
ORIGIN 0 0 0
SPACING 1 1 1
POINT_DATA {}
SCALARS value {} 1
LOOKUP_TABLE default
)",
                         nx, ny, nz, grid.size(), sizeof(Value) == 4 ? "float" : "double"));
  constexpr std::int64_t block_size = 1 << 16;
  std::string big_endian;
  for (std::int64_t first = 0; first < grid.size(); first += block_size) {
    big_endian = bytes_of(grid.data + first, std::min(block_size, grid.size() - first));
    swap_byte_order(big_endian, sizeof(Value));
    file.write(big_endian);
  }
  file.write("\n");
}

template void write_vti(OutputFile&, Grid<const float>);
template void write_vti(OutputFile&, Grid<const double>);
template void write_legacy_vtk(OutputFile&, Grid<const float>);
template void write_legacy_vtk(OutputFile&, Grid<const double>);

void write_collection(OutputFile& file, std::span<const TimeStep> series) {
  std::string text =
      "<?xml version=\"1.0\"?>\n<VTKFile type=\"Collection\" version=\"1.0\">\n  <Collection>\n";
  for (const auto& [step, path] : series) {
    text += fmt::format("    <DataSet timestep=\"{}\" file=\"{}\"/>\n", step,
                        as_attribute(path.filename().string()));
  }
  file.write(text + "  </Collection>\n</VTKFile>\n");
}

}  // namespace indwell::io
