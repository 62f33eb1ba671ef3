// translate.cpp: the translator and the Julia front end for Python. Everything crosses as plain data.
#include "translate/translate.h"

#include <nanobind/stl/map.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/set.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/vector.h>

#include <algorithm>

#include "bindings/bindings.h"
#include "ir/text.h"
#include "julia/front_end.h"
#include "passes/remove_dead_code.h"

namespace tilewright::python {
namespace {

using Words = std::vector<std::string_view>;

/// In the order of their enumerators.
const Words kSyntaxNames = {"Local",  "Global",   "External", "Integer",   "Float",   "Bool",
                            "None",   "String",   "Tuple",    "Attribute", "Call",    "Keyword",
                            "Binary", "Unary",    "Choice",   "Subscript", "Colon",   "Unsupported",
                            "Assign", "Evaluate", "If",       "For",       "While",   "Return",
                            "Jump",   "Comment",  "Block",    "Parameter", "Function"};
const Words kRoleNames = {"unused", "scalar", "constant", "array", "list"};
const Words kCategoryNames = {"bool", "int", "any", "float"};
const Words kArgumentKinds = {"scalar", "constant", "array", "list"};

template <class Enum>
Enum enumerator(const Words& names, nb::handle name) {
  const auto found = std::find(names.begin(), names.end(), nb::cast<std::string_view>(name));
  internal_check(found != names.end(), "unknown name ", nb::cast<std::string_view>(name));
  return static_cast<Enum>(found - names.begin());
}

translate::Node python_node(nb::handle data) {
  translate::Node node{enumerator<translate::Syntax>(kSyntaxNames, data[0]), nb::cast<std::string>(data[1]),
                       nb::cast<int>(data[2]), nb::cast<std::string>(data[4])};
  for (const nb::handle child : nb::object(data[3])) node.children.push_back(python_node(child));
  return node;
}

nb::tuple note_data(const translate::Note& note) {
  return nb::make_tuple(note.location.file, note.location.line, note.text);
}

nb::dict kernel_data(const translate::KernelTranslation& kernel) {
  nb::list parameters, notes;
  for (const translate::Parameter& p : kernel.parameters)
    parameters.append(nb::make_tuple(p.name, kRoleNames[static_cast<int>(p.role)],
                                     p.assumed_float ? "float" : kCategoryNames[static_cast<int>(p.category)],
                                     p.likely_dtype, p.ranks, p.in_shape, p.is_lock, p.compared_with));
  for (const translate::Note& note : kernel.notes) notes.append(note_data(note));
  nb::dict data;
  data["key"] = kernel.key;
  data["name"] = kernel.name;
  data["launcher"] = kernel.launcher;
  data["grid_rank"] = kernel.grid_rank;
  data["parameters"] = parameters;
  data["notes"] = notes;
  data["refusal"] = kernel.refusal ? nb::object(note_data(*kernel.refusal)) : nb::none();
  return data;
}

nb::tuple translate_to_julia(const nb::dict& definitions, std::vector<std::string> kernels,
                             const nb::dict& signatures) {
  translate::Module module{.kernels = std::move(kernels)};
  for (const auto [key, data] : definitions)
    module.definitions[nb::cast<std::string>(key)] = {nb::cast<std::string>(data[0]),
                                                      nb::cast<std::string>(data[1]), python_node(data[2])};
  std::map<std::string, std::vector<translate::Parameter>> given;
  for (const auto [key, parameters] : signatures)
    for (const nb::handle data : parameters)
      given[nb::cast<std::string>(key)].push_back({.name = nb::cast<std::string>(data[0]),
                                                   .role = enumerator<translate::Role>(kRoleNames, data[1]),
                                                   .dtype = nb::cast<std::string>(data[2]),
                                                   .ranks = nb::cast<std::set<int>>(data[3])});
  const translate::Translation translation = translate::translate_module(module, given);
  nb::list results;
  for (const translate::KernelTranslation& kernel : translation.kernels) results.append(kernel_data(kernel));
  return nb::make_tuple(translation.julia, results);
}

julia::ArgumentType argument_type(nb::handle data) {
  return {enumerator<julia::ArgumentType::Kind>(kArgumentKinds, data[0]),
          nb::cast<std::string>(data[1]),
          nb::cast<int>(data[2]),
          nb::cast<int>(data[3]),
          nb::cast<int64_t>(data[4]),
          nb::cast<double>(data[5])};
}

nb::list diagnostics_data(const std::vector<julia::Diagnostic>& diagnostics) {
  nb::list list;
  for (const julia::Diagnostic& d : diagnostics)
    list.append(nb::make_tuple(d.line, d.column, d.rule, d.message, d.fix, d.is_error));
  return list;
}

nb::dict lower_julia(const julia::Program& program, const std::string& kernel, const nb::list& arguments,
                     bool with_ir) {
  std::vector<julia::ArgumentType> types;
  for (const nb::handle data : arguments) types.push_back(argument_type(data));
  julia::Lowered lowered = program.lower(program.kernel_named(kernel), types);
  const bool has_ir = with_ir && lowered.kernel && lowered.unsupported.empty();
  // Both versions of cuTile drop a load whose result is unused, so it must not fault here.
  if (has_ir) remove_dead_code(*lowered.kernel);
  nb::list names;
  for (const julia::ArgumentType& type : lowered.arguments)
    names.append(type.form == "Val" ? type.form : type.type);
  nb::dict data;
  data["ir"] = has_ir ? print(*lowered.kernel) : "";
  data["diagnostics"] = diagnostics_data(lowered.diagnostics);
  data["progress"] = lowered.progress;
  data["types"] = names;
  data["tiles"] = lowered.largest_tiles;
  data["unsupported"] = lowered.unsupported;
  return data;
}

}  // namespace

void bind_translator(nb::module_& module) {
  module.def("translate_to_julia", translate_to_julia);
  module.def("translated_names", translate::name_table);
  module.def("translated_operations", [] {
    nb::list rows;
    for (const auto& [name, example] : translate::operation_examples())
      rows.append(nb::make_tuple(name, example));
    return rows;
  });
  module.def("julia_rules", [] {
    nb::list rows;
    for (const auto& [name, summary] : julia::all_rules()) rows.append(nb::make_tuple(name, summary));
    return rows;
  });
  nb::class_<julia::Program>(module, "JuliaProgram")
      .def(nb::init<std::string_view, std::string>())
      .def("kernels",
           [](const julia::Program& program) {
             nb::list kernels;
             for (const julia::KernelSite& kernel : program.kernels()) {
               nb::list names;
               for (const julia::Node& parameter : (*kernel.function)[0].children)
                 names.append(julia::parameter_name(parameter));
               kernels.append(nb::make_tuple(kernel.name, kernel.function->line, names));
             }
             return kernels;
           })
      .def("lower", lower_julia)
      .def("validate",
           [](const julia::Program& program, const std::string& kernel, const nb::dict& arguments) {
             std::map<std::string, julia::ArgumentType> given;
             for (const auto [name, data] : arguments)
               given[nb::cast<std::string>(name)] = argument_type(data);
             return diagnostics_data(program.validate(program.kernel_named(kernel), given));
           });
}

}  // namespace tilewright::python
