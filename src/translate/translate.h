// translate.h: cuTile Python to cuTile.jl.
//
// Every axis is reversed, so a Python (M, K) array is a Julia (K, M) array over the same bytes. That turns
// right-aligned broadcasting into left-aligned and row-major reshapes into column-major, with no fix-ups.
// The kernel's arithmetic stays 0-based, and 1 is added where a value is used as an index. A variable that is
// only ever an index counts from 1.
//
// The translation is typed, but not specialized: it knows what is a constant, a scalar or a tile, and as
// much of each dtype as the source settles. Whatever it must assume goes into the Julia signature.
#pragma once

#include <optional>
#include <set>

#include "translate/syntax.h"

namespace tilewright::translate {

enum class Role : uint8_t { Unused, Scalar, Constant, Array, List };
/// In order of promotion. A value of Unknown category is an integer or a float.
enum class Category : uint8_t { Bool, Integer, Unknown, Float };

/// What the user has said of a parameter, and what the kernel's use of it shows.
struct Parameter {
  std::string name;
  Role role = Role::Unused;
  Category category = Category::Unknown;
  std::string dtype;    ///< cuTile's name for it, if it is fixed.
  std::set<int> ranks;  ///< Several, if the kernel branches on the rank.

  bool assumed_float = false;  ///< The translation is right for floats only,
  bool assumed_wide = false;   ///< or for integers of at least 32 bits.
  bool unit_stride = false;    ///< Its last axis must be dense.

  // For choosing test inputs.
  std::string likely_dtype;
  bool in_shape = false;
  bool is_lock = false;
  std::set<double> compared_with;
};

struct Note {
  Location location;
  std::string text;
};

struct KernelTranslation {
  std::string key;
  std::string name;      ///< In Julia.
  std::string launcher;  ///< In Julia.
  std::vector<Parameter> parameters;
  int grid_rank = 1;
  std::optional<Note> refusal;
  std::vector<Note> notes;  ///< Where the Julia differs on purpose.
};

struct Translation {
  std::string julia;  ///< The kernels that were not refused, and all that they use.
  std::vector<KernelTranslation> kernels;
};

/// `signatures` gives, by a kernel's key, the role, dtype or rank of any of its parameters.
Translation translate_module(const Module& module,
                             const std::map<std::string, std::vector<Parameter>>& signatures);

struct OperationExample {
  std::string name;
  std::string example;  ///< A Python expression or statement that uses it.
};

/// Every function that the translator knows.
std::vector<OperationExample> operation_examples();
/// Dtypes and enum members, as (Python, Julia).
std::vector<std::pair<std::string, std::string>> name_table();

}  // namespace tilewright::translate
