#include "bindings/signature.h"

#include <algorithm>
#include <bit>

#include "support/error.h"
#include "support/minifloat.h"

namespace tilewright::python {
namespace {

/// Python's conversions return -1 on failure, which is also a value.
template <class T>
T checked(T value) {
  if (value == static_cast<T>(-1) && PyErr_Occurred() != nullptr) throw nb::python_error();
  return value;
}

uint64_t unsigned_of(nb::handle object) { return checked(PyLong_AsUnsignedLongLongMask(object.ptr())); }

uint64_t sign_extend(uint64_t value, int bits) {
  return static_cast<uint64_t>(static_cast<int64_t>(value << (64 - bits)) >> (64 - bits));
}

uint64_t signed_of(nb::handle object, int bits) {
  const auto value = static_cast<uint64_t>(checked(PyLong_AsLongLong(object.ptr())));
  if (sign_extend(value, bits) != value)
    throw std::overflow_error(cat(static_cast<int64_t>(value), " does not fit an argument of type i", bits));
  return value;
}

/// What a method gives. Null if there is no object or no such method, or it fails.
nb::object answer_of(nb::handle object, PyObject* method) {
  if (!object) return {};
  PyObject* const answer = try_method(object, method);
  if (answer == nullptr) {
    if (PyErr_ExceptionMatches(PyExc_Exception) == 0) throw nb::python_error();
    PyErr_Clear();
  }
  return nb::steal(answer);
}

}  // namespace

uint64_t address_of(nb::handle object) {
  if (PyLong_Check(object.ptr())) return unsigned_of(object);
  if (object.is_none()) return 0;
  try {
    return unsigned_of(call_method(object, TW_NAME("data_ptr")));
  } catch (const nb::python_error& error) {
    if (!error.matches(PyExc_AttributeError)) throw;
    throw nb::type_error("Pointer argument must be either uint64 or have data_ptr method");
  }
}

class Signature::Reader {
 public:
  explicit Reader(std::vector<Argument>& arguments) : arguments_(arguments) {}

  void read_all(const std::vector<Type>& types, Objects objects, Addresses known = {}) {
    if (objects.size() != types.size())
      throw nb::type_error(
          cat("the kernel takes ", types.size(), " arguments, but got ", objects.size()).c_str());
    for (size_t i = 0; i < types.size(); ++i) read(types[i], objects[i], i < known.size() ? known[i] : 0);
  }

  Pointers pointers;

 private:
  void add(uint64_t bits) { arguments_.push_back({bits, {}}); }

  void add_pointer(nb::handle object, uint64_t address = 0) {
    pointers.push_back({arguments_.size(), position_, nb::borrow(object)});
    add(address != 0 ? address : address_of(object));
  }

  void add_descriptor(nb::handle descriptor, int rank) {
    if (nb::getattr(descriptor, TW_NAME("round_f32_to_tf32"), Py_False).is(Py_True))
      throw Unsupported("a tensor descriptor with round_f32_to_tf32=True is not supported");
    add_pointer(attribute(descriptor, TW_NAME("base")));
    add(attribute(descriptor, TW_NAME("padding")).equal(nb::handle(TW_NAME("nan"))) ? 1 : 0);
    for (const auto& [field, bits] : {std::pair{TW_NAME("shape"), 32}, std::pair{TW_NAME("strides"), 64}}) {
      const nb::tuple numbers(attribute(descriptor, field));
      if (numbers.size() != static_cast<size_t>(rank))
        throw nb::type_error(cat("the kernel takes a tensor descriptor of rank ", rank).c_str());
      for (nb::handle number : numbers) add(signed_of(number, bits));
    }
  }

