// statements.cpp: functions, assignments and control flow.
//
// A Python constant has no dtype until a loop or a run-time branch needs one. Julia's would be 64 bits wide
// there, so it is converted first.
#include <algorithm>
#include <utility>

#include "translate/translator.h"

namespace tilewright::translate {
namespace {

Outline& outline_of(Pass& pass, const std::string& key) {
  const auto [entry, is_new] = pass.outlines.try_emplace(key);
  const Node& node = pass.module.definitions.at(key).node;
  if (!is_new || node.kind != Syntax::Function) return entry->second;
  Outline& outline = entry->second;
  for (const Node& parameter : node[0].children) outline.assignments[parameter.text] = 1;
  count_assignments(node[1], outline.assignments);
  add_reads(node[1], outline.reads);
  outline.joined = joined_variables(node[1]);
  return outline;
}

bool holds_constant(const Term& value) {
  return (value.is(Kind::Constant) && value.category() != Category::Bool) ||
         (value.is(Kind::Tuple) && std::any_of(value.items.begin(), value.items.end(), holds_constant));
}

bool same_kinds(const Term& a, const Term& b) {
  return a.kind == b.kind &&
         std::equal(a.items.begin(), a.items.end(), b.items.begin(), b.items.end(), same_kinds);
}

/// `value` as the variable `name` holds it.
Term held_in(const Term& value, const std::string& name, bool is_stable) {
  Term result = value.spelled(name);
  result.is_stable = is_stable;
  for (size_t i = 0; i < result.items.size(); ++i)
    result.items[i] = held_in(value.items[i], cat(name, "[", i + 1, "]"), is_stable);
  return result;
}

/// What one function knows of extents means nothing in another.
Term without_extents(Term value) {
  for (std::string& extent : value.extents)
    if (extent.find_first_not_of("0123456789") != std::string::npos) extent.clear();
  for (Term& item : value.items) item = without_extents(item);
  return value;
}

/// The text without the parentheses that a tuple or a macro call needs only inside an expression.
std::string bare(const Term& value) {
  const bool is_tuple = value.items.size() > 1 && value.text == tuple_term(value.items).text;
  const bool is_macro = value.precedence == Precedence::Atom && value.text.starts_with("(ct.@fpmode") &&
                        value.text.ends_with(" end)");
  return is_tuple || is_macro ? value.text.substr(1, value.text.size() - 2) : value.text;
}

}  // namespace

Translator::Translator(Pass& pass, const std::string& key)
    : pass_(pass),
      definition_(pass.module.definitions.at(key)),
      outline_(outline_of(pass, key)),
      line_(definition_.node.line) {}

void Translator::refuse(const std::string& reason) const {
  throw Refusal{{{definition_.file, line_}, reason}};
}

void Translator::note(const std::string& text) {
  const Location here{definition_.file, line_};
  auto& notes = pass_.kernel.notes;
  if (std::none_of(notes.begin(), notes.end(), [&](const Note& other) { return other.location == here; }))
    notes.push_back({here, text});
}

std::string Translator::julia_name(const std::string& name) const {
  const bool write_only = name.find_first_not_of('_') == std::string::npos;
  if (write_only ? !outline_.reads.contains(name) : !is_reserved(name) && !renamed_.contains(name))
    return name;
  std::string other = write_only ? "value" + name : name + "_";
  while (outline_.assignments.contains(other)) other += "_";
  return other;
}

std::vector<std::string> Translator::parameter_names() const {
  std::vector<std::string> names;
  for (const Node& parameter : definition_.node[0].children) names.push_back(julia_name(parameter.text));
  return names;
}

std::string Translator::body_text() const {
  std::string text;
  for (const Line& line : lines_) {
    // A mode that covers a whole statement reads best as a block.
    const size_t mode = line.code.find(" = ct.@fpmode ");
    const size_t begin = line.code.find(" begin ", mode);
    if (mode == std::string::npos || mode != line.code.find(" = ") || !line.code.ends_with(" end")) {
      text += laid_out(line.code, line.depth, line.comment);
      continue;
    }
    text += laid_out(line.code.substr(0, begin + 6), line.depth, line.comment);
    text += laid_out(line.code.substr(begin + 7, line.code.size() - begin - 11), line.depth + 1);
    text += laid_out("end", line.depth);
  }
  return text;
}

Term Translator::function(const std::vector<Term>& arguments, bool is_kernel) {
  is_kernel_ = is_kernel;
  if (is_kernel) renamed_ = {definition_.name};
  for (bool again = true; again;) {
    variables_.clear();
    lines_.clear();
    returned_.clear();
    counted_from_one_.clear();
    const size_t from_zero = outline_.counted_from_zero.size();
    for (size_t i = 0; i < arguments.size(); ++i)
      define(definition_.node[0][i].text, without_extents(arguments[i]));
    if (block(definition_.node[1])) {
      emit("return");
      returned_.emplace_back();
    }

    again = false;
    for (const Line& line : lines_)
      for (const auto& [name, count] : outline_.assignments)
        if (mentions(line.code, name, /*called=*/true)) again |= renamed_.insert(name).second;
    for (const auto& [assignment, text] : counted_from_one_) count_from_zero_if_used(*assignment, text, 0);
    again |= outline_.counted_from_zero.size() > from_zero;
    for (const Term& value : returned_) {
      if (typed_returns_ || !holds_constant(value)) continue;
      const auto matches = [&](const Term& other) { return same_kinds(value, other); };
      if (returns_at_run_time_ || !std::all_of(returned_.begin(), returned_.end(), matches))
        again = typed_returns_ = true;
    }
  }
  Term result = returned_.at(0);
  for (const Term& value : returned_) result = either(result, value);
  return without_extents(result);
}

void Translator::emit(std::string code) { lines_.push_back({depth_, std::move(code)}); }

Term Translator::named(const Term& value, const std::string& role) {
  if (value.is_simple()) return value;
  if (statement_has_effects_)
    refuse("this expression both writes memory and needs a temporary: split it into two statements");
  const auto is_taken = [&](const std::string& name) {
    const auto& definitions = pass_.module.definitions;
    return outline_.assignments.contains(name) || temporaries_.contains(name) ||
           std::any_of(definitions.begin(), definitions.end(),
                       [&](const auto& entry) { return entry.second.name == name; });
  };
  std::string name = role;
  for (int count = 2; is_taken(name); ++count) name = cat(role, count);
  temporaries_.insert(name);
  emit(name + " = " + (value.is(Kind::Tuple) ? value.text : bare(value)));
  return held_in(value, name, false);
}

bool Translator::block(const Node& node) {
  jumped_ = false;
  for (const Node& child : node.children)
    if (!jumped_ || child.kind == Syntax::Comment) statement(child);
  return !std::exchange(jumped_, false);
}

void Translator::statement(const Node& node) {
  line_ = node.line;
  statement_has_effects_ = false;
  temporaries_.clear();
  switch (node.kind) {
    case Syntax::Comment: emit(""); break;
    case Syntax::Assign: assignment(node); break;
    case Syntax::Evaluate: emit(expression(node[0]).text); break;
    case Syntax::If: return branch(node);
    case Syntax::For:
    case Syntax::While: return loop(node);
    case Syntax::Return: leave(node); break;
    case Syntax::Jump:
      if (loops_.empty()) refuse(cat("`", node.text, "` is outside a loop"));
      for (const std::string& name : outline_.joined.at(loops_.back())) give_dtype(name);
      emit(node.text);
      jumped_ = true;
      break;
    default: refuse(node.text + " has no translation");
  }
  lines_.back().comment = node.comment;
}

void Translator::define(const std::string& name, const Term& value) {
  variables_[name] = held_in(value, julia_name(name), outline_.assignments.at(name) == 1);
}

std::string Translator::define_from_one(const std::string& name, const Term& value) {
  return (variables_[name] = binary("-", value.spelled(julia_name(name)), integer_literal(1))).text;
}

void Translator::count_from_zero_if_used(const Node& definition, const std::string& text, size_t first_line) {
  for (size_t i = first_line; i < lines_.size(); ++i)
    if (mentions(lines_[i].code, text)) outline_.counted_from_zero.insert(&definition);
}

void Translator::bind(const Node& target, const Term& value) {
  if (target.kind == Syntax::Local) return define(target.text, value);
  if (target.kind != Syntax::Tuple) refuse("only variables and tuples of them can be assigned to");
  if (!value.is(Kind::Tuple) || value.items.size() != target.children.size())
    refuse(cat("`", value.text, "` is not a tuple of ", target.children.size()));
  for (size_t i = 0; i < value.items.size(); ++i) bind(target[i], value.items[i]);
}

void Translator::assignment(const Node& node) {
  const Node& target = node[0];
  // Unpacking an array's shape shows its rank.
  if (target.kind == Syntax::Tuple && node[1].kind == Syntax::Attribute && node[1][0].kind == Syntax::Local)
    if (const Term object = variable(node[1][0].text); object.parameter >= 0)
      variables_[node[1][0].text] = array(object, static_cast<int>(target.children.size()));

  const Term value = expression(node[1]);
  if (value.is(Kind::Slice)) refuse("a ct.Slice can be translated only where it is written as an index");
  // A block id, an arange or an argmax.
  if (target.kind == Syntax::Local && node[1].kind == Syntax::Call && value.offset &&
      value.offset->amount == -1 && value.element.is("int32") && outline_.assignments.at(target.text) == 1 &&
      !outline_.counted_from_zero.contains(&node)) {
    emit(julia_name(target.text) + " = " + value.offset->base);
    counted_from_one_[&node] = define_from_one(target.text, value);
    return;
  }
  bind(target, value);
  const std::function<std::string(const Node&)> spell = [&](const Node& part) {
    std::vector<std::string> names;
    for (const Node& child : part.children) names.push_back(spell(child));
    return part.kind == Syntax::Local ? julia_name(part.text) : tuple_text(names);
  };
  std::string left = spell(target);
  if (target.children.size() > 1) left = left.substr(1, left.size() - 2);

  // `x .+= y` would write in place, so only scalars keep an updating operator.
  const std::string prefix = cat(left, " ", node[1].text, " ");
  if (node.text == "update" && value.text.starts_with(prefix) && node[1].text.find_first_of("+-*") == 0)
    emit(cat(left, " ", node[1].text, "= ", value.text.substr(prefix.size())));
  else
    emit(left + " = " + (target.kind == Syntax::Local && value.is(Kind::Tuple) ? value.text : bare(value)));
  if (target.kind == Syntax::Local && value.is(Kind::Constant)) {
    lines_.back().defines = target.text;
    lines_.back().constant = value;
  }
}

Term Translator::with_dtype(const Term& value, const Term* like) {
  if (value.is(Kind::Tuple) && holds_constant(value)) {
    std::vector<Term> items =
        value.text == tuple_term(value.items).text ? value.items : named(value, "items").items;
    for (Term& item : items) item = with_dtype(item);
    return tuple_term(std::move(items));
  }
  const bool has_like = like != nullptr && like->is_number();
  // As in `bias if HAS_BIAS else 0`. A tile with no axes broadcasts as the number did.
  if (has_like && like->is(Kind::Tile) && value.is_number() && !value.is(Kind::Tile)) {
    const Term element = like->shaped("", {});
    return as_tile(with_dtype(value, &element));
  }
  if (!value.is(Kind::Constant)) return value;
  if (has_like && like->category() == Category::Float && value.category() == Category::Integer &&
      !like->is(Kind::Constant))
    return convert(value, "float32");
  if (has_like && like->element.exact() != nullptr && like->category() == value.category() &&
      like->element.known->bits >= 32)
    return convert(value, like->element.known->python);
  const bool is_large = value.category() == Category::Integer && value.number &&
                        (*value.number > INT32_MAX || *value.number < INT32_MIN);
  return convert(value, is_large ? "int64" : Element::default_for(value.category()).known->python);
}

void Translator::give_dtype(const std::string& name, const Term* like) {
  const auto found = variables_.find(name);
  if (found == variables_.end()) return;
  Term& held = found->second;
  const bool becomes_tile =
      like != nullptr && like->is(Kind::Tile) && held.is_number() && !held.is(Kind::Tile);
  if (!holds_constant(held) && !becomes_tile) {
    held = with_dtype(held);
    return;
  }
  const std::string variable = held.text;
  auto line = lines_.rbegin();
  while (line != lines_.rend() && line->depth >= depth_ && !mentions(line->code, variable)) ++line;
  const bool just_set = line != lines_.rend() && line->depth == depth_ && line->defines == name;
  const Term typed = with_dtype(just_set ? line->constant : held, like);
  if (just_set) {
    line->code = variable + " = " + typed.text;
    line->defines.clear();
  } else {
    emit(variable + " = " + typed.text);
  }
  held = held_in(typed, variable, false);
}

Term Translator::either(const Term& a, const Term& b) {
  if (a.is(Kind::Nothing) || b.is(Kind::Nothing)) return a.is(Kind::Nothing) ? b : a;
  Term result = a;
  const bool bools =
      a.is_number() && b.is_number() && a.rank == 0 && b.rank == 0 && a.category() == Category::Bool;
  if (a.kind != b.kind) result.kind = bools ? Kind::Scalar : Kind::Conflict;
  if (a.items.size() != b.items.size()) result.kind = Kind::Conflict;
  if (result.is(Kind::Conflict)) return result;

  for (size_t i = 0; i < a.items.size(); ++i) result.items[i] = either(a.items[i], b.items[i]);
  if (a.number != b.number) result.number.reset();
  if (a.label != b.label) result.label.clear();
  result.sources.insert(b.sources.begin(), b.sources.end());
  if (a.rank != b.rank) {
    result.rank = kUnknownRank;
    result.extents.clear();
  }
  for (size_t i = 0; i < result.extents.size(); ++i)
    if (a.extents[i] != b.extents[i]) result.extents[i].clear();
  if (a.element == b.element) return result;

  if (a.is(Kind::Constant)) {
    result.element = {std::max(a.category(), b.category())};
    return result;
  }
  // One translation must serve both sides, so they need one category.
  Term sides[] = {a, b};
  for (int i = 0; i < 2; ++i) {
    Term& side = sides[i];
    if (side.category() != Category::Unknown) continue;
    if (sides[1 - i].category() == Category::Integer) side = integer(side.shaped(side.text, {}));
    if (sides[1 - i].category() != Category::Float) continue;
    if (side.element.is_word()) side.element.category = Category::Float;
    assume_float(side);
  }
  result.element = {sides[0].category(), nullptr, {pass_.next_unknown++}};
  if (sides[0].category() != sides[1].category()) result.kind = Kind::Conflict;
  return result;
}

void Translator::refuse_if_array(const Term& chosen_at_run_time) const {
  if (chosen_at_run_time.is(Kind::Array))
    refuse("cuTile.jl cannot choose between arrays at run time: load in each branch, or pass them as a list");
  for (const Term& item : chosen_at_run_time.items) refuse_if_array(item);
}

void Translator::branch(const Node& node) {
  const Names& joined = outline_.joined.at(&node);
  const Term condition = this->condition(node[0]);
  const bool at_run_time = !condition.is(Kind::Constant);
  struct Side {
    std::vector<Line> lines;
    Variables variables;
    bool goes_on = true;
  } sides[2];
  const auto inside = [&](Side& side, const std::function<void()>& work) {
    for (int step : {1, -1}) {
      std::swap(lines_, side.lines);
      std::swap(variables_, side.variables);
      depth_ += step;
      if (step == 1) work();
    }
  };

  run_time_branches_ += at_run_time ? 1 : 0;
  for (int i = 0; i < 2; ++i) {
    sides[i].variables = variables_;
    inside(sides[i], [&] { sides[i].goes_on = block(node[i + 1]); });
  }
  run_time_branches_ -= at_run_time ? 1 : 0;

  line_ = node.line;
  statement_has_effects_ = false;
  const bool both = sides[0].goes_on && sides[1].goes_on;
  for (const std::string& name : joined)
    for (int i = 0; both && i < 2; ++i) {
      const auto mine = sides[i].variables.find(name), other = sides[1 - i].variables.find(name);
      if (mine == sides[i].variables.end() || other == sides[1 - i].variables.end()) continue;
      if (at_run_time) refuse_if_array(mine->second);
      if (at_run_time || (!same_kinds(mine->second, other->second) && !other->second.is(Kind::Nothing)))
        inside(sides[i], [&] { give_dtype(name, &other->second); });
    }
  variables_ = sides[sides[0].goes_on ? 0 : 1].variables;
  if (both)
    for (const auto& [name, value] : sides[1].variables) {
      const auto [entry, is_new] = variables_.try_emplace(name, value);
      if (!is_new && joined.contains(name)) entry->second = either(entry->second, value);
    }
  jumped_ = !sides[0].goes_on && !sides[1].goes_on;

  emit("if " + condition.text);
  lines_.back().comment = node.comment;
  lines_.insert(lines_.end(), sides[0].lines.begin(), sides[0].lines.end());
  std::vector<Line>& rest = sides[1].lines;
  const auto is_outermost = [&](const Line& line) {
    return line.depth == depth_ + 1 && !line.code.starts_with("else");
  };
  const bool chains = !rest.empty() && rest[0].code.starts_with("if ") && rest.back().depth == depth_ + 1 &&
                      std::count_if(rest.begin(), rest.end(), is_outermost) == 2;
  if (chains) {
    rest[0].code = "else" + rest[0].code;
    for (Line& line : rest) --line.depth;
  } else if (!rest.empty()) {
    emit("else");
  }
  lines_.insert(lines_.end(), rest.begin(), rest.end());
  if (!chains) emit("end");
}

std::string Translator::range(const Node& node, bool from_one) {
  if (node.kind != Syntax::Call || node[0].kind != Syntax::External || node[0].text != "range" ||
      node.children.size() < 2 || node.children.size() > 4)
    refuse("only loops over range(...) can be translated");
  std::vector<Term> bounds;
  for (size_t i = 1; i < node.children.size(); ++i) bounds.push_back(integer(expression(node[i])));
  if (bounds.size() == 1) bounds.insert(bounds.begin(), integer_literal(0));
  if (bounds.size() == 3 && bounds[2].number && *bounds[2].number <= 0)
    refuse("a range's step must be positive");
  for (const Term& bound : bounds)
    if (bound.is(Kind::Tile)) refuse("a range's bounds must be scalars");

  Term& last = bounds[1];
  if (from_one)
    return one_based(bounds[0]).within(Precedence::Atom) + ":" + shifted(last, 0).within(Precedence::Atom);
  if (last.is_literal)
    last = integer_literal(static_cast<int64_t>(*last.number) - 1);
  else
    last = binary("-", last.is(Kind::Constant) ? last : convert(last, "int32"), integer_literal(1));
  if (bounds.size() == 3) std::swap(bounds[1], bounds[2]);
  std::vector<std::string> parts;
  parts.reserve(bounds.size());
  for (const Term& bound : bounds) parts.push_back(convert(bound, "int32").within(Precedence::Atom));
  return joined(parts, ":");
}

void Translator::loop(const Node& node) {
  const Names& carried = outline_.joined.at(&node);
  const bool counted = node.kind == Syntax::For;
  if (counted && node[0].kind != Syntax::Local) refuse("a loop's target must be one variable");
  if (counted && carried.contains(node[0].text) && variables_.contains(node[0].text))
    refuse(cat("`", node[0].text, "` is read after its loop, and in Julia it is gone by then"));
  for (const std::string& name : carried) {
    give_dtype(name);
    if (variables_.contains(name)) refuse_if_array(variables_.at(name));
  }
  const Variables outside = variables_;
  const size_t first_line = lines_.size();
  std::string in_python;

  if (counted) {
    const std::string& name = node[0].text;
    std::map<std::string, int> in_body;
    count_assignments(node[2], in_body);
    const bool has_step = node[1].children.size() > 3;
    const bool from_one = !has_step && !in_body.contains(name) && !outline_.counted_from_zero.contains(&node);
    emit(cat("for ", julia_name(name), " in ", range(node[1], from_one)));
    const Term counter = scalar_term(Element::of("int32"), "");
    if (from_one)
      in_python = define_from_one(name, counter);
    else
      define(name, counter);
  } else {
    emit("while " + guarded([&] { return condition(node[0]); }).text);
  }
  lines_.back().comment = node.comment;
  ++depth_;
  loops_.push_back(&node);
  const bool goes_on = block(node.children.back());
  statement_has_effects_ = false;
  for (const std::string& name : carried)
    if (goes_on && outside.contains(name)) give_dtype(name, &outside.at(name));
  for (const auto& [name, before] : outside) {
    const Term& after = variables_.at(name);
    if (before.is_number() && before.category() == Category::Integer && after.is_number() &&
        after.category() == Category::Unknown)
      integer(after);
  }
  if (!in_python.empty()) count_from_zero_if_used(node, in_python, first_line);
  loops_.pop_back();
  --depth_;
  emit("end");

  // Python requires that a carried value keeps its type, so the type before the loop holds after it.
  variables_ = outside;
}

void Translator::leave(const Node& node) {
  if (!loops_.empty()) refuse("cuTile.jl cannot return from inside a loop");
  Term value = node.children.empty() ? Term{} : expression(node[0]);
  if (is_kernel_ && !value.is(Kind::Nothing)) refuse("a kernel cannot return a value");
  if (typed_returns_) value = with_dtype(value);
  emit(value.text == "nothing" ? "return" : "return " + bare(value));
  returned_.push_back(value);
  if (run_time_branches_ > 0) refuse_if_array(value);
  returns_at_run_time_ |= run_time_branches_ > 0;
  jumped_ = true;
}

}  // namespace tilewright::translate
