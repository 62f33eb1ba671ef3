#include "sim/ptx_kernel.h"

#include <cstring>

namespace tilewright::sim {
namespace {

uint64_t value_of(const ptx::Symbol& symbol, const Job& job, const Block& block) {
  using enum ptx::Symbol::Kind;
  const int cluster = job.entry->cluster;
  switch (symbol.kind) {
    case SharedMemory: return block.shared->base();
    case Globals: return job.globals + symbol.offset;
    case Cluster: return block.id[0] / cluster;
    case Clusters: return job.grid[0] / cluster;
    case RankInCluster: return block.rank;
    default: return cluster;
  }
}

Step decode(const ptx::Instruction& instruction) {
  for (const auto decoder :
       {decode_memory, decode_synchronization, decode_matrices, decode_tensor_cores, decode_call}) {
    Name name(instruction.name);
    if (Step step = decoder(name); step && name.is_used_up()) return step;
  }
  return {};
}

}  // namespace

class PtxKernel::Host final : public ptx::Host {
 public:
  Host(const PtxKernel& kernel, Machine& machine, Thread& thread)
      : kernel_(kernel), machine_(machine), thread_(thread) {}

  void* global(uint64_t /*address*/, int /*bytes*/, bool /*writes*/) override {
    throw InternalError("an access of a whole kernel was left to the interpreter");
  }
  uint64_t special(ptx::Special special, int axis) override {
    return machine_.special_register(special, axis);
  }
  void loop() override { machine_.next_trip(); }
  void execute(size_t index) override {
    kernel_.steps_[index]({machine_, thread_, *thread_.interpreter, kernel_.code_.program.instructions[index],
                           kernel_.sites_[index]});
  }

 private:
  const PtxKernel& kernel_;
  Machine& machine_;
  Thread& thread_;
};

PtxKernel::PtxKernel(const std::string& text) : code_(ptx::parse_kernel(text, "<PTX>")) {
  for (const ptx::Variable& parameter : code_.parameters)
    parameter_bytes_.push_back(static_cast<int>(parameter.bytes));
  entry_ = {nullptr,
            static_cast<int>(parameter_bytes_.size()),
            parameter_bytes_.data(),
            code_.max_threads,
            code_.blocks_per_sm,
            code_.cluster};

  for (size_t i = 0; i < code_.program.instructions.size(); ++i) {
    const ptx::Instruction& instruction = code_.program.instructions[i];
    const Site site =
        sites_.emplace_back(Site{code_.files.at(code_.lines[i].file).c_str(), code_.lines[i].line});
    Step& step = steps_.emplace_back();
    if (instruction.mnemonic == ptx::Mnemonic::Machine && !(step = decode(instruction)))
      throw Unsupported({site.file, site.line},
                        cat("the simulator cannot run the PTX instruction '", instruction.name, "'"));
  }
}

void PtxKernel::run(Machine& machine, const Job& job, Thread& thread) const {
  Host host(*this, machine, thread);
  // The thread owns it, because a fault elsewhere abandons this stack.
  thread.interpreter = std::make_shared<ptx::Interpreter>(code_.program, host);
  ptx::Interpreter& interpreter = *thread.interpreter;
  for (const ptx::Symbol& symbol : code_.symbols)
    interpreter.operand(symbol.index) = value_of(symbol, job, *thread.block);
  for (size_t i = 0; i < code_.parameters.size(); ++i) {
    const auto [address, bytes] = code_.parameters[i];
    std::memcpy(interpreter.private_memory(address, bytes), job.arguments[i], bytes);
  }
  interpreter.run();
  thread.interpreter.reset();
}

}  // namespace tilewright::sim
