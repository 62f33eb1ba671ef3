// branches.cpp: turns a region of several blocks into nested `if`s, translating each block once.
//
// An early `return` makes such a region, and it has no cycles. A jump is not followed at once. It becomes
// a pending exit, which the `if`s around it yield outward together with a number that says which exit was
// taken. As soon as all the jumps to a block have come together, that block is placed:
//
//   if a: (if b: return); x = 1           %to, %x = if %a { %to = if %b { yield OUT } else { yield REST }
//   else: x = 2                  ==>                        yield %to, 1 } else { yield REST, 2 }
//   rest(x)                               if %to == REST { rest(%x) }
//
// The jumps meet at the block's immediate dominator, so every value that the block may use is in scope there.
#include <algorithm>

#include "triton/reader.h"

namespace tilewright::ttir {
namespace {

/// The target of the terminators that leave the region.
constexpr int kOut = -1;

struct Exit {
  int jumps = 0;  ///< How many of the target's incoming jumps it stands for.
  Values arguments;
};

/// Where control goes after some code.
struct Exits {
  std::map<int, Exit> to;  ///< By the index of the target block.
  Value* taken = nullptr;  ///< That index, at run time. Null if there is only one exit.
};

class Structurizer {
 public:
  Structurizer(const Source& owner, const generic::Region& region, std::string_view exit)
      : owner_(owner), region_(region), exit_(exit), incoming_(region.size()) {
    owner.require(!region.empty(), "has an empty region");
    for (size_t i = 0; i < region.size(); ++i) {
      owner.require(!region[i].ops.empty(), "has an empty block");
      owner.require(indices_.emplace(region[i].label, i).second, "has two blocks of one name");
    }
    count_jumps();
  }

  Values read(const Values& arguments, Block& block) {
    const Exits exits = settle({{{0, {1, arguments}}}}, block);
    if (exits.to.size() != 1 || !exits.to.contains(kOut)) owner_.unsupported("a loop made of branches");
    forget_names();
    return exits.to.at(kOut).arguments;
  }

 private:
  /// A region's values are not visible after it, and may not even outlive it.
  void forget_names() const {
    for (const generic::Block& block : region_) {
      for (const generic::Argument& argument : block.arguments)
        owner_.scope.erase(std::string(argument.name));
      for (const generic::Op& op : block.ops)
        for (const std::string& name : op.results) owner_.scope.erase(name);
    }
  }

  int index_of(std::string_view label, const generic::Op& jump) const {
    const auto found = indices_.find(label);
    if (found == indices_.end())
      throw UserError({owner_.reader.file, jump.line}, cat("^", label, " is not defined"));
    return found->second;
  }

  /// Jumps from blocks that are never reached do not count.
  void count_jumps() {
    incoming_[0] = 1;
    for (std::vector<int> waiting = {0}; !waiting.empty();) {
      const generic::Op& terminator = region_[waiting.back()].ops.back();
      waiting.pop_back();
      for (const std::string_view label : terminator.successors) {
        const int target = index_of(label, terminator);
        if (incoming_[target]++ == 0) waiting.push_back(target);
      }
    }
  }

  /// Places every block whose jumps have all arrived, and gives the exits that remain.
  Exits settle(Exits exits, Block& block) {
    owner_.check(kNestingLimit, owner_.reader.depth++);
    for (;;) {
      const auto ready = std::find_if(exits.to.begin(), exits.to.end(), [&](const auto& entry) {
        return entry.first != kOut && entry.second.jumps == incoming_[entry.first];
      });
      if (ready == exits.to.end()) break;
      const int target = ready->first;
      const Exit exit = std::move(ready->second);
      exits.to.erase(ready);
      if (exits.to.empty()) {
        exits = place(region_[target], exit.arguments, block);
      } else {
        Builder builder(block, owner_.builder.location);
        Value* condition = builder.compare("eq", exits.taken, builder.i32(target));
        Op& op = create_if(builder, condition);
        exits = merge(op, settle({{{target, exit}}}, op.region(0)), exits);
      }
    }
    --owner_.reader.depth;
    return exits;
  }

  Exits place(const generic::Block& from, const Values& arguments, Block& block) {
    owner_.bind_arguments(from, arguments);
    for (size_t i = 0; i + 1 < from.ops.size(); ++i) {
      Source source(owner_.reader, owner_.scope, from.ops[i], block);
      read_op(source);
    }

    Source last(owner_.reader, owner_.scope, from.ops.back(), block);
    last.check(kOpLimit, ++owner_.reader.ops_read);
    const auto jump = [&](size_t successor, Values values) {
      return Exits{{{index_of(last.op.successors[successor], last.op), {1, std::move(values)}}}};
    };
    const size_t successors = last.op.successors.size();
    if (last.op.name == exit_ && successors == 0) return {{{kOut, {1, last.operands()}}}};
    if (last.op.name == "cf.br" && successors == 1) return jump(0, last.operands());
    if (last.op.name != "cf.cond_br" || successors != 2)
      last.fail(cat("the block must end in '", exit_, "' or a branch"));

    const std::vector<int64_t> groups = last.integers("operandSegmentSizes");
    last.require(groups.size() == 3 && static_cast<size_t>(groups[1]) < last.operand_count(),
                 "'operandSegmentSizes' does not match the operands");
    const Exits if_true = jump(0, last.operands(1, groups[1]));
    const Exits if_false = jump(1, last.operands(1 + groups[1]));
    Op& op = create_if(last.builder, last.operand(0));
    owner_.reader.lines[&op] = last.op.line;
    const Exits then_exits = settle(if_true, op.region(0));
    return merge(op, then_exits, settle(if_false, op.region(1)));
  }

  static Op& create_if(Builder& builder, Value* condition) {
    Op& op = builder.create(Opcode::If, {condition});
    op.add_region();
    op.add_region();
    return op;
  }

  /// Ends both regions of `op`, which yield their exits. An exit that a region does not take gets zeros.
  static Exits merge(Op& op, const Exits& then_exits, const Exits& else_exits) {
    Exits merged{then_exits.to};
    for (const auto& [target, exit] : else_exits.to)
      if (const auto [entry, added] = merged.to.emplace(target, exit); !added)
        entry->second.jumps += exit.jumps;
    if (merged.to.size() > 1) merged.taken = op.add_result(Type::of(Scalar::I32));
    for (auto& [target, exit] : merged.to)
      for (Value*& argument : exit.arguments) argument = op.add_result(argument->type);

    for (const int side : {0, 1}) {
      const Exits& own = side == 0 ? then_exits : else_exits;
      Builder builder(op.region(side), op.location);
      Values yielded;
      if (merged.taken != nullptr)
        yielded.push_back(own.to.size() > 1 ? own.taken : builder.i32(own.to.begin()->first));
      for (const auto& [target, exit] : merged.to) {
        if (const auto found = own.to.find(target); found != own.to.end())
          yielded.insert(yielded.end(), found->second.arguments.begin(), found->second.arguments.end());
        else
          for (const Value* argument : exit.arguments) yielded.push_back(builder.zero(argument->type));
      }
      builder.create(Opcode::Yield, std::move(yielded));
    }
    return merged;
  }

  const Source& owner_;
  const generic::Region& region_;
  std::string_view exit_;
  std::unordered_map<std::string_view, int> indices_;
  std::vector<int> incoming_;  ///< The number of jumps to each block. Entering the region counts as one.
};

}  // namespace

Values read_region(const Source& owner, const generic::Region& region, const Values& arguments,
                   std::string_view exit, Block& block) {
  return Structurizer(owner, region, exit).read(arguments, block);
}

}  // namespace tilewright::ttir
