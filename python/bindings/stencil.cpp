#include "indwell/stencil.hpp"

#include <nanobind/stl/array.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>

#include "borrowed.hpp"
#include "libraries.hpp"

namespace indwell::python {
namespace {

using namespace nb::literals;

indwell::Extents shape_of(const Borrowed& grid) {
  return {grid.axes()[0].extent, grid.axes()[1].extent, grid.axes()[2].extent};
}

template <class Value>
Grid<Value> grid_of(const Borrowed& array) {
  const auto axes = array.axes();
  if (axes.size() != 3 || !array.holds<std::remove_const_t<Value>>()) {
    throw InputError("an array's values are not plainly in memory; pass a dense array with 3 axes");
  }
  return {
      array.data<Value>(), shape_of(array), {axes[0].stride, axes[1].stride, axes[2].stride}, array.device()};
}

/// The arrays of a call. `source` may be None.
struct Arrays {
  Arrays(nb::handle given_input, nb::handle given_output, nb::handle given_source)
      : input(given_input), output(given_output) {
    if (!given_source.is_none()) source.emplace(given_source);
  }

  template <class Value>
  [[nodiscard]] StencilResult step_as(const StencilOptions& options, const Run& run) const {
    const auto from = grid_of<const Value>(input);
    const auto to = grid_of<Value>(output);
    const auto added = source ? grid_of<const Value>(*source) : Grid<const Value>{};
    return run([&](const RunOptions& how) { return stencil(from, to, options, added, how); });
  }

  [[nodiscard]] StencilResult step(const StencilOptions& options, const Run& run) const {
    return input.holds<float>() ? step_as<float>(options, run) : step_as<double>(options, run);
  }

  Borrowed input, output;
  std::optional<Borrowed> source;
};

bool is_grid(const Borrowed& array) {
  return array.axes().size() == 3 && (array.holds<float>() || array.holds<double>());
}

bool is_like(const Borrowed& array, const Borrowed& grid) {
  return is_grid(array) && array.holds<float>() == grid.holds<float>() && array.device() == grid.device() &&
         std::ranges::equal(array.axes(), grid.axes(), {}, &Axis::extent, &Axis::extent);
}

template <class Library>
nb::object quick_stencil_in(const Library& library, nb::handle u, nb::handle out, nb::handle source,
                            const StencilOptions& options, Run run) {
  if (!library.is_plain(u)) return nb::none();
  const Borrowed input(u);
  if (!is_grid(input)) return nb::none();
  for (const nb::handle array : {out, source}) {
    if (!array.is_none() && !(library.is_plain(array) && is_like(Borrowed(array), input))) return nb::none();
  }
  const nb::object grid = out.is_none() ? library.empty(u, shape_of(input)) : nb::borrow(out);
  const Arrays arrays(u, grid, source);
  if (!arrays.output.writable()) return nb::none();
  run.stream = reinterpret_cast<std::uintptr_t>(input.current_stream());
  // First, as a call that fails may have written too.
  if (!out.is_none()) library.mark_written(out);
  return nb::make_tuple(grid, arrays.step(options, run));
}

/// The whole call, for NumPy's or PyTorch's arrays of one shape and type. Gives the grid and a
/// `StencilResult`, or None if Python must prepare the arrays first.
nb::object quick_stencil(nb::handle u, nb::handle out, nb::handle source, const StencilOptions& options,
                         const Run& run) {
  if (NumPy::get().is_plain(u)) return quick_stencil_in(NumPy::get(), u, out, source, options, run);
  if (!PyTorch::may_own(u) || PyTorch::get().is_recording()) return nb::none();
  return quick_stencil_in(PyTorch::get(), u, out, source, options, run);
}

StencilResult stencil_into(nb::handle u, nb::handle out, nb::handle source, StencilOptions options,
                           nb::handle snapshot, const Run& run) {
  options.snapshot = [snapshot](std::int64_t step) { call_back([&] { snapshot(step); }); };
  return Arrays(u, out, source).step(options, run);
}

/// Memory of our own, for a library that has no arrays to write to.
nb::object empty_grid_like(nb::handle u) {
  const Borrowed grid(u);
  if (!is_grid(grid)) grid_of<float>(grid);  // Refuses it.
  const auto type = grid.holds<float>() ? nb::dtype<float>() : nb::dtype<double>();
  return empty_array(shape_of(grid), type, grid.device());
}

}  // namespace

void bind_stencil(nb::module_& module) {
  nb::enum_<Boundary>(module, "Boundary")
      .value("fixed", Boundary::fixed)
      .value("zero", Boundary::zero)
      .value("periodic", Boundary::periodic)
      .value("insulated", Boundary::insulated);
  nb::class_<StencilOptions>(module, "StencilOptions")
      .def(
          "__init__",
          [](StencilOptions* self, std::optional<Coefficients> coefficients,
             std::optional<Boundaries> boundaries, std::optional<std::int64_t> steps,
             std::optional<double> until, std::int64_t every, bool check_finite) {
            new (self) StencilOptions{coefficients, boundaries, steps, until, every, {}, check_finite};
          },
          "coefficients"_a.none(), "boundaries"_a.none(), "steps"_a.none(), "until"_a.none(),
          "snapshot_every"_a, "check_finite"_a);
  nb::class_<StencilResult>(module, "StencilResult")
      .def_prop_ro("device", [](const StencilResult& result) { return result.device.name(); })
      .def_ro("steps", &StencilResult::steps)
      .def_ro("change", &StencilResult::change)
      .def_ro("converged", &StencilResult::converged);
  module.def("heat", heat);
  module.def("quick_stencil", quick_stencil, "u"_a.none(), "out"_a.none(), "source"_a.none(), "options"_a,
             "run"_a);
  module.def("stencil_into", stencil_into, "u"_a, "out"_a, "source"_a.none(), "options"_a, "snapshot"_a,
             "run"_a);
  module.def("empty_grid_like", empty_grid_like);
  module.def("wait_for", [](nb::handle array) { wait_for(Borrowed(array)); });
}

}  // namespace indwell::python
