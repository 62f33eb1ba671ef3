// inline_asm.cpp: moves a tile's elements in and out of the registers of inline PTX.
#include <cctype>
#include <charconv>
#include <chrono>
#include <span>

#include "cpu/foreign.h"
#include "ptx/interpreter.h"
#include "ptx/parse_inline.h"

namespace tilewright::cpu {
namespace {

/// A program has no threads here. Code that asks is told that the packs are dealt out to this many.
constexpr int kThreads = 128;

/// One of the code's operands, and the elements of a pack that it holds.
struct Register {
  Offset buffer;
  int element_bytes;
  int64_t first;
  int64_t count;
  size_t index;  ///< It is `$index`. An input may be tied to an output.
};

void add_registers(std::vector<Register>& registers, const Type& type, Offset buffer, int64_t pack) {
  const int bytes = type.element_bytes();
  const int64_t count = std::clamp<int64_t>(4 / bytes, 1, pack);
  for (int64_t first = 0; first < pack; first += count)
    registers.push_back({buffer, bytes, first, count, registers.size()});
}

void apply_constraints(const Op& op, std::vector<Register>& registers) {
  std::vector<std::string> constraints;
  std::istringstream list(op.text("constraints"));
  for (std::string constraint; std::getline(list >> std::ws, constraint, ',');)
    if (!constraint.starts_with('~')) constraints.push_back(constraint);
  if (constraints.size() != registers.size())
    throw UserError(op.location, cat("the inline PTX has ", constraints.size(),
                                     " constraints, but its values fill ", registers.size(), " registers"));
  for (size_t i = 0; i < registers.size(); ++i) {
    size_t tied = i;
    std::from_chars(constraints[i].data(), constraints[i].data() + constraints[i].size(), tied);
    if (tied > i) throw UserError(op.location, cat("the constraint '", constraints[i], "' names no output"));
    registers[i].index = tied;
  }
}

/// An input that is tied to an output is that output's register, under either name.
std::string with_ties_renamed(std::string code, const std::vector<Register>& registers) {
  for (size_t i = 0; i < registers.size(); ++i) {
    const std::string name = cat('$', i);
    for (size_t at = code.find(name); at != std::string::npos; at = code.find(name, at + 1))
      if (std::isdigit(static_cast<unsigned char>(code[at + name.size()])) == 0)
        code.replace(at, name.size(), cat('$', registers[i].index));
  }
  return code;
}

class Thread final : public ptx::Host {
 public:
  Thread(Worker& worker, const Op& op) : worker_(worker), op_(op) {}

  void* global(uint64_t address, int bytes, bool /*writes*/) override {
    if (address % bytes != 0) worker_.fault(op_, cat("misaligned access at address 0x", std::hex, address));
    return Bounds(worker_, op_, anywhere_, bytes).check(address);
  }

  uint64_t special(ptx::Special special, int axis) override {
    switch (special) {
      case ptx::Special::Thread: return axis == 0 ? id : 0;
      case ptx::Special::Threads: return axis == 0 ? kThreads : 1;
      case ptx::Special::Block: return worker_.id[axis];
      case ptx::Special::Blocks: return worker_.launch.grid[axis];
      case ptx::Special::Lane: return id % 32;
      case ptx::Special::Warp: return id / 32;
      case ptx::Special::Sm: return 0;
      case ptx::Special::Sms: return 1;
      case ptx::Special::Nanoseconds: break;
    }
    return std::chrono::nanoseconds(std::chrono::steady_clock::now().time_since_epoch()).count();
  }

  void loop() override {
    // Pure code cannot be waiting for another program.
    op_.opcode == Opcode::VolatileAsm ? worker_.wait() : worker_.tick();
    looped = true;
  }

  int64_t id = 0;
  bool looped = false;

 private:
  Worker& worker_;
  const Op& op_;
  Provenance anywhere_{{}, true};
};

}  // namespace

Step asm_step(const Op& op, const Buffers& buffers) {
  const int64_t pack = op.integer("pack");
  std::vector<Register> registers;
  for (size_t i = 0; i < op.results.size(); ++i)
    add_registers(registers, op.result(i)->type, buffers.out[i], pack);
  const size_t outputs = registers.size();
  for (size_t i = 0; i < op.operands.size(); ++i)
    add_registers(registers, op.operands[i]->type, buffers.in[i], pack);
  apply_constraints(op, registers);
  const ptx::Program program = ptx::parse_inline(with_ties_renamed(op.text("code"), registers),
                                                 static_cast<int>(registers.size()), op.location);

  return [=, &op, elements = op.result()->type.elements()](Worker& worker) {
    Thread thread(worker, op);
    ptx::Interpreter interpreter(program, thread);
    for (int64_t start = 0; start < elements; start += pack) {
      const auto place = [&](const Register& r) {
        return worker.at(r.buffer + (start + r.first) * r.element_bytes);
      };
      // A tile may be smaller than a pack.
      const auto bytes = [&](const Register& r) {
        return std::clamp<int64_t>(elements - start - r.first, 0, r.count) * r.element_bytes;
      };
      for (const Register& input : std::span(registers).subspan(outputs))
        interpreter.operand(input.index) = read_bits(place(input), static_cast<int>(bytes(input)));
      thread.id = start / pack % kThreads;
      interpreter.run();
      for (const Register& output : std::span(registers).first(outputs))
        std::memcpy(place(output), &interpreter.operand(output.index), bytes(output));
    }
    if (thread.looped) worker.stop_waiting();
    for (size_t i = 0; i < op.results.size(); ++i)
      if (op.result(i)->type.element() == Type::of(Scalar::I1))
        for (uint8_t& flag : std::span(worker.at<uint8_t>(buffers.out[i]), elements)) flag &= 1;
  };
}

}  // namespace tilewright::cpu
