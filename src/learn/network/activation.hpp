#pragma once

#include "core/portable.hpp"
#include "indwell/network.hpp"

namespace indwell::network {

template <class V>
struct Activated {
  V value, slope;
};

template <class V>
INDWELL_PORTABLE V sigmoid(V z) {
  const V tail = exp(-abs(z));
  return select(z < V(0), tail, V(1)) / (V(1) + tail);
}

template <Activation Kind, class V>
INDWELL_PORTABLE Activated<V> activate(V z) {
  if constexpr (Kind == Activation::relu) {
    // Written so that a NaN passes through and shows in the loss.
    return {select(z < V(0), V(0), z), select(V(0) < z, V(1), V(0))};
  } else if constexpr (Kind == Activation::tanh) {
    const V value = tanh(z);
    return {value, V(1) - value * value};
  } else if constexpr (Kind == Activation::sigmoid) {
    const V value = sigmoid(z);
    return {value, value * (V(1) - value)};
  } else if constexpr (Kind == Activation::gelu) {
    const V below = V(0.5F) + V(0.5F) * erf(z * V(0.70710678F));
    return {z * below, below + z * V(0.39894228F) * exp(V(-0.5F) * z * z)};
  } else {
    return {z, V(1)};
  }
}

/// Calls `body(Constant<kind>{})`, which keeps the choice out of the body's loops.
template <class Body>
INDWELL_PORTABLE void with_activation(Activation kind, Body body) {
  if (kind == Activation::relu) return body(Constant<Activation::relu>{});
  if (kind == Activation::tanh) return body(Constant<Activation::tanh>{});
  if (kind == Activation::sigmoid) return body(Constant<Activation::sigmoid>{});
  if (kind == Activation::gelu) return body(Constant<Activation::gelu>{});
  body(Constant<Activation::identity>{});
}

}  // namespace indwell::network
