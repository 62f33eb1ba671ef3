// elements.h: what the translator knows of a value's dtype.
#pragma once

#include <span>
#include <string_view>

#include "translate/translate.h"

namespace tilewright::translate {

struct DType {
  std::string_view python;
  std::string_view julia;
  Category category;
  int bits;

  bool is_unsigned() const { return python.starts_with("uint"); }
};

std::span<const DType> all_dtypes();
/// Null if there is none of that name.
const DType* dtype_named(std::string_view python);

/// The promotion of one dtype that is known and any number that are not.
struct Element {
  Category category = Category::Unknown;
  const DType* known = nullptr;
  /// A parameter's index stands for its dtype, and larger numbers for a choice between dtypes.
  std::set<int> unknown;

  /// Among `unknown`: an int32 or a float32, as Python passes a plain number.
  static constexpr int kWord = -1;

  static Element of(std::string_view python);
  /// What a constant of that category becomes where it needs a type.
  static Element default_for(Category category);

  /// The dtype, if it is the same in every use of the kernel.
  const DType* exact() const { return unknown.empty() ? known : nullptr; }
  bool is(std::string_view python) const { return exact() != nullptr && known->python == python; }
  bool is_unsigned() const { return known != nullptr && known->is_unsigned(); }
  bool is_word() const { return unknown == std::set{kWord}; }
  bool operator==(const Element&) const = default;
};

/// cuTile Python's promotion.
Element promote(const Element& a, const Element& b);

}  // namespace tilewright::translate
