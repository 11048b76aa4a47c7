#include "indwell/model.hpp"

#include <nanobind/stl/filesystem.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include "bridge.hpp"
#include "learn/features/matching.hpp"

namespace indwell::python {
namespace {

using Path = std::filesystem::path;
using Texts = std::vector<std::string>;
using Released = nb::call_guard<GilReleased>;

void bind_table(nb::module_& module) {
  nb::class_<Table>(module, "Table")
      .def(nb::init<>())
      .def("add_numbers",
           [](Table& table, std::string name, const InputVector<double>& cells) {
             table.add_numbers(std::move(name), {cells.data(), cells.size()});
           })
      .def("add_text", [](Table& table, std::string name, const Texts& cells) {
        table.add_text(std::move(name), cells);
      });
}

void bind_target(nb::module_& module) {
  nb::enum_<Task>(module, "Task")
      .value("regress", Task::regress)
      .value("classify", Task::classify)
      .value("multilabel", Task::multilabel);
  nb::enum_<LabelType>(module, "LabelType")
      .value("text", LabelType::text)
      .value("integer", LabelType::integer)
      .value("real", LabelType::real)
      .value("boolean", LabelType::boolean);
  nb::class_<Target>(module, "Target")
      .def("__init__",
           [](Target* self, Task task, Texts labels, LabelType label_type) {
             new (self) Target{.task = task, .labels = std::move(labels), .label_type = label_type};
           })
      .def_ro("task", &Target::task)
      .def_ro("labels", &Target::labels)
      .def_ro("label_type", &Target::label_type);
}

void bind_prediction(nb::module_& module) {
  nb::class_<Prediction>(module, "Prediction")
      .def_ro("notes", &Prediction::notes)
      .def_ro("columns", &Prediction::cols)
      .def("take_values", [](Prediction& result) { return move_to_numpy(std::move(result.values)); })
      .def("take_probabilities", [](Prediction& result) { return release(std::move(result.probabilities)); });
}

const Target& target_of(const Model& model) {
  if (!model.target) throw InputError("the model has no target, so it predicts nothing");
  return *model.target;
}

}  // namespace

void bind_model(nb::module_& module) {
  bind_table(module);
  bind_target(module);
  bind_prediction(module);
  nb::class_<Model>(module, "Model")
      .def(
          "__init__",
          [](Model* self, const Network& network, const Texts& names, Target target, std::string parameters) {
            new (self) Model{Preparation::identity(network.architecture.inputs(), names), std::move(target),
                             network, std::move(parameters)};
          })
      .def_static("load", Model::load, Released())
      .def("save", &Model::save, Released())
      .def_static("from_bytes",
                  [](const nb::bytes& bytes) { return Model::from_bytes({bytes.c_str(), bytes.size()}); })
      .def("to_bytes",
           [](const Model& model) {
             const std::string bytes = model.to_bytes();
             return nb::bytes(bytes.data(), bytes.size());
           })
      .def_prop_ro("target", target_of)
      .def_ro("parameters", &Model::parameters)
      .def_prop_ro("named", [](const Model& model) { return model.preparation.named; })
      .def_prop_ro("is_identity", [](const Model& model) { return model.preparation.is_identity(); })
      .def_prop_ro("feature_names", [](const Model& model) { return model.preparation.feature_names(); })
      .def("match_features",
           [](const Model& model, Texts names, bool named) {
             return features::match_features(model.preparation, {std::move(names), named, Table().source});
           })
      .def_prop_ro("takes_numbers",
                   [](const Model& model) {
                     std::vector<bool> numeric;
                     numeric.reserve(model.preparation.features.size());
                     for (const Feature& feature : model.preparation.features)
                       numeric.push_back(feature.kind == ColumnKind::number);
                     return numeric;
                   })
      .def("predict_table",
           [](const Model& model, const Table& table, bool probabilities, const Run& run) {
             return run([&](const RunOptions& how) { return model.predict(table, {probabilities}, how); });
           })
      .def("predict_matrix",
           [](const Model& model, const InputMatrix& numbers, bool probabilities, const Run& run) {
             const MatrixView view = view_of(numbers);
             return run([&](const RunOptions& how) { return model.predict(view, {probabilities}, how); });
           })
      .def("predict_file", [](const Model& model, const Path& path, bool probabilities, const Run& run) {
        return run([&](const RunOptions& how) { return model.predict_file(path, {probabilities}, how); });
      });
}

}  // namespace indwell::python
