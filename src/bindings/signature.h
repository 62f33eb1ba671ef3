// signature.h: turns the Python arguments of a launch into a kernel's parameters.
#pragma once

#include "bindings/calls.h"

namespace tilewright::python {

/// Where a pointer parameter came from.
struct PointerSource {
  size_t parameter = 0;
  int position = 0;  ///< Among the user's arguments, with tuples flattened.
  nb::object object;
};

using Pointers = std::vector<PointerSource>;

/// For each argument, its address if the caller has just asked for that, else 0. It may be empty.
using Addresses = std::span<const uint64_t>;

class Signature {
 public:
  /// `types` holds Triton's name for each argument's type, or a tuple of such. Each "scratch" at its end is a
  /// null pointer that no argument stands for.
  explicit Signature(nb::handle types);

  size_t parameter_count() const { return parameter_count_; }

  /// Fills in the bits of each parameter, and gives the pointers among them.
  Pointers read(Objects objects, std::vector<Argument>& arguments, Addresses known = {}) const;

 private:
  enum class Kind : uint8_t {
    Constant,
    Pointer,
    Bool,
    Signed,
    Unsigned,
    F16,
    BF16,
    F32,
    F64,
    Descriptor,
    Tuple
  };
  struct Type {
    Kind kind = Kind::Constant;
    int size = 0;  ///< An integer's bits, or a descriptor's rank.
    std::vector<Type> members;
  };
  class Reader;

  Type parse(nb::handle type);

  size_t parameter_count_ = 0;
  std::vector<Type> types_;
};

/// Of a tensor, an integer or None.
uint64_t address_of(nb::handle object);

/// The allocation behind a tensor at `address`. It is empty for an object that does not say, or that names
/// one elsewhere, as a subclass that wraps another tensor may.
Storage storage_of(nb::handle object, uint64_t address);

/// The type of a tensor's device, such as "cuda". It is "cpu" for an object that does not say.
std::string device_type_of(nb::handle object);

}  // namespace tilewright::python