  void read(const Type& type, nb::handle object, uint64_t address) {
    const auto real = [&] { return checked(PyFloat_AsDouble(object.ptr())); };
    const auto f32_bits = [&] { return std::bit_cast<uint32_t>(static_cast<float>(real())); };
    switch (type.kind) {
      case Kind::Constant: break;
      case Kind::Pointer: add_pointer(object, address); break;
      case Kind::Bool: add(checked(PyObject_IsTrue(object.ptr()))); break;
      case Kind::Signed: add(signed_of(object, type.size)); break;
      case Kind::Unsigned: add(sign_extend(unsigned_of(object), type.size)); break;
      case Kind::F16: add(kF16.encode(real())); break;
      case Kind::BF16: add(f32_bits() >> 16); break;  // Stock Triton truncates too.
      case Kind::F32: add(f32_bits()); break;
      case Kind::F64: add(std::bit_cast<uint64_t>(real())); break;
      case Kind::Descriptor: add_descriptor(object, type.size); break;
      case Kind::Tuple: {
        const nb::tuple members(object);
        read_all(type.members, items_of(members));
        return;
      }
    }
    ++position_;
  }

  std::vector<Argument>& arguments_;
  int position_ = 0;
};

Signature::Signature(nb::handle types) {
  const nb::str scratch("scratch");
  for (nb::handle type : types) {
    if (type.equal(scratch))
      ++parameter_count_;
    else
      types_.push_back(parse(type));
  }
}

Signature::Type Signature::parse(nb::handle type) {
  if (nb::isinstance<nb::tuple>(type)) {
    Type tuple{Kind::Tuple};
    for (nb::handle member : type) tuple.members.push_back(parse(member));
    return tuple;
  }
  const std::string name = nb::str(type).c_str();
  if (name == "constexpr") return {Kind::Constant};
  if (name.starts_with("tensordesc")) {
    const int rank = static_cast<int>(std::ranges::count(name, ',')) + 1;
    parameter_count_ += 2 + 2 * rank;
    return {Kind::Descriptor, rank};
  }
  ++parameter_count_;
  if (name.starts_with('*')) return {Kind::Pointer};
  if (name == "i1" || name == "u1") return {Kind::Bool};
  if (name == "fp16" || name == "f16") return {Kind::F16};
  if (name == "bf16") return {Kind::BF16};
  if (name == "fp32" || name == "f32") return {Kind::F32};
  if (name == "fp64" || name == "f64") return {Kind::F64};
  for (const int bits : {8, 16, 32, 64}) {
    if (name == cat('i', bits)) return {Kind::Signed, bits};
    if (name == cat('u', bits)) return {Kind::Unsigned, bits};
  }
  throw Unsupported(cat("a kernel argument of type ", name, " is not supported"));
}

Pointers Signature::read(Objects objects, std::vector<Argument>& arguments, Addresses known) const {
  arguments.reserve(parameter_count_);
  Reader reader(arguments);
  reader.pointers.reserve(parameter_count_);
  reader.read_all(types_, objects, known);
  arguments.resize(parameter_count_);
  return std::move(reader.pointers);
}

Storage storage_of(nb::handle object, uint64_t address) {
  nb::object storage = answer_of(object, TW_NAME("untyped_storage"));
  // triton.reinterpret wraps the tensor, and so does the Tensor of triton_kernels.
  for (const char* wrapped : {"base", "data"})
    if (!storage) storage = answer_of(nb::getattr(object, wrapped, nb::none()), TW_NAME("untyped_storage"));
  const nb::object first = answer_of(storage, TW_NAME("data_ptr")),
                   bytes = answer_of(storage, TW_NAME("nbytes"));
  if (!first || !bytes) return {};
  const uint64_t begin = unsigned_of(first), size = unsigned_of(bytes);
  // torch gives an empty view the address 0.
  return address == 0 || address - begin <= size ? Storage{begin, begin + size} : Storage{};
}

std::string device_type_of(nb::handle object) {
  const nb::object type = nb::getattr(nb::getattr(object, "device", nb::none()), "type", nb::none());
  return type.is_none() ? "cpu" : nb::str(type).c_str();
}

}  // namespace tilewright::python
