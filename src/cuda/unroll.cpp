#include "cuda/unroll.h"

#include <algorithm>
#include <array>
#include <map>
#include <set>
#include <span>

#include "cuda/tokens.h"

namespace tilewright {
namespace {

/// A longer loop costs NVRTC's front end more than it saves its optimizer.
constexpr int64_t kMostTrips = 16;

/// Evaluates an index such as `((i & ~7) >> 3) + 1`, once its variables are numbers.
class IndexEvaluator {
 public:
  explicit IndexEvaluator(std::span<const Piece> pieces) : pieces_(pieces) {}

  std::optional<int64_t> run() {
    const int64_t value = binary(0);
    return failed_ || !pieces_.empty() ? std::nullopt : std::optional(value);
  }

 private:
  /// Loosest first. A shift is two tokens.
  static constexpr std::array<std::string_view, 6> kLevels{"|", "^", "&", "<>", "+-", "*"};

  std::string_view next() const { return pieces_.empty() ? "" : pieces_[0].token; }
  std::string_view take() {
    const std::string_view token = next();
    pieces_ = pieces_.subspan(pieces_.empty() ? 0 : 1);
    return token;
  }

  int64_t binary(size_t level) {
    if (level == kLevels.size()) return unary();
    int64_t left = binary(level + 1);
    while (!failed_ && is_one_of(next(), kLevels[level])) {
      const std::string_view mark = take();
      if (is_one_of(mark, "<>")) failed_ = take() != mark;
      left = apply(mark[0], left, binary(level + 1));
      failed_ |= left < INT32_MIN || left > INT32_MAX;
    }
    return failed_ ? 0 : left;
  }

  static int64_t apply(char mark, int64_t a, int64_t b) {
    switch (mark) {
      case '|': return a | b;
      case '^': return a ^ b;
      case '&': return a & b;
      case '<': return a << (b & 31);
      case '>': return a >> (b & 31);
      case '+': return a + b;
      case '-': return a - b;
      default: return a * b;
    }
  }

  int64_t unary() {
    const std::string_view token = take();
    if (token == "~") return ~unary();
    const std::optional<int64_t> value = token == "(" ? binary(0) : number_in(token);
    failed_ |= !value || (token == "(" && take() != ")");
    return value.value_or(0);
  }

  std::span<const Piece> pieces_;
  bool failed_ = false;
};

class Unroller {
 public:
  explicit Unroller(std::string_view text) : in_(pieces_of(text)) {
    copy(0, in_.size());
    drop_unread_elements();
  }

  std::string text() const { return text_of(out_); }

 private:
  /// A statement of the output that only computes one element of a new array.
  struct Element {
    size_t first, end;
  };

  std::string_view spelt(int64_t number) {
    return numbers_.try_emplace(number, std::to_string(number)).first->second;
  }

  void copy(size_t first, size_t end) {
    for (size_t at = first; at < end;) {
      if (const auto loop = register_loop_at(in_, at);
          loop && (loop->count / loop->step <= kMostTrips || defines_indices(*loop, at))) {
        write_out(*loop, at);
        at = loop->end;
        continue;
      }
      Piece piece = in_[at++];
      const auto index = std::ranges::find(indices_, piece.token, &Index::first);
      if (index != indices_.end() && out_.back().token != ".") piece.token = index->second;
      if (piece.token == "]") fold_subscript();
      out_.push_back(piece);
    }
  }

  void write_out(const RegisterLoop& loop, size_t head) {
    const bool defines = defines_indices(loop, head);
    out_.push_back({in_[head].gap, "{"});
    for (int64_t i = 0; i < loop.count; i += loop.step) {
      indices_.emplace_back(loop.index, spelt(i));
      const size_t first = out_.size();
      copy(loop.body, loop.end);
      if (defines) elements_.push_back({first, out_.size()});
      indices_.pop_back();
    }
    out_.push_back({"", "}"});
  }

  /// As in `u32 at[4]; TW_EACH(i, 4) at[i] = u32(x) + i;`, which calls nothing and assigns nothing else.
  bool defines_indices(const RegisterLoop& loop, size_t head) const {
    const auto token = [&](size_t at) { return in_[at].token; };
    if (head < 6 || loop.end < loop.body + 6 || token(head - 5) != token(loop.body) ||
        token(head - 4) != "[" || !(is_integer_type(token(head - 6)) || token(head - 6) == "*") ||
        token(loop.body + 2) != loop.index || token(loop.body + 4) != "=")
      return false;
    for (size_t at = loop.body + 5; at < loop.end; ++at) {
      const std::string_view last = token(at - 1);
      const bool calls = token(at) == "(" && in_[at].gap.empty() && !is_integer_type(last) &&
                         (is_name_part(last[0]) || is_one_of(last, ">)]"));
      const bool assigns = token(at) == "=" ? !is_one_of(last, "<>=!") && token(at + 1) != "="
                                            : is_one_of(last, "+-") && token(at) == last;
      if (calls || assigns) return false;
    }
    return true;
  }

  static bool is_integer_type(std::string_view word) {
    return word == "bool" || (is_one_of(word.substr(0, 1), "iu") && number_in(word.substr(1)).has_value());
  }

  void fold_subscript() {
    size_t first = out_.size();
    while (first > 0 && !is_one_of(out_[first - 1].token, "[]")) --first;
    if (first == 0 || out_[first - 1].token != "[") return;
    if (const auto value = IndexEvaluator(std::span(out_).subspan(first)).run()) {
      out_.resize(first);
      out_.push_back({"", spelt(*value)});
    }
  }

  // Only later text can read an array. Two that share a name only keep more of each other's elements.
  void drop_unread_elements() {
    std::set<std::pair<std::string_view, std::string_view>> read;  // An empty index stands for all.
    Pieces kept;
    for (size_t end = out_.size(); end > 0;) {
      if (!elements_.empty() && elements_.back().end == end) {
        const size_t first = elements_.back().first;
        elements_.pop_back();
        if (!read.contains({out_[first].token, ""}) &&
            !read.contains({out_[first].token, out_[first + 2].token})) {
          end = first;
          continue;
        }
      }
      const size_t at = --end;
      kept.push_back(out_[at]);
      if (out_[at].token.empty() || !is_name_part(out_[at].token[0]) || number_in(out_[at].token)) continue;
      const bool takes_address = at > 0 && out_[at - 1].token == "&" && out_[at].gap.empty();
      const bool reads_one = !takes_address && at + 3 < out_.size() && out_[at + 1].token == "[" &&
                             number_in(out_[at + 2].token) && out_[at + 3].token == "]";
      read.emplace(out_[at].token, reads_one ? out_[at + 2].token : "");
    }
    out_.assign(kept.rbegin(), kept.rend());
  }

  using Index = std::pair<std::string_view, std::string_view>;

  const Pieces in_;
  Pieces out_;
  std::vector<Index> indices_;  ///< Those of the loops being written out, with their values.
  std::vector<Element> elements_;
  std::map<int64_t, std::string> numbers_;
};

}  // namespace

std::string unroll_register_loops(std::string_view text) { return Unroller(text).text(); }

}  // namespace tilewright
