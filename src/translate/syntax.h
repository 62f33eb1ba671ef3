// syntax.h: cuTile Python as the translator sees it.
//
// Python's own parser reads the file, and python/tilewright/_translate/source.py resolves every name and
// reduces the tree to these nodes.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "support/error.h"

namespace tilewright::translate {

/// Comments give `text` and (children).
enum class Syntax : uint8_t {
  Local,        ///< name
  Global,       ///< key in Module::definitions
  External,     ///< path, such as ct.load, np.float32, math.inf or min
  Integer,      ///< decimal digits
  Float,        ///< digits, as Python prints them
  Bool,         ///< true or false
  None,         ///<
  String,       ///< contents
  Tuple,        ///< (items...)
  Attribute,    ///< name (object)
  Call,         ///< (callee, arguments...)
  Keyword,      ///< name (value)
  Binary,       ///< operator (left, right). Comparisons, `and` and `or` too
  Unary,        ///< operator (operand)
  Choice,       ///< (condition, if true, if false)
  Subscript,    ///< (object, index)
  Colon,        ///< The slice `:`
  Unsupported,  ///< what it is
  Assign,       ///< (target, value)
  Evaluate,     ///< (expression)
  If,           ///< (condition, block, block)
  For,          ///< (target, iterable, block)
  While,        ///< (condition, block)
  Return,       ///< (value?)
  Jump,         ///< break or continue
  Comment,      ///< A line that holds only `comment`, or is blank
  Block,        ///< (statements...)
  Parameter,    ///< name (annotation as a String, default?)
  Function,     ///< docstring (parameters as a Tuple, block, hints as a Tuple, comments above it)
};

struct Node {
  Syntax kind{};
  std::string text;
  int line = 0;
  std::string comment;  ///< With its `#`.
  std::vector<Node> children;

  const Node& operator[](size_t index) const { return children.at(index); }
};

/// A kernel, a helper function, or the expression of a module constant.
struct Definition {
  std::string name;
  std::string file;
  Node node;
};

struct Module {
  std::map<std::string, Definition> definitions;
  std::vector<std::string> kernels;  ///< Keys of `definitions`, in the file's order.
};

}  // namespace tilewright::translate
