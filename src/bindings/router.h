// router.h: sends each launch to the kernel that was chosen for its shape class.
//
// A shape class has a byte for each size of the grid, and for each integer among the arguments: how many bits
// it takes. A Python subclass chooses, in `launch_slowly`, and keeps what it chose in `routes`.
#pragma once

#include "bindings/calls.h"

namespace tilewright::python {

class Router {
 public:
  /// `sizes` are the positions of the arguments that hold integers.
  explicit Router(std::vector<size_t> sizes) : sizes_(std::move(sizes)) {}

  /// As Launcher::launch. `function` is that of the kernel whose launcher this is.
  void launch(nb::handle self, const Grid& grid, nb::handle stream, nb::handle function, Objects arguments);

  /// The kernel that the latest launch ran, once. It is `own` unless another was chosen.
  nb::object take_latest(const nb::object& own);

  /// By class: the kernel or None for our own, its launcher, its function and its packed metadata.
  nb::dict routes;

 private:
  nb::object class_of(const Grid& grid, Objects arguments) const;

  std::vector<size_t> sizes_;
  nb::object latest_;
};

}  // namespace tilewright::python
