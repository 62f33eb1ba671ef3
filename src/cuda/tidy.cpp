#include "cuda/tidy.h"

#include <algorithm>
#include <set>

#include "cuda/source_writer.h"
#include "cuda/tokens.h"

namespace tilewright {
namespace {

/// Those that Python allows as names, and the lower-case macros of the C library.
constexpr std::string_view kReserved =
    "alignas alignof and_eq asm auto bitand bitor bool case catch char char8_t char16_t char32_t co_await "
    "co_return co_yield compl concept const const_cast consteval constexpr constinit decltype default delete "
    "do "
    "double dynamic_cast enum errno explicit export extern false float friend goto inline int linux long "
    "math_errhandling mutable namespace new noexcept not_eq nullptr operator or_eq private protected public "
    "register reinterpret_cast requires short signed sizeof static static_assert static_cast stderr stdin "
    "stdout "
    "struct switch template this thread_local throw true tw typedef typeid typename typeof union unix "
    "unsigned "
    "using virtual void volatile wchar_t xor xor_eq and or not break class continue else for if return try "
    "while";

bool may_be_macro(std::string_view name) {
  const bool has_lower_case = std::ranges::any_of(name, [](char c) { return c >= 'a' && c <= 'z'; });
  return name.starts_with('_') || name.starts_with("cuda") || (name.size() > 2 && !has_lower_case);
}

/// Gives the length of the loop's head if it did, and else 0.
size_t unroll_if_single(Pieces& pieces, size_t head) {
  const auto loop = register_loop_at(pieces, head);
  if (!loop || loop->count != loop->step) return 0;
  for (size_t at = loop->body; at < loop->end; ++at)
    if (pieces[at].token == loop->index && pieces[at - 1].token != ".") pieces[at].token = "0";
  pieces[loop->body].gap = pieces[head].gap;
  return loop->body - head;
}

/// `done` ends in a parenthesis, and another bracket closes next.
bool drop_inner_parentheses(Pieces& done) {
  size_t open = done.size() - 1;
  for (int depth = 1; depth > 0 && open > 1;) {
    const std::string_view token = done[--open].token;
    if (depth == 1 && token == ",") return false;
    depth += token == ")" ? 1 : token == "(" ? -1 : 0;
  }
  if (!is_one_of(done[open - 1].token, "([") || !done[open].gap.empty() || !done.back().gap.empty())
    return false;
  done.pop_back();
  done.erase(done.begin() + static_cast<std::ptrdiff_t>(open));
  return true;
}

/// Simplifies the end of `done`, given the token that comes next.
bool fold(Pieces& done, std::string_view next) {
  const auto back = [&](size_t n) { return n < done.size() ? done[done.size() - 1 - n].token : ""; };
  const auto is_operand = [&](size_t n) {
    return !back(n).empty() && (is_name_part(back(n)[0]) || is_one_of(back(n), ")]"));
  };
  const auto to_zero = [&](size_t count) {
    done.resize(done.size() - count + 1);
    done.back().token = "0";
    return true;
  };
  if (back(0) == ")" && back(1) == "0" && back(2) == "(" && is_one_of(back(3), "([+^*")) return to_zero(3);
  if (back(0) == ")" && is_one_of(next, ")]") && drop_inner_parentheses(done)) return true;
  if (is_one_of(next, ")]") && number_in(back(0))) {
    const size_t marks =
        back(1) == "&"                                                                           ? 1
        : (back(1) == "~" && back(2) == "&") || (is_one_of(back(1), "<>") && back(2) == back(1)) ? 2
                                                                                                 : 0;
    if (marks > 0 && back(marks + 1) == "0" && is_one_of(back(marks + 2), "([")) return to_zero(marks + 2);
  }
  if (back(0) != "0" || !is_one_of(next, ")],;}+")) return false;
  if (back(1) == "*" && number_in(back(2)) && is_one_of(back(3), "([,+")) return to_zero(3);
  if (!(is_one_of(back(1), "+-") || (back(1) == "^" && next != "+")) || !is_operand(2)) return false;
  done.resize(done.size() - 2);
  return true;
}

}  // namespace

std::string Names::fresh(std::string_view wanted, int scope) {
  const std::string stem = wanted.empty() ? "v" : identifier(wanted);
  std::string name = cat(stem, "_", wishes_.size(), "_");
  wishes_.emplace(name, Wish{stem, scope});
  return name;
}

std::string Names::shorten(std::string_view text) const {
  // A word may be a name of ours with an ending, as `ring_3__put` is.
  const auto wish_behind = [&](std::string_view word) {
    for (size_t end = word.rfind('_'); end != std::string_view::npos && end > 0;
         end = word.rfind('_', end - 1))
      if (const auto found = wishes_.find(word.substr(0, end + 1)); found != wishes_.end()) return found;
    return wishes_.end();
  };
  const Pieces pieces = pieces_of(text);
  std::map<std::string, std::set<int>, std::less<>> taken;
  for (const std::string_view word : tokens_of(kReserved)) taken[std::string(word)] = {0};
  for (const Piece& piece : pieces)
    if (!taken.contains(piece.token) && wish_behind(piece.token) == wishes_.end())
      taken[std::string(piece.token)] = {0};

  std::map<std::string_view, std::string> chosen;
  std::map<std::pair<std::string, int>, int> numbers;
  std::string result;
  for (const Piece& piece : pieces) {
    const auto wish = wish_behind(piece.token);
    result += piece.gap;
    if (wish == wishes_.end()) {
      result += piece.token;
      continue;
    }
    const auto& [stem, scope] = wish->second;
    const std::string wanted = cat(stem, piece.token.substr(wish->first.size()));
    for (std::string& name = chosen[piece.token]; name.empty();) {
      const int number = numbers[{wanted, scope}]++;
      const std::string next = number == 0 ? wanted : cat(wanted, wanted == "v" ? "" : "_", number);
      std::set<int>& scopes = taken[next];
      const bool clashes = scopes.contains(0) || scopes.contains(scope) || (scope == 0 && !scopes.empty());
      if (clashes || (number == 0 && (may_be_macro(next) || next == "v"))) continue;
      scopes.insert(scope);
      name = next;
    }
    result += chosen[piece.token];
  }
  return result;
}

std::string unroll_single_trips(std::string_view text) {
  Pieces pieces = pieces_of(text);
  Pieces done;
  for (size_t at = 0; at < pieces.size();) {
    if (const size_t head = unroll_if_single(pieces, at); head > 0) {
      at += head;
      continue;
    }
    done.push_back(pieces[at++]);
    while (at < pieces.size() && fold(done, pieces[at].token)) continue;
  }
  return text_of(done);
}

}  // namespace tilewright
