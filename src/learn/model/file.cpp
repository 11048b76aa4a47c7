// The model file, as docs/model-file.md describes it. Every later version must read what this one writes.
#include <fmt/format.h>

#include <cstring>

#include "indwell/error.hpp"
#include "io/json.hpp"
#include "io/safetensors.hpp"
#include "io/table/text.hpp"
#include "learn/model/model.hpp"
#include "learn/model/names.hpp"
#include "learn/network/checks.hpp"

namespace indwell {
namespace {

using nlohmann::json;

template <class Enum>
Enum read_name(const json& name) {
  if (const auto value = from_name<Enum>(name.get<std::string>())) return *value;
  throw InputError(fmt::format("this version does not know {}", io::shown(name.get<std::string>())));
}

json write_scaling(Scaling scaling) { return {{"center", scaling.center}, {"scale", scaling.scale}}; }
Scaling read_scaling(const json& entry) { return {entry.at("center"), entry.at("scale")}; }

json write_preparation(const Preparation& preparation) {
  json features = json::array();
  for (const Feature& feature : preparation.features) {
    features.push_back({{"name", feature.name},
                        {"kind", name_of(feature.kind)},
                        {"position", feature.position},
                        {"scaling", write_scaling(feature.scaling)},
                        {"fill", feature.fill ? json(*feature.fill) : json()},
                        {"categories", feature.categories},
                        {"marks_missing", feature.marks_missing}});
    if (!feature.effects.empty()) features.back()["effects"] = feature.effects;
    if (feature.bounds) features.back()["bounds"] = {feature.bounds->lowest, feature.bounds->highest};
  }
  json entry = {{"features", features},
                {"named", preparation.named},
                {"table_width", preparation.table_width},
                {"answer_positions", preparation.answer_positions}};
  if (!preparation.missing.empty()) entry["missing"] = preparation.missing;
  return entry;
}

Preparation read_preparation(const json& entry) {
  Preparation preparation;
  for (const json& item : entry.at("features")) {
    Feature& feature = preparation.features.emplace_back();
    item.at("name").get_to(feature.name);
    feature.kind = read_name<ColumnKind>(item.at("kind"));
    item.at("position").get_to(feature.position);
    feature.scaling = read_scaling(item.at("scaling"));
    if (!item.at("fill").is_null()) feature.fill = item.at("fill").get<double>();
    item.at("categories").get_to(feature.categories);
    item.at("marks_missing").get_to(feature.marks_missing);
    if (item.contains("effects")) item.at("effects").get_to(feature.effects);
    if (item.contains("bounds")) feature.bounds = {item.at("bounds").at(0), item.at("bounds").at(1)};
  }
  entry.at("named").get_to(preparation.named);
  entry.at("table_width").get_to(preparation.table_width);
  entry.at("answer_positions").get_to(preparation.answer_positions);
  if (entry.contains("missing")) entry.at("missing").get_to(preparation.missing);
  return preparation;
}

json write_target(const Target& target) {
  json scalings = json::array();
  for (const Scaling scaling : target.scalings) scalings.push_back(write_scaling(scaling));
  return {{"task", name_of(target.task)},
          {"names", target.names},
          {"labels", target.labels},
          {"label_type", name_of(target.label_type)},
          {"scalings", scalings}};
}

Target read_target(const json& entry) {
  Target target;
  target.task = read_name<Task>(entry.at("task"));
  entry.at("names").get_to(target.names);
  entry.at("labels").get_to(target.labels);
  target.label_type = read_name<LabelType>(entry.at("label_type"));
  for (const json& scaling : entry.at("scalings")) target.scalings.push_back(read_scaling(scaling));
  return target;
}

/// Calls `visit(name, shape)` for a network's tensors, in the order of its parameters.
template <class Visit>
void for_tensors(const Architecture& architecture, Visit visit) {
  const std::vector<int>& widths = architecture.widths;
  for (std::size_t layer = 0; layer + 1 < widths.size(); ++layer) {
    visit(fmt::format("layers.{}.weight", layer),
          std::vector<std::int64_t>{widths[layer], widths[layer + 1]});
    visit(fmt::format("layers.{}.bias", layer), std::vector<std::int64_t>{widths[layer + 1]});
  }
}

json write_estimator(const Network& network, io::Safetensors& file) {
  const Architecture& architecture = network.architecture;
  std::span<const float> rest = network.parameters;
  for_tensors(architecture, [&](const std::string& name, const std::vector<std::int64_t>& shape) {
    const auto size = static_cast<std::size_t>(shape[0] * (shape.size() > 1 ? shape[1] : 1));
    file.tensors[name] = io::Tensor::of_floats(rest.first(size), shape);
    rest = rest.subspan(size);
  });
  return {{"kind", "mlp"},
          {"widths", architecture.widths},
          {"activation", name_of(architecture.activation)},
          {"loss", name_of(architecture.loss)},
          {"bias", architecture.bias}};
}

Network read_network(const json& entry, const io::Safetensors& file) {
  Network network;
  entry.at("widths").get_to(network.architecture.widths);
  network.architecture.activation = read_name<Activation>(entry.at("activation"));
  network.architecture.loss = read_name<Loss>(entry.at("loss"));
  entry.at("bias").get_to(network.architecture.bias);
  network::check(network.architecture);
  for_tensors(network.architecture, [&](const std::string& name, const std::vector<std::int64_t>& shape) {
    const auto found = file.tensors.find(name);
    if (found == file.tensors.end() || found->second.dtype != "F32" || found->second.shape != shape) {
      throw InputError(fmt::format("{} is absent, or has the wrong shape or type", name));
    }
    const std::string_view bytes = found->second.bytes;
    const std::size_t start = network.parameters.size();
    network.parameters.resize(start + bytes.size() / sizeof(float));
    std::memcpy(&network.parameters[start], bytes.data(), bytes.size());
  });
  return network;
}

Model parse_model(std::string_view bytes, std::string_view name) {
  io::Safetensors file = io::Safetensors::parse(bytes, name);
  if (file.metadata["format"] != "indwell") {
    throw InputError(
        fmt::format("{} holds tensors, but is not an indwell model; give a file that indwell saved", name));
  }
  if (const std::string& version = file.metadata["format_version"];
      version != std::to_string(Model::format_version)) {
    throw InputError(
        fmt::format("{} has format version {}, which is newer than the version {} that this indwell reads; "
                    "upgrade indwell",
                    name, io::shown(version), Model::format_version));
  }
  std::string problem;
  try {
    Model model;
    const json estimator = io::parse_json(file.metadata["estimator"]);
    if (const std::string kind = estimator.at("kind"); kind != "mlp") {
      throw InputError(fmt::format("this version has no estimator {}", io::shown(kind)));
    }
    model.estimator = read_network(estimator, file);
    model.preparation = read_preparation(io::parse_json(file.metadata["preparation"]));
    if (file.metadata.contains("target")) model.target = read_target(io::parse_json(file.metadata["target"]));
    model.parameters = file.metadata["parameters"];
    model::check(model);
    return model;
  } catch (const InputError& error) {
    problem = error.what();
  } catch (const std::exception&) {
    problem = "its description cannot be read";
  }
  throw InputError(fmt::format("{} is damaged, or from a newer indwell ({}); copy it again, or upgrade", name,
                               problem.substr(0, problem.find(';'))));
}

}  // namespace

Model Model::from_bytes(std::string_view bytes) { return parse_model(bytes, "the saved model"); }

Model Model::load(const std::filesystem::path& path) {
  io::InputFile file(path);
  return parse_model(io::read_safetensors_bytes(file), file.name());
}

std::string Model::to_bytes() const try {
  model::check(*this);
  io::Safetensors file;
  file.metadata["format"] = "indwell";
  file.metadata["format_version"] = std::to_string(format_version);
  file.metadata["preparation"] = write_preparation(preparation).dump();
  file.metadata["estimator"] =
      std::visit([&](const auto& held) { return write_estimator(held, file); }, estimator).dump();
  if (target) file.metadata["target"] = write_target(*target).dump();
  if (!parameters.empty()) file.metadata["parameters"] = parameters;
  return file.serialize();
} catch (const json::type_error&) {
  throw InputError("a name or label in the model is not UTF-8 text; convert it before saving");
}

void Model::save(const std::filesystem::path& path) const {
  io::OutputFile file(path);
  file.write(to_bytes());
  file.commit();
}

}  // namespace indwell
