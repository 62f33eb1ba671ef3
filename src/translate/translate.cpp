// translate.cpp: a whole file. Each kernel gets a signature, its hints and a launcher.
#include <algorithm>
#include <cctype>

#include "translate/translator.h"

namespace tilewright::translate {
namespace {

/// Each pass that does not finish learns something of a parameter, so this is never reached by real kernels.
constexpr int kMostPasses = 200;

Parameter declared(const Node& node, const std::vector<Parameter>& signature) {
  static const std::map<std::string, Category> kCategories = {
      {"bool", Category::Bool}, {"int", Category::Integer}, {"float", Category::Float}};
  std::string annotation = node[0].text;
  Parameter parameter{.name = node.text};
  if (annotation.starts_with("constant")) {
    parameter.role = Role::Constant;
    parameter.category = Category::Integer;
    annotation.erase(0, sizeof "constant");
  }
  if (annotation == "array") parameter.role = Role::Array;
  if (annotation == "int64") parameter = {node.text, Role::Scalar, Category::Integer, "int64"};
  if (kCategories.contains(annotation)) {
    parameter.role = std::max(parameter.role, Role::Scalar);
    parameter.category = kCategories.at(annotation);
  }
  for (const Parameter& given : signature) {
    if (given.name != parameter.name) continue;
    if (parameter.role != Role::Constant) parameter.role = given.role;
    parameter.ranks = given.ranks;
    if (given.dtype.empty()) continue;
    parameter.category = Element::of(given.dtype).category;
    parameter.likely_dtype = given.dtype;
  }
  return parameter;
}

Element scalar_element(const Parameter& parameter) {
  return parameter.dtype.empty() ? Element::default_for(parameter.category) : Element::of(parameter.dtype);
}

Term parameter_term(const Parameter& parameter, int index) {
  Term term{.element = {parameter.category}, .parameter = index, .sources = {index}};
  if (parameter.role == Role::Constant) {
    term.kind = Kind::Constant;
  } else if (parameter.role >= Role::Array) {
    term.kind = parameter.role == Role::List ? Kind::List : Kind::Array;
    term.rank = parameter.ranks.size() == 1 ? *parameter.ranks.begin() : kUnknownRank;
    term.element.unknown = {index};
    // An unsigned array needs other conversions than a signed one, so its translation is not generic.
    if (!parameter.dtype.empty()) term.element = Element::of(parameter.dtype);
  } else {
    term.kind = Kind::Scalar;
    term.element.unknown = {Element::kWord};
    if (parameter.category != Category::Unknown) term.element = scalar_element(parameter);
  }
  return term;
}

std::string number_type(const Parameter& parameter) {
  if (parameter.category == Category::Bool) return "Bool";
  if (parameter.role == Role::Constant) return parameter.category == Category::Float ? "Float64" : "Int";
  if (parameter.category == Category::Unknown) return "Real";
  return std::string(scalar_element(parameter).known->julia);
}

std::string annotation_of(const Parameter& parameter) {
  if (parameter.role == Role::Unused) return "";
  if (parameter.role < Role::Array) return "::" + number_type(parameter);
  std::string element = "<:Real";
  if (parameter.category == Category::Integer)
    element = parameter.assumed_wide ? "<:Union{Int32,Int64}" : "<:Integer";
  if (parameter.category == Category::Float || parameter.assumed_float) element = "<:AbstractFloat";
  if (!parameter.dtype.empty()) element = dtype_named(parameter.dtype)->julia;
  const std::string type = cat("ct.TileArray{", element,
                               parameter.ranks.size() == 1 ? cat(",", *parameter.ranks.begin()) : "", "}");
  return parameter.role == Role::List ? cat("::Tuple{Vararg{", type, "}}") : "::" + type;
}

/// One parameter a line if they are many or have comments.
std::string signature_of(const std::string& name, const std::vector<std::string>& parameters,
                         const Node& nodes) {
  std::string text = call_text(name, parameters);
  const bool commented =
      std::any_of(nodes.children.begin(), nodes.children.end(), [](auto& n) { return !n.comment.empty(); });
  if (!commented && text.size() < 90) return text;
  std::string lines = name + "(\n";
  for (size_t i = 0; i < parameters.size(); ++i) lines += laid_out(parameters[i] + ",", 1, nodes[i].comment);
  return lines + ")";
}

std::string hint_text(Translator& translator, const Node& value) {
  if (value.kind != Syntax::Call || value[0].text != "ct.ByTarget")
    return translator.expression(value).within(Precedence::Atom);
  std::vector<std::string> targets, fallback;
  for (size_t i = 1; i < value.children.size(); ++i) {
    const std::string& target = value[i].text;
    if (value[i].kind != Syntax::Keyword) translator.refuse("ct.ByTarget takes only keywords");
    const std::string choice = translator.expression(value[i][0]).text;
    if (target.starts_with("sm_") && target.size() > 4)
      targets.push_back(
          cat("v\"", target.substr(3, target.size() - 4), ".", target.back(), "\" => ", choice));
    else
      fallback.push_back(target + "=" + choice);
  }
  return call_text("ct.ByTarget", targets, fallback);
}

std::string hints_of(Pass& pass, Translator& translator, const Definition& definition) {
  std::string text;
  for (const Node& hint : definition.node[2].children) {
    if (hint[0].kind == Syntax::None) continue;
    if (hint[0].kind == Syntax::Unsupported ||
        !mentions("num_ctas occupancy opt_level num_worker_warps", hint.text))
      pass.kernel.notes.push_back(
          {{definition.file, hint.line},
           cat("the hint `", hint.text,
               "` is not fixed in the source, and is left out: pass it to the launcher")});
    else
      text += cat(" ", hint.text, "=", hint_text(translator, hint[0]));
  }
  return text.empty() ? "" : "    ct.@compiler_options" + text + "\n";
}

std::string launcher_of(const KernelTranslation& kernel, std::vector<std::string> names) {
  const auto unused = [&](std::string name) {
    while (std::count(names.begin(), names.end(), name) != 0) name += "_";
    return name;
  };
  const std::string grid = unused("grid"), options = unused("options");
  std::string checks;
  std::vector<std::string> arguments = {kernel.name, grid};
  for (size_t i = 0; i < names.size(); ++i) {
    const Parameter& parameter = kernel.parameters[i];
    const std::string& name = names[i];
    const std::string converted = call_text(number_type(parameter), {name});
    if (parameter.unit_stride && parameter.role >= Role::Array) {
      const std::string is_dense = parameter.role == Role::List
                                       ? cat("Base.all(Base.stride.(", name, ", 1) .== 1)")
                                       : cat("Base.stride(", name, ", 1) == 1");
      checks += laid_out(
          cat(is_dense, " || Base.error(", quoted(name + " must be dense along its first axis"), ")"), 1);
    }
    if (parameter.role == Role::Constant)
      arguments.push_back(cat("ct.Constant(", converted, ")"));
    else if (parameter.role == Role::Scalar && parameter.category == Category::Unknown)
      arguments.push_back(cat(name, " isa Integer ? Int32(", name, ") : Float32(", name, ")"));
    else if (parameter.role == Role::List)
      arguments.push_back(cat("Tuple(ct.TileArray.(", name, "))"));
    else
      arguments.push_back(parameter.role == Role::Scalar ? converted : name);
  }
  names.insert(names.begin(), grid);
  return cat("# Takes Python's grid and arguments, with the axes of every array reversed.\n",
             laid_out("function " + call_text(kernel.launcher, names, {options + "..."}), 0), checks,
             laid_out(call_text("ct.launch", arguments, {options + "..."}), 1), "    return\nend\n\n");
}

void translate_kernel(Pass& pass) {
  KernelTranslation& kernel = pass.kernel;
  const Definition& definition = pass.module.definitions.at(kernel.key);
  std::vector<Term> arguments;
  for (Parameter& parameter : kernel.parameters) {
    parameter.assumed_float = parameter.assumed_wide = false;
    arguments.push_back(parameter_term(parameter, static_cast<int>(arguments.size())));
  }
  kernel.notes.clear();
  kernel.name = global_name(pass, kernel.key);
  kernel.launcher = cat("launch", kernel.name.starts_with("_") ? "" : "_", kernel.name);
  const auto is_taken = [&](const auto& entry) { return entry.second.name == kernel.launcher; };
  while (std::any_of(pass.module.definitions.begin(), pass.module.definitions.end(), is_taken))
    kernel.launcher += "_";

  Translator translator(pass, kernel.key);
  translator.function(arguments, /*is_kernel=*/true);
  if (pass.unsettled) throw Refusal{*pass.unsettled};
  const std::string hints = hints_of(pass, translator, definition);
  std::vector<std::string> parameters = translator.parameter_names();
  for (size_t i = 0; i < parameters.size(); ++i) parameters[i] += annotation_of(kernel.parameters[i]);
  pass.output.functions += heading(definition, signature_of(kernel.name, parameters, definition.node[0])) +
                           hints + translator.body_text() + "end\n\n" +
                           launcher_of(kernel, translator.parameter_names());
}

std::string file_text(const Output& output) {
  std::string body = output.constant_lines.empty() ? "" : output.constant_lines + "\n";
  for (const auto& [name, text] : output.support) body += text + "\n";
  body += output.functions;
  if (!body.empty()) body.pop_back();
  std::vector<std::string> small_floats;
  for (const DType& dtype : all_dtypes())
    if (dtype.category == Category::Float && dtype.bits <= 8 && mentions(body, dtype.julia))
      small_floats.emplace_back(dtype.julia);
  return cat("using CUDA\nimport cuTile as ct\n",
             small_floats.empty() ? "" : "using Microfloats: " + joined(small_floats) + "\n", "\n", body);
}

}  // namespace

const std::string& global_name(Pass& pass, const std::string& key) {
  std::map<std::string, std::string>& names = pass.output.names;
  if (!names.contains(key)) {
    std::string name = pass.module.definitions.at(key).name;
    const auto is_taken = [&](const auto& entry) { return entry.second == name; };
    const bool like_support =
        (name.starts_with("gather") || name.starts_with("scatter")) && std::isdigit(name.back() & 0x7f);
    if (like_support) name += "_";
    while (is_reserved(name) || is_library_function(name) ||
           std::any_of(names.begin(), names.end(), is_taken))
      name += "_";
    names[key] = name;
  }
  return names.at(key);
}

std::string heading(const Definition& definition, const std::string& signature) {
  std::string text;
  for (const Node& comment : definition.node[3].children) text += laid_out("", 0, comment.comment);
  const std::string line = "function " + signature;
  return text + docstring(definition.node.text) +
         (line.find('\n') == std::string::npos ? laid_out(line, 0) : line + "\n");
}

Translation translate_module(const Module& module,
                             const std::map<std::string, std::vector<Parameter>>& signatures) {
  Translation translation;
  std::map<std::string, Outline> outlines;
  Output output;
  for (const std::string& key : module.kernels) {
    KernelTranslation& kernel = translation.kernels.emplace_back(KernelTranslation{.key = key});
    const auto signature = signatures.find(key);
    for (const Node& node : module.definitions.at(key).node[0].children) {
      Parameter parameter =
          declared(node, signature == signatures.end() ? std::vector<Parameter>{} : signature->second);
      if (parameter.role >= Role::Array &&
          (parameter.likely_dtype.starts_with("uint") || parameter.likely_dtype == "bool"))
        parameter.dtype = parameter.likely_dtype;
      kernel.parameters.push_back(parameter);
    }
    for (int count = 1;; ++count) {
      internal_check(count < kMostPasses, "the types of ", key, " do not settle");
      Pass pass{module, outlines, kernel, output};
      kernel.refusal.reset();
      try {
        translate_kernel(pass);
      } catch (const Refusal& refusal) {
        kernel.refusal = refusal.note;
      }
      if (pass.learned) continue;
      if (!kernel.refusal) output = std::move(pass.output);
      break;
    }
  }
  translation.julia = file_text(output);
  return translation;
}

}  // namespace tilewright::translate
