// front_end.cpp: finds a file's kernels, and guesses arguments with which to check them.
#include <algorithm>

#include "julia/lowering.h"

namespace tilewright::julia {
namespace {

constexpr Rule kRules[] = {
    {"zero-based", "A grid axis, an axis, an index or a loop that counts from 0"},
    {"python-name",
     "A function, type, enum member, keyword or order of arguments that only cuTile Python has"},
    {"broadcast", "A missing dot, or a dot on scalars alone inside a broadcast over tiles"},
    {"product", "`*` for `.*`, swapped operands, or factors whose shapes do not match"},
    {"accumulator", "An accumulator of the wrong shape or type"},
    {"axis", "An axis that does not exist, or a reduction that does nothing"},
    {"shape",
     "Shapes that do not broadcast, a reshape that changes the size, or an extent that is no power of two"},
    {"rank", "More or fewer indices or extents than the array has axes"},
    {"float64", "A Float64 that a literal or a division of integers brought in"},
    {"types", "Operands or conversions whose element types cuTile.jl rejects"},
    {"unstable-type", "A variable whose type or shape changes in a loop or a run-time branch"},
    {"condition", "A condition that is not one Bool"},
    {"constant", "A shape, an axis or a flag that is not known at compile time"},
    {"loop", "A loop over anything but a range of integers, or a `return` inside one"},
    {"missing-return", "A kernel that does not give `nothing`"},
    {"immutable", "An in-place update of a tile"},
    {"float-mode", "An operation that its `ct.@fpmode` block does not allow"},
    {"undefined", "A name that is not defined, or is gone after a loop"},
    {"argument", "A missing, extra or mistyped argument"},
    {"signature", "Parameters that do not accept the launch's arguments"},
    {"view",
     "A view whose first access is inside a branch and a later one outside it, which cuTile.jl 1.0 "
     "miscompiles"},
    {"unsupported", "Julia that the validator cannot check, which cuTile.jl may still accept"},
};

constexpr std::string_view kDeviceNames =
    " bid num_blocks num_tiles load store gather scatter arange TileArray ";

void visit(const Node& node, const std::function<void(const Node&)>& visitor) {
  visitor(node);
  for (const Node& child : node.children) visit(child, visitor);
}

/// The kernel and the arguments of `@cuda ... kernel(arguments)` or `ct.launch(kernel, grid, arguments)`.
std::vector<const Node*> launch_parts(const Node& node) {
  std::vector<const Node*> parts;
  const bool by_macro = node.is(Syntax::Macro) && node.text == "cuda" && node.children.size() > 1 &&
                        node.children.back().is(Syntax::Call) &&
                        std::any_of(node.children.begin(), node.children.end(), [](const Node& option) {
                          return option.is(Syntax::Assign) && option[0].is_name("backend");
                        });
  const bool by_call = node.is(Syntax::Call) && node[0].text == "launch" && node.children.size() > 2;
  if (!by_macro && !by_call) return parts;
  const Node& call = by_macro ? node.children.back() : node;
  for (size_t i = by_macro ? 0 : 1; i < call.children.size(); ++i)
    if (!call[i].is(Syntax::Keyword) && !(by_call && i == 2)) parts.push_back(&call[i]);
  return parts;
}

/// What an annotation says of an element type. Empty if it allows both floats and integers.
std::string element_for(const Node& annotation, const Node& function, const std::string& floats) {
  if (annotation.is(Syntax::Call) || annotation.is(Syntax::Curly)) {
    const bool is_union = annotation.is(Syntax::Curly) && annotation.children.size() > 1;
    return element_for(is_union ? annotation[1] : annotation.children.back(), function, floats);
  }
  if (number_type(annotation.text) != nullptr) return annotation.text;
  if (annotation.text == "Integer" || annotation.text == "Signed" || annotation.text == "ScalarInt")
    return "Int32";
  if (annotation.text == "Unsigned") return "UInt32";
  if (annotation.text == "AbstractFloat" || annotation.text == "ScalarFloat") return floats;
  for (const Node& variable : function[2].children)
    if (variable.is(Syntax::Call) && variable.children.size() == 3 && variable[1].text == annotation.text)
      return element_for(variable[2], {.children = {{}, {}, {}}}, floats);
  return "";
}

/// What a launch passes, without its `ct.Constant`. Null if there is none.
const Node* passed_for(const KernelSite& kernel, size_t index) {
  const Node* passed = index < kernel.passed.size() ? kernel.passed[index] : nullptr;
  const bool is_marked = passed != nullptr && passed->is(Syntax::Call) && passed->children.size() == 2 &&
                         (*passed)[0].text == "Constant";
  return is_marked ? &(*passed)[1] : passed;
}

/// The ArgumentType::form of what a launch passes.
std::string form_of(const Node& passed) {
  if (passed.is(Syntax::Call) && passed[0].is_name("Val")) return "Val";
  if (passed.is_name("nothing")) return "Nothing";
  return !passed.is(Syntax::String) && number_type(passed.text) != nullptr ? "Type" : "";
}

/// Whether `node` or something in it is `inner`. If so, it adds the variables of the scopes between them.
bool add_enclosing(const Node& node, const Node& inner, std::set<std::string>& names) {
  if (&node == &inner) return true;
  if (std::none_of(node.children.begin(), node.children.end(),
                   [&](const Node& child) { return add_enclosing(child, inner, names); }))
    return false;
  if (node.is(Syntax::Block)) add_assigned(node, names);
  if (node.is(Syntax::For) || node.is(Syntax::Function))
    visit(node[0], [&](const Node& part) { names.insert(part.text); });
  return true;
}

/// One way to choose what the annotations leave open.
struct Trial {
  std::string floats;
  bool flags;
};

void guess(const KernelSite& kernel, size_t index, const Trial& trial, ArgumentType& type, Doubts& doubts) {
  using enum ArgumentType::Kind;
  const Node& function = *kernel.function;
  const Node* annotation = annotation_of(function[0][index]);
  while (annotation != nullptr && annotation->is(Syntax::Curly) && annotation->children.size() == 2 &&
         ((*annotation)[0].text == "Tuple" || (*annotation)[0].text == "Vararg")) {
    annotation = &(*annotation)[1];
    type.count = 2;
  }
  const std::string head = annotation == nullptr           ? ""
                           : annotation->is(Syntax::Curly) ? (*annotation)[0].text
                                                           : annotation->text;
  if (head.ends_with("TileArray")) {
    const size_t count = annotation->is(Syntax::Curly) ? annotation->children.size() - 1 : 0;
    type.kind = type.count > 0 ? Arrays : Array;
    type.type = count >= 1 ? element_for((*annotation)[1], function, trial.floats) : "";
    doubts.rank = count < 2 || !(*annotation)[2].is(Syntax::Number);
    type.rank = doubts.rank ? 1 : std::clamp(std::atoi((*annotation)[2].text.c_str()), 0, 16);
    doubts.type = type.type.empty();
    if (doubts.type) type.type = trial.floats;
    return;
  }
  const Node* passed = passed_for(kernel, index);
  const std::string form = annotation == nullptr && passed != nullptr ? form_of(*passed) : head;
  if (form == "Val" || form == "Type" || form == "Nothing") {
    const bool is_given = annotation != nullptr && annotation->is(Syntax::Curly);
    const Node& inner = is_given ? annotation->children.back() : function[2];
    type = {.kind = Constant,
            .type = form == "Type" ? element_for(inner, function, trial.floats) : "Int64",
            .form = form};
    if (type.type.empty() && passed != nullptr && form_of(*passed) == "Type") type.type = passed->text;
    doubts.type = type.type.empty() || form == "Val";
    if (type.type.empty()) type.type = trial.floats;
    const Node* value =
        form == "Val" && passed != nullptr && form_of(*passed) == "Val" ? &passed->children.back() : nullptr;
    if (value != nullptr && value->is(Syntax::Tuple)) type.count = static_cast<int>(value->children.size());
    doubts.value = form == "Val";
    return;
  }
  if (passed != nullptr && passed->is(Syntax::Tuple) && passed != kernel.passed[index] &&
      (annotation == nullptr || head.ends_with("Tuple"))) {
    type = {Constant, "Int64", 0, static_cast<int>(passed->children.size())};
    doubts.value = true;
    return;
  }
  if (head == "NTuple" && annotation->children.size() == 3 && (*annotation)[2].is_name("Int")) {
    type = {Constant, "Int64", 0, std::clamp(std::atoi((*annotation)[1].text.c_str()), 1, 8)};
    doubts.value = true;
    return;
  }
  const bool is_struct = annotation != nullptr && annotation->is(Syntax::Curly) && head != "Union";
  type = {.type = annotation == nullptr || is_struct ? "" : element_for(*annotation, function, "Float32")};
  const bool is_variable = std::any_of(function[2].children.begin(), function[2].children.end(),
                                       [&](const Node& variable) { return variable.is_name(head); });
  doubts.kind = annotation == nullptr || (type.type.empty() && head != "Real" && head != "Number" &&
                                          !is_variable && head != "Constant");
  doubts.type = type.type.empty();
  const bool is_wide = annotation == nullptr || head == "Integer" || head == "Int" || head == "Int64" ||
                       head == "Bool" || head == "Float64";
  const bool is_marked = index < kernel.marked_constant.size() ? kernel.marked_constant[index] : is_wide;
  type.kind = is_marked ? Constant : Scalar;
  if (type.type.empty() || head == "Integer")
    type.type = is_marked ? "Int64" : doubts.kind || head == "Integer" ? "Int32" : "Float32";
  doubts.value = is_marked && type.type != "Bool";
}

std::vector<Diagnostic> run_trial(const Program& program, const KernelSite& kernel, const Trial& trial,
                                  const std::map<std::string, ArgumentType>& given) {
  const std::vector<Node>& parameters = (*kernel.function)[0].children;
  std::vector<ArgumentType> types(parameters.size());
  std::vector<Doubts> doubts(parameters.size());
  for (size_t i = 0; i < parameters.size(); ++i) {
    const auto known = given.find(parameter_name(parameters[i]));
    if (known == given.end())
      guess(kernel, i, trial, types[i], doubts[i]);
    else
      types[i] = known->second;
  }
  std::vector<int> rank_changes(parameters.size());
  for (;;) {
    std::string values;
    for (size_t i = 0, count = 0; i < types.size(); ++i) {
      if (types[i].type == "Bool" && !given.contains(parameter_name(parameters[i])))
        types[i].integer = trial.flags ? 1 : 0;
      if (!doubts[i].value) continue;
      types[i].real = 0.5;
      if (number_type(types[i].type)->is_float()) continue;
      types[i].integer = int64_t{4} << (count++ % 12);
      const Node* annotation = annotation_of(parameters[i]);
      const std::string& name = parameter_name(parameters[i]);
      values += cat(values.empty() ? "" : ", ",
                    name.empty() && annotation != nullptr && !annotation->children.empty()
                        ? annotation->children.back().text
                        : name,
                    " = ", types[i].integer);
    }
    try {
      std::vector<Diagnostic> found = Lowering(program, types, doubts).run(*kernel.function).diagnostics;
      for (Diagnostic& diagnostic : found) {
        if (values.empty() || diagnostic.message.find('(') == std::string::npos) continue;
        diagnostic.message += cat(", taking ", values);
        diagnostic.fix += ". If no launch has such constants, give real ones with --signature";
      }
      return found;
    } catch (const BetterGuess& better) {
      ArgumentType& type = types[better.parameter];
      Doubts& doubt = doubts[better.parameter];
      if (better.type.form != type.form)
        doubt = {.type = true};
      else if (better.type.kind != type.kind)
        doubt = {.rank = true, .type = true};
      else if (better.type.rank != type.rank)
        doubt.rank = ++rank_changes[better.parameter] < 4;
      else
        doubt = {.rank = doubt.rank};
      type = better.type;
      if (type.type.empty()) type.type = trial.floats;
    }
  }
}

}  // namespace

std::span<const Rule> all_rules() { return kRules; }

const std::string& parameter_name(const Node& parameter) {
  const bool wraps = parameter.is(Syntax::Assign) || parameter.is(Syntax::Splat) ||
                     (parameter.is(Syntax::Typed) && parameter.children.size() == 2);
  return wraps ? parameter_name(parameter[0]) : parameter.text;
}

const Node* annotation_of(const Node& parameter) {
  if (parameter.is(Syntax::Assign)) return annotation_of(parameter[0]);
  return parameter.is(Syntax::Typed) ? &parameter.children.back() : nullptr;
}

Program::Program(std::string_view text, std::string file_name)
    : file(std::move(file_name)), imports{{"cuTile", "ct"}}, root_(parse(text, file)) {
  collect(root_);
  find_kernels();
}

void Program::collect(const Node& node, bool in_function) {
  if (node.is(Syntax::Function) && !node.text.empty())
    (in_function ? inner_functions_ : functions).emplace(node.text, &node);
  if (node.is(Syntax::Assign) && node[0].is(Syntax::Name) && !in_function)
    constants.emplace(node[0].text, &node[1]);
  if (node.is(Syntax::Import) && node.text != "export")
    for (const Node& word : node.children) foreign_names_.insert(word.text);
  if (node.is(Syntax::Other) && (node.text == "`struct`" || node.text == "`mutable`")) {
    // The first word of its head names it.
    const Node* head = &node;
    while (!head->children.empty())
      head = &(*head)[head->is(Syntax::Call) && head->children.size() > 1 ? 1 : 0];
    foreign_names_.insert(head->text);
    return;
  }
  if (node.is(Syntax::Import) && node.children.size() > 2 && node[0].is_name("cuTile")) {
    if (node[1].is_name("as")) imports[node[2].text] = "ct";
    for (size_t i = 2; node[1].is_name(":") && i < node.children.size(); ++i) {
      const bool is_renamed = node[i - 1].is_name("as") && i > 2;
      const std::string& name = node[is_renamed ? i - 2 : i].text;
      imports[node[i].text] = name == "cuTile" ? "ct" : "ct." + name;
    }
  }
  if (node.is(Syntax::Function)) return collect(node[1], /*in_function=*/true);
  if (node.is(Syntax::Macro) && !node.children.empty()) return collect(node.children.back(), in_function);
  if (node.is(Syntax::Block) || node.is(Syntax::If) || node.is(Syntax::For) || node.is(Syntax::Call) ||
      (node.is(Syntax::Other) && (node.text == "`let`" || node.text == "`try`")))
    for (const Node& child : node.children) collect(child, in_function);
}

bool Program::is_host_name(const std::string& name, const Node& kernel) const {
  std::set<std::string> names;
  add_enclosing(root_, kernel, names);
  return foreign_names_.contains(name) || inner_functions_.contains(name) || names.contains(name);
}

std::vector<const Node*> nearest_first(const std::multimap<std::string, const Node*>& definitions,
                                       const std::string& name, int line) {
  std::vector<const Node*> found;
  const auto [first, last] = definitions.equal_range(name);
  for (auto entry = first; entry != last; ++entry) found.push_back(entry->second);
  std::reverse(found.begin(),
               std::find_if(found.begin(), found.end(), [&](const Node* node) { return node->line > line; }));
  return found;
}

void Program::find_kernels() {
  std::map<const Node*, KernelSite> launched;
  std::multimap<std::string, const Node*> launchable = functions;
  launchable.insert(inner_functions_.begin(), inner_functions_.end());
  visit(root_, [&](const Node& node) {
    const std::vector<const Node*> parts = launch_parts(node);
    if (parts.empty()) return;
    std::vector<const Node*> methods = nearest_first(launchable, parts[0]->text, node.line);
    std::stable_partition(methods.begin(), methods.end(), [&](const Node* method) {
      return (*method)[0].children.size() == parts.size() - 1;
    });
    if (methods.empty()) return;
    const KernelSite site{.function = methods[0],
                          .passed = {parts.begin() + 1, parts.end()},
                          .marked_constant = std::vector<bool>(parts.size() - 1, true)};
    KernelSite& kernel = launched.try_emplace(methods[0], site).first->second;
    std::vector<bool>& marked = kernel.marked_constant;
    // A plain name may hold a ct.Constant, and a splat may hold several.
    for (size_t i = 1; i < parts.size() && i <= marked.size(); ++i) {
      const Node& argument = *parts[i];
      bool is_marked = argument.is(Syntax::Call) && argument[0].text == "Constant";
      if (argument.is(Syntax::Name))
        visit(root_, [&](const Node& other) {
          is_marked |= other.is(Syntax::Assign) && other[0].is_name(argument.text) &&
                       other[1].is(Syntax::Call) && other[1][0].text == "Constant";
        });
      marked[i - 1] = marked[i - 1] && is_marked;
      if (!argument.is(Syntax::Splat)) continue;
      marked.resize(i - 1);
      kernel.passed.resize(std::min(i - 1, kernel.passed.size()));
    }
  });

  std::map<std::string, std::set<std::string>> callees;
  std::set<std::string> on_device, on_host, called;
  for (const auto& entry : functions)
    visit(*entry.second, [&, name = entry.first](const Node& node) {
      const bool is_ours = node.is(Syntax::Field) || (node.is(Syntax::Name) && imports.contains(node.text));
      if (is_ours && kDeviceNames.find(" " + node.text + " ") != std::string_view::npos)
        on_device.insert(name);
      if (node.is(Syntax::Name) && node.text != name && functions.contains(node.text))
        callees[name].insert(node.text);
      if (!launch_parts(node).empty()) on_host.insert(name);
    });
  for (size_t before = 0; before != on_device.size() + on_host.size();) {
    before = on_device.size() + on_host.size();
    for (const auto& [name, names] : callees)
      for (const std::string& callee : names) {
        if (on_host.contains(callee)) on_host.insert(name);
        if (on_device.contains(callee)) on_device.insert(name);
      }
  }
  for (const auto& [name, names] : callees)
    if (!on_host.contains(name)) called.insert(names.begin(), names.end());
  for (const auto& [name, function] : launchable)
    if (launched.contains(function))
      kernels_.push_back(launched.at(function));
    else if (on_device.contains(name) && !on_host.contains(name) && !called.contains(name))
      kernels_.push_back({function});
  std::stable_sort(kernels_.begin(), kernels_.end(),
                   [](auto& a, auto& b) { return a.function->line < b.function->line; });
  std::map<std::string, int> counts;
  for (KernelSite& kernel : kernels_) {
    const int count = ++counts[kernel.function->text];
    kernel.name = count == 1 ? kernel.function->text : cat(kernel.function->text, "#", count);
  }
}

const KernelSite& Program::kernel_named(const std::string& name) const {
  for (const KernelSite& kernel : kernels_)
    if (kernel.name == name) return kernel;
  throw UserError(cat(file, " has no kernel `", name, "`"));
}

Lowered Program::lower(const KernelSite& kernel, const std::vector<ArgumentType>& arguments) const {
  return Lowering(*this, arguments).run(*kernel.function);
}

std::vector<Diagnostic> Program::validate(const KernelSite& kernel,
                                          const std::map<std::string, ArgumentType>& given) const {
  const auto errors = [](const std::vector<Diagnostic>& found) {
    return std::count_if(found.begin(), found.end(),
                         [](const Diagnostic& diagnostic) { return diagnostic.is_error; });
  };
  const std::vector<Node>& parameters = (*kernel.function)[0].children;
  const bool has_flags = std::any_of(parameters.begin(), parameters.end(), [](const Node& parameter) {
    const Node* annotation = annotation_of(parameter);
    return annotation == nullptr || annotation->text == "Bool" ||
           (annotation->is(Syntax::Curly) && (*annotation)[0].is_name("Val"));
  });
  std::vector<Diagnostic> all;
  for (const bool flags : {true, false}) {
    // A kernel that is generic over floats need not suit all of them.
    std::vector<Diagnostic> found = run_trial(*this, kernel, {"Float32", flags}, given);
    if (errors(found) > 0)
      if (std::vector<Diagnostic> other = run_trial(*this, kernel, {"Float16", flags}, given);
          errors(other) == 0)
        found = other;
    for (const Diagnostic& diagnostic : found)
      if (std::none_of(all.begin(), all.end(), [&](auto& seen) {
            return seen.line == diagnostic.line && seen.rule == diagnostic.rule;
          }))
        all.push_back(diagnostic);
    if (!has_flags) break;
  }
  std::stable_sort(all.begin(), all.end(), [](auto& a, auto& b) { return a.line < b.line; });
  return all;
}

}  // namespace tilewright::julia
