#include "ptx/parse_inline.h"

#include "ptx/statements.h"

namespace tilewright::ptx {
namespace {

class InlineParser final : StatementParser {
 public:
  InlineParser(std::string_view code, int operands) : StatementParser(code, "inline PTX", operands) {}

  Program program() {
    while (!in_.at_end()) statement();
    while (depth() > 0) close_scope();
    return std::move(program_);
  }
};

}  // namespace

Program parse_inline(std::string_view code, int operands, const Location& where) {
  const std::string text = without_block_comments(std::string(code));
  try {
    return InlineParser(text, operands).program();
  } catch (const Unsupported& refusal) {
    throw Unsupported(where, cat("the CPU cannot run ", refusal.what()));
  } catch (const UserError& error) {
    throw Unsupported(where, cat("the CPU cannot read this ", error.what()));
  }
}

}  // namespace tilewright::ptx
