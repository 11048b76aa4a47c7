#pragma once

#include <stdexcept>

namespace indwell {

/// Every failure. The message is one sentence that names the cause and the remedy.
class Error : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

/// A bad argument, file or data value.
class InputError : public Error {
 public:
  using Error::Error;
};

/// The caller's `RunOptions::cancelled` asked the job to stop.
class Cancelled : public Error {
 public:
  Cancelled() : Error("interrupted") {}
};

}  // namespace indwell
