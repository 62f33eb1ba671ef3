#include "ir/fingerprint.h"

#include <bit>

namespace tilewright {
namespace {

class Hasher {
 public:
  void add_block(const Block& block) {
    for (const auto& argument : block.arguments) add_value(*argument);
    for (const auto& op : block.ops) {
      ++print.ops;
      mix(static_cast<uint64_t>(op->id) << 8 | static_cast<uint64_t>(op->opcode));
      for (const Value* operand : op->operands) mix(std::bit_cast<uintptr_t>(operand));
      for (const auto& result : op->results) add_value(*result);
      for (const auto& [name, value] : op->attributes) {
        add(name);
        std::visit([&](const auto& held) { add(held); }, value);
      }
      for (const auto& region : op->regions) add_block(*region);
    }
    mix(block.ops.size());
  }

  Fingerprint print;

 private:
  void mix(uint64_t bits) { print.hash = (std::rotl(print.hash, 23) ^ bits) * 0x9e3779b97f4a7c15; }
  void add(int64_t number) { mix(number); }
  void add(double number) { mix(std::bit_cast<uint64_t>(number)); }
  void add(const std::string& text) { mix(std::hash<std::string>{}(text)); }
  void add(const std::vector<int64_t>& numbers) {
    for (const int64_t number : numbers) mix(number);
  }
  void add_value(const Value& value) {
    mix(std::bit_cast<uintptr_t>(&value));
    add_type(value.type);
  }
  void add_type(const Type& type) {
    mix(static_cast<uint64_t>(type.kind) << 16 | static_cast<uint64_t>(type.scalar) << 8 |
        (type.pointer ? 1 : 0));
    add(type.shape);
    mix(type.inner_axis);
    for (const Type& member : type.members) add_type(member);
  }
};

}  // namespace

Fingerprint fingerprint_of(const Kernel& kernel) {
  Hasher hasher;
  hasher.add_block(*kernel.body);
  return hasher.print;
}

}  // namespace tilewright
