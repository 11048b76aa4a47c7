#include "indwell/network.hpp"

#include <fmt/format.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include "bridge.hpp"

namespace indwell::python {
namespace {

using namespace nb::literals;
using HostMatrix = nb::ndarray<const float, nb::ndim<2>, nb::c_contig, nb::device::cpu>;

Network network_from_layers(const std::vector<HostMatrix>& weights,
                            const std::vector<InputVector<float>>& biases, Activation activation, Loss loss,
                            bool bias) {
  if (weights.empty() || weights.size() != biases.size()) {
    throw InputError("coefs_ and intercepts_ must each hold one array for every layer");
  }
  Network network{.architecture = {{static_cast<int>(weights[0].shape(0))}, activation, loss, bias},
                  .parameters = {}};
  std::vector<int>& widths = network.architecture.widths;
  for (std::size_t layer = 0; layer < weights.size(); ++layer) {
    const HostMatrix& matrix = weights[layer];
    if (std::cmp_not_equal(matrix.shape(0), widths.back()) || matrix.shape(1) != biases[layer].size()) {
      throw InputError(fmt::format("coefs_[{}] is {} x {}, but its inputs and intercepts need {} x {}", layer,
                                   matrix.shape(0), matrix.shape(1), widths.back(), biases[layer].size()));
    }
    widths.push_back(static_cast<int>(matrix.shape(1)));
  }
  network.parameters.reserve(network.architecture.offset(network.architecture.layers()));
  const auto append = [&](const auto& array) {
    network.parameters.insert(network.parameters.end(), array.data(), array.data() + array.size());
  };
  for (std::size_t layer = 0; layer < weights.size(); ++layer) {
    append(weights[layer]);
    append(biases[layer]);
  }
  return network;
}

nb::object copy_to_numpy(const float* values, std::initializer_list<std::size_t> shape) {
  return nb::ndarray<nb::numpy, const float>(values, shape).cast(nb::rv_policy::copy);
}

nb::tuple layers_of(const Network& network) {
  nb::list weights;
  nb::list biases;
  for (int layer = 0; layer < network.architecture.layers(); ++layer) {
    const std::size_t outputs = network.biases(layer).size();
    const auto matrix = network.weights(layer);
    weights.append(copy_to_numpy(matrix.data(), {matrix.size() / outputs, outputs}));
    biases.append(copy_to_numpy(network.biases(layer).data(), {outputs}));
  }
  return nb::make_tuple(weights, biases);
}

// Python keeps an optimizer's state as a plain dict, whose keys pickles depend on.
nb::dict state_to_dict(OptimizerState state) {
  nb::dict result;
  result["epochs"] = state.clock.epochs;
  result["steps"] = state.clock.steps;
  result["rows"] = state.clock.rows;
  result["momentum_product"] = state.clock.momentum_product;
  result["first_moment"] = move_to_numpy(std::move(state.first_moment));
  result["second_moment"] = move_to_numpy(std::move(state.second_moment));
  return result;
}

OptimizerState state_from_dict(const nb::dict& state) {
  if (state.empty()) return {};
  const auto count = [&](const char* key) { return nb::cast<std::int64_t>(state[key]); };
  const auto moment = [&](const char* key) {
    const auto array = nb::cast<InputVector<float>>(state[key]);
    return std::vector<float>(array.data(), array.data() + array.size());
  };
  return {{count("epochs"), count("steps"), count("rows"), nb::cast<double>(state["momentum_product"])},
          moment("first_moment"),
          moment("second_moment")};
}

/// A whole fit, or one more epoch if there is a `state` to go on from.
FitReport train(Network& network, const InputMatrix& features, const InputMatrix& targets,
                const std::optional<InputMatrix>& weights, const TrainingOptions& options,
                const std::optional<nb::dict>& state, const Run& run) {
  const Dataset data{view_of(features), view_of(targets), weights ? view_of(*weights) : MatrixView{}};
  if (!state) return run([&](const RunOptions& how) { return fit(network, data, options, how); });
  const OptimizerState start = state_from_dict(*state);
  return run([&](const RunOptions& how) { return partial_fit(network, start, data, options, how); });
}

template <auto Answer>
OutputMatrix answer(const Network& network, const InputMatrix& features, const Run& run) {
  const MatrixView view = view_of(features);
  return release(run([&](const RunOptions& how) {
    Matrix answers = Answer(network, view, how);
    wait_for(answers, how.stream);
    return answers;
  }));
}

void bind_choices(nb::module_& module) {
  nb::enum_<Activation>(module, "Activation")
      .value("identity", Activation::identity)
      .value("relu", Activation::relu)
      .value("tanh", Activation::tanh)
      .value("sigmoid", Activation::sigmoid)
      .value("gelu", Activation::gelu);
  nb::enum_<Loss>(module, "Loss")
      .value("squared_error", Loss::squared_error)
      .value("poisson", Loss::poisson)
      .value("binary_cross_entropy", Loss::binary_cross_entropy)
      .value("softmax_cross_entropy", Loss::softmax_cross_entropy);
  nb::enum_<Initializer>(module, "Initializer")
      .value("glorot", Initializer::glorot)
      .value("he", Initializer::he);
  nb::enum_<Optimizer>(module, "Optimizer")
      .value("sgd", Optimizer::sgd)
      .value("momentum", Optimizer::momentum)
      .value("nesterov", Optimizer::nesterov)
      .value("rmsprop", Optimizer::rmsprop)
      .value("adam", Optimizer::adam)
      .value("adamw", Optimizer::adamw)
      .value("nadam", Optimizer::nadam);
  nb::enum_<Schedule>(module, "Schedule")
      .value("constant", Schedule::constant)
      .value("cosine", Schedule::cosine)
      .value("warm_restarts", Schedule::warm_restarts)
      .value("inverse_scaling", Schedule::inverse_scaling)
      .value("adaptive", Schedule::adaptive);
}

void bind_options(nb::module_& module) {
  using Options = TrainingOptions;
  nb::class_<Options>(module, "TrainingOptions")
      .def(nb::init<>())
      .def_rw("epochs", &Options::epochs)
      .def_rw("batch_size", &Options::batch_size)
      .def_rw("shuffle", &Options::shuffle)
      .def_rw("seed", &Options::seed)
      .def_rw("optimizer", &Options::optimizer)
      .def_rw("learning_rate", &Options::learning_rate)
      .def_rw("momentum", &Options::momentum)
      .def_rw("rms_decay", &Options::rms_decay)
      .def_rw("beta1", &Options::beta1)
      .def_rw("beta2", &Options::beta2)
      .def_rw("epsilon", &Options::epsilon)
      .def_rw("l2", &Options::l2)
      .def_rw("weight_decay", &Options::weight_decay)
      .def_rw("schedule", &Options::schedule)
      .def_rw("min_learning_rate", &Options::min_learning_rate)
      .def_rw("restart_period", &Options::restart_period)
      .def_rw("restart_growth", &Options::restart_growth)
      .def_rw("decay_power", &Options::decay_power)
      .def_rw("tolerance", &Options::tolerance)
      .def_rw("patience", &Options::patience)
      .def_rw("validation_fraction", &Options::validation_fraction);
}

}  // namespace

void bind_network(nb::module_& module) {
  bind_choices(module);
  bind_options(module);
  nb::class_<FitReport>(module, "FitReport")
      .def_prop_ro("device", [](const FitReport& report) { return report.device.name(); })
      .def_ro("loss_curve", &FitReport::loss_curve)
      .def_ro("validation_scores", &FitReport::validation_scores)
      .def_ro("converged", &FitReport::converged)
      .def("take_state", [](FitReport& report) { return state_to_dict(std::move(report.optimizer)); });
  nb::class_<Network>(module, "Network")
      .def_static("random",
                  [](std::vector<int> widths, Activation activation, Loss loss, bool bias, std::uint64_t seed,
                     Initializer initializer) {
                    return Network::random({std::move(widths), activation, loss, bias}, seed, initializer);
                  })
      .def_static("from_layers", network_from_layers)
      .def_prop_ro("widths", [](const Network& network) { return network.architecture.widths; })
      .def("layers", layers_of)
      .def("train", train, "features"_a, "targets"_a, "weights"_a.none(), "options"_a, "state"_a.none(),
           "run"_a)
      .def("predict", answer<predict>)
      .def("classify", answer<classify>);
}

}  // namespace indwell::python
