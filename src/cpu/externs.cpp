// externs.cpp: calls the functions of support/libdevice.h by name.
#include <utility>

#include "cpu/foreign.h"
#include "support/libdevice.h"

namespace tilewright::cpu {
namespace {

using AnyFunction = void (*)();

/// There is one of these for each signature, so that a function adds only a row to the table.
struct Signature {
  std::vector<Scalar> scalars;  ///< The parameters, then the result.
  void (*map)(AnyFunction function, const Worker& worker, const Buffers& buffers, int64_t count);
};

template <class T>
constexpr Scalar scalar_of() {
  if (std::is_floating_point_v<T>) return sizeof(T) == 4 ? Scalar::F32 : Scalar::F64;
  return sizeof(T) == 4 ? Scalar::I32 : Scalar::I64;
}

template <class Result, class... Parameters>
void map(AnyFunction function, const Worker& worker, const Buffers& buffers, int64_t count) {
  [&]<size_t... kIndices>(std::index_sequence<kIndices...>) {
    const auto typed = reinterpret_cast<Result (*)(Parameters...)>(function);
    for (int64_t i = 0; i < count; ++i)
      worker.at<Result>(buffers.out[0])[i] = typed(worker.at<Parameters>(buffers.in[kIndices])[i]...);
  }
  (std::index_sequence_for<Parameters...>{});
}

template <class Function>
struct SignatureOf;

template <class Result, class... Parameters>
struct SignatureOf<Result(Parameters...)> {
  static Signature get() {
    return {{scalar_of<Parameters>()..., scalar_of<Result>()}, map<Result, Parameters...>};
  }
};

struct Entry {
  std::string_view symbol;
  AnyFunction function;
  Signature (*signature)();
};

const Entry* entry_named(std::string_view symbol) {
#define TW_ENTRY(Result, name, parameters, value)                        \
  {"__nv_" #name, reinterpret_cast<AnyFunction>(libdevice::__nv_##name), \
   SignatureOf<decltype(libdevice::__nv_##name)>::get},
  static const Entry kEntries[] = {TW_LIBDEVICE(TW_ENTRY)};
#undef TW_ENTRY
  for (const Entry& entry : kEntries)
    if (entry.symbol == symbol) return &entry;
  return nullptr;
}

}  // namespace

Step extern_step(const Op& op, const Buffers& buffers) {
  const Entry* entry = entry_named(op.text("symbol"));
  if (entry == nullptr)
    throw Unsupported(op.location, cat("the CPU has no version of '", op.text("symbol"), "'"));
  const Signature signature = entry->signature();
  std::vector<Scalar> scalars;
  for (const Value* operand : op.operands) scalars.push_back(operand->type.scalar);
  scalars.push_back(op.result()->type.scalar);
  if (scalars != signature.scalars)
    throw UserError(op.location, cat("'", entry->symbol, "' is called with the wrong types"));
  return [map = signature.map, function = entry->function, buffers,
          count = op.result()->type.elements()](Worker& worker) { map(function, worker, buffers, count); };
}

}  // namespace tilewright::cpu
