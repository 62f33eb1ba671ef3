// inline_ptx.cpp: runs the user's own PTX in the interpreter of src/ptx.

#include <chrono>

#include "ptx/interpreter.h"
#include "ptx/parse_inline.h"
#include "sim/machine.h"

namespace tilewright::sim {
namespace {

/// From the spelling of C++ back to the user's: `%1` is `$1`, and `%%tid` is `%tid`.
std::string as_written(std::string_view code) {
  std::string text;
  for (size_t at = 0; at < code.size(); ++at) {
    if (code.substr(at).starts_with("%%"))
      text += code[++at];
    else
      text += code[at] == '%' ? '$' : code[at];
  }
  return text;
}

}  // namespace

uint64_t Machine::special_register(ptx::Special special, int axis) const {
  const Thread& thread = *running_;
  switch (special) {
    case ptx::Special::Thread: return axis == 0 ? thread.index : 0;
    case ptx::Special::Threads: return axis == 0 ? job_.threads : 1;
    case ptx::Special::Block: return thread.block->id[axis];
    case ptx::Special::Blocks: return job_.grid[axis];
    case ptx::Special::Lane: return thread.lane();
    case ptx::Special::Warp: return thread.index / kLanes;
    case ptx::Special::Sm: return 0;
    case ptx::Special::Sms: return 1;
    case ptx::Special::Nanoseconds: break;
  }
  return std::chrono::nanoseconds(std::chrono::steady_clock::now().time_since_epoch()).count();
}

class Machine::PtxHost final : public ptx::Host {
 public:
  explicit PtxHost(Machine& machine) : machine_(machine) {}

  void* global(uint64_t address, int bytes, bool writes) override {
    machine_.global_.check(address, bytes, bytes, writes);
    // The thread may be spinning until another one writes here.
    machine_.yield();
    machine_.idle_polls_ = writes ? 0 : machine_.idle_polls_ + 1;
    return reinterpret_cast<void*>(address);
  }

  uint64_t special(ptx::Special special, int axis) override {
    return machine_.special_register(special, axis);
  }

  void loop() override { machine_.yield(); }

 private:
  Machine& machine_;
};

void Machine::run_asm(Site site, const char* code, tw::u64* registers, int count) {
  Thread& thread = enter(Primitive::InlinePtx, site);
  auto program = ptx_programs_.find(code);
  if (program == ptx_programs_.end())
    program =
        ptx_programs_.emplace(code, ptx::parse_inline(as_written(code), count, {site.file, site.line})).first;
  PtxHost host(*this);
  // The thread owns it, because a fault elsewhere abandons this stack.
  thread.interpreter = std::make_shared<ptx::Interpreter>(program->second, host);
  ptx::Interpreter* interpreter = thread.interpreter.get();
  for (int i = 0; i < count; ++i) interpreter->operand(i) = registers[i];
  interpreter->run();
  for (int i = 0; i < count; ++i) registers[i] = interpreter->operand(i);
}

}  // namespace tilewright::sim
