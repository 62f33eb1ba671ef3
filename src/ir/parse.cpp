// parse.cpp: reads the text form that print.cpp writes.
#include <bit>
#include <limits>

#include "ir/builder.h"
#include "ir/text.h"
#include "ir/verify.h"
#include "support/scanner.h"

namespace tilewright {
namespace {

class Parser {
 public:
  Parser(std::string_view text, const std::string& file) : in_(text, file) {}

  Kernel kernel() {
    Kernel kernel;
    const Location start = in_.here();
    if (!in_.accept_word("kernel")) in_.expected("'kernel'");
    in_.expect("@");
    kernel.name = in_.peek() == '"' ? in_.quoted() : in_.word("the kernel's name");
    in_.expect("(");
    in_.list_until(")", [&] {
      argument(*kernel.body);
      kernel.divisors.push_back(in_.accept_word("divisible") ? in_.integer() : 1);
    });
    kernel.location = location();
    body(*kernel.body);
    if (!in_.at_end()) in_.expected("the end of the text");

    if (const auto excess = exceeds_limits(kernel))
      throw Unsupported({start.file, lines_.at(excess->op)}, excess->message);
    if (const auto violation = verify(kernel)) {
      const int line = violation->op != nullptr ? lines_.at(violation->op) : start.line;
      throw UserError({start.file, line}, violation->message);
    }
    return kernel;
  }

 private:
  std::string value_name() {
    in_.expect("%");
    return std::string(in_.word("a value's name"));
  }

  void define(const std::string& name, Value* value, const Location& where) {
    if (!visible_.emplace(name, value).second) throw UserError(where, cat("%", name, " is already defined"));
    defined_.push_back(name);
    // The printer makes up numbers, and whatever follows a dot.
    if (!Scanner::is_digit(name[0])) value->name = name.substr(0, name.find('.'));
  }

  Value* use() {
    const Location where = in_.here();
    const std::string name = value_name();
    const auto found = visible_.find(name);
    if (found == visible_.end()) throw UserError(where, cat("%", name, " is not defined here"));
    return found->second;
  }

  Scalar scalar() {
    const Location where = in_.here();
    const std::string_view name = in_.word("a type");
    if (const auto known = scalar_named(name)) return *known;
    throw UserError(where, cat("unknown type '", name, "'"));
  }

  Type tile_type() {
    Shape shape;
    while (in_.at_digit()) {
      shape.push_back(in_.integer());
      in_.expect("x");
    }
    if (!in_.accept("ptr<")) return Type::of(scalar(), shape);
    Type pointers = Type::pointer_to(scalar(), shape);
    in_.expect(">");
    return pointers;
  }

  Type type() {
    const Scanner::Nested nested(in_);
    if (in_.accept("channel<")) {
      std::vector<Type> members;
      in_.list_until(">", [&] { members.push_back(type()); });
      return Type::channel(std::move(members));
    }
    const Type::Kind kind = in_.accept("view<")          ? Type::Kind::View
                            : in_.accept("shared<")      ? Type::Kind::Shared
                            : in_.accept("queue<")       ? Type::Kind::Queue
                            : in_.accept("accumulator<") ? Type::Kind::Accumulator
                                                         : Type::Kind::Tile;
    Type parsed = tile_type();
    parsed.kind = kind;
    if (kind == Type::Kind::Shared) {
      in_.expect(",");
      parsed.inner_axis = in_.integer<int>();
    }
    if (kind != Type::Kind::Tile) in_.expect(">");
    return parsed;
  }

  Attribute number() {
    if (in_.accept("nan(")) {
      const auto bits = in_.integer<uint64_t>(16);
      in_.expect(")");
      return std::bit_cast<double>(bits);
    }
    if (in_.accept_word("nan")) return std::numeric_limits<double>::quiet_NaN();
    const std::string_view text = in_.rest();
    double real = 0;
    const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), real);
    if (error != std::errc()) in_.expected("an attribute's value");
    const std::string_view digits(text.data(), end);
    if (digits.find_first_not_of("-0123456789") == std::string_view::npos) return in_.integer();
    in_.take(digits.size());
    return real;
  }

  Attribute attribute() {
    if (in_.peek() == '"') return in_.quoted();
    if (!in_.accept("[")) return number();
    std::vector<int64_t> numbers;
    in_.list_until("]", [&] { numbers.push_back(in_.integer()); });
    return numbers;
  }

  Location location() {
    Location where;
    if (!in_.accept("loc(")) return where;
    where.file = in_.quoted();
    in_.expect(":");
    where.line = in_.integer<int>();
    in_.expect(":");
    where.column = in_.integer<int>();
    in_.expect(")");
    return where;
  }

  void argument(Block& block) {
    const Location where = in_.here();
    const std::string name = value_name();
    in_.expect(":");
    define(name, block.add_argument(type()), where);
  }

  void body(Block& block) {
    in_.expect("{");
    while (!in_.accept("}")) op(block);
  }

  void region(Block& block) {
    const Scanner::Nested nested(in_);
    const size_t outer = defined_.size();
    in_.list_until(")", [&] { argument(block); });
    body(block);
    for (; defined_.size() > outer; defined_.pop_back()) visible_.erase(defined_.back());
  }

  void op(Block& block) {
    const Location where = in_.here();
    std::vector<std::string> results;
    if (in_.peek() == '%') in_.list_until("=", [&] { results.push_back(value_name()); });
    const std::string_view name = in_.word("an op");
    const auto opcode = opcode_named(name);
    if (!opcode) throw UserError(where, cat("unknown op '", name, "'"));
    Op& op = Builder(block).create(*opcode, {});
    lines_[&op] = where.line;
    kOpLimit.check(lines_.size(), where);

    // A value on the next line is the result of the next op.
    if (!in_.at_new_line() && in_.peek() == '%') {
      do op.operands.push_back(use());
      while (in_.accept(","));
    }
    if (in_.accept("{")) {
      in_.list_until("}", [&] {
        const std::string key(in_.word("an attribute's name"));
        in_.expect("=");
        op.attributes[key] = attribute();
      });
    }
    if (in_.accept(":")) {
      do op.add_result(type());
      while (in_.accept(","));
    }
    if (results.size() != op.results.size())
      throw UserError(where, cat("'", name, "' names ", results.size(), " results, but gives ",
                                 op.results.size(), " types"));
    op.location = location();
    while (in_.accept("(")) region(op.add_region());
    for (size_t i = 0; i < results.size(); ++i) define(results[i], op.result(i), where);
  }

  Scanner in_;
  std::unordered_map<std::string, Value*> visible_;
  std::vector<std::string> defined_;  ///< The keys of `visible_`, oldest first.
  std::unordered_map<const Op*, int> lines_;
};

}  // namespace

Kernel parse_kernel(std::string_view text, const std::string& file) { return Parser(text, file).kernel(); }

}  // namespace tilewright
