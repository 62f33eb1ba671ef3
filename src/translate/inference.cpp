// inference.cpp: Python kernels declare neither ranks nor dtypes, so each use of a parameter teaches them.
#include "translate/translator.h"

namespace tilewright::translate {

void Translator::for_sources(const Term& value, const std::function<void(Parameter&)>& update) {
  for (const int source : value.sources) update(pass_.kernel.parameters[source]);
}

Term Translator::number(Term value) {
  if (!value.is_number()) refuse(cat("`", value.text, "` is used as a number or a tile, but is neither"));
  if (value.parameter >= 0 && pass_.kernel.parameters[value.parameter].role == Role::Unused)
    pass_.kernel.parameters[value.parameter].role = Role::Scalar;
  return value;
}

Term Translator::tile(Term value) {
  value = number(std::move(value));
  if (!value.is(Kind::Tile)) refuse(cat("`", value.text, "` must be a tile with at least one axis"));
  return value;
}

Term Translator::array(Term value, int rank, Role role) {
  const Kind kind = role == Role::List ? Kind::List : Kind::Array;
  if (value.is(Kind::Scalar) && value.parameter >= 0 &&
      pass_.kernel.parameters[value.parameter].role < Role::Constant) {
    Parameter& parameter = pass_.kernel.parameters[value.parameter];
    parameter = {.name = parameter.name, .role = role};
    pass_.learned = true;
  } else if (value.is(Kind::Scalar) && value.parameter >= 0) {
    // It became an array earlier in this pass, unless it is a constant.
    if (pass_.kernel.parameters[value.parameter].role == Role::Constant)
      refuse("a constant is used as an array");
  } else if (!value.is(kind)) {
    refuse(cat("`", value.text, "` is used as ", role == Role::List ? "a list" : "an array",
               ", but is not one"));
  }
  if (!value.is(kind)) value.rank = kUnknownRank;
  value.kind = kind;
  if (rank == kUnknownRank) return value;
  value.rank = rank;
  for_sources(value, [&](Parameter& parameter) { pass_.learned |= parameter.ranks.insert(rank).second; });
  return value;
}

Term Translator::integer(Term value) {
  value = number(std::move(value));
  if (value.category() == Category::Float)
    refuse(cat("`", value.text, "` must be an integer, but is a float"));
  if (value.category() != Category::Unknown) return value;
  for_sources(value, [&](Parameter& parameter) {
    if (parameter.category != Category::Unknown) return;
    parameter.category = Category::Integer;
    pass_.learned = true;
  });
  value.element.category = Category::Integer;
  return value;
}

void Translator::assume_float(Term& value) {
  if (value.category() == Category::Unknown && !value.element.is_word()) {
    for_sources(value,
                [](Parameter& parameter) { parameter.assumed_float |= parameter.role >= Role::Array; });
    value.element.category = Category::Float;
    if (value.element.known != nullptr && value.element.known->category != Category::Float)
      value.element.known = nullptr;
  } else if (value.category() != Category::Float) {
    value = convert(value, "float32");
  }
}

void Translator::suggest_dtype(const Term& value, std::string_view dtype) {
  if (value.is(Kind::Constant)) return;
  for_sources(value, [&](Parameter& parameter) {
    if (parameter.likely_dtype != "float32") parameter.likely_dtype = dtype;
  });
}

}  // namespace tilewright::translate
