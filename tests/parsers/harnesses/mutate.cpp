// mutate.cpp: changes that mostly keep an input's syntax, so that it gets past the first checks.
//
// libFuzzer's own cut words in half and shift the offsets of a binary file. They still make a third of all.
#include <algorithm>
#include <cctype>
#include <random>
#include <string>
#include <string_view>
#include <vector>

// NOLINTBEGIN(readability-identifier-naming)
extern "C" size_t LLVMFuzzerMutate(char* data, size_t size, size_t most);

namespace {

using Parts = std::vector<std::string_view>;

constexpr std::string_view kNumbers[] = {
    "0", "1", "2", "3", "-1", "64", "16777216", "2147483648", "4611686018427387904", "9223372036854775807"};

bool in_word(char c) { return std::isalnum(static_cast<unsigned char>(c)) != 0 || c == '_'; }

class Mutator {
 public:
  explicit Mutator(unsigned seed) : random_(seed) {}

  size_t below(size_t count) { return random_() % count; }

  /// Bytes are mostly small indices, tags and counts.
  void change_byte(char* data, size_t size) {
    char& byte = data[below(size)];
    const size_t choices[] = {byte + 1U, byte - 1U,  below(4),
                              below(32), below(128), size_t(data[below(size)])};
    byte = static_cast<char>(choices[below(std::size(choices))]);
  }

  /// Drops, repeats or replaces a word, an item of a list or a line.
  std::string change_text(std::string_view text) {
    const size_t unit = below(4);
    const Parts parts = unit == 0 ? split(text, "\n") : unit == 1 ? split(text, ",;()[]{}<>\n") : words(text);
    if (parts.empty()) return std::string(text);
    const std::string_view part = parts[below(parts.size())];
    std::string other(parts[below(parts.size())]);
    if (below(3) == 0) other = from_earlier_input(other, std::min<size_t>(unit, 2));
    if (unit > 1 && std::isdigit(part[0]) != 0) other = kNumbers[below(std::size(kNumbers))];

    const size_t start = part.data() - text.data();
    std::string changed(text);
    switch (unit > 1 ? 0 : below(3)) {
      case 0: return changed.replace(start, part.size(), other);
      case 1: return changed.insert(start, other + (unit == 0 ? "\n" : ", "));
      default:
        return start > 0 && text[start - 1] == ',' ? changed.erase(start - 1, part.size() + 1)
                                                   : changed.erase(start, part.size());
    }
  }

 private:
  static Parts split(std::string_view text, std::string_view separators) {
    Parts parts;
    for (size_t start = 0, end = 0; start < text.size(); start = end + 1) {
      end = std::min(text.find_first_of(separators, start), text.size());
      parts.push_back(text.substr(start, end - start));
    }
    return parts;
  }

  static Parts words(std::string_view text) {
    Parts parts;
    for (const char* start = text.begin();
         (start = std::find_if(start, text.end(), in_word)) != text.end();) {
      parts.emplace_back(start, std::find_if_not(start, text.end(), in_word));
      start = parts.back().end();
    }
    return parts;
  }

  /// Trades `part` for one of its kind that another input left.
  std::string from_earlier_input(const std::string& part, size_t kind) {
    static std::vector pools(3, std::vector<std::string>(512, "x"));
    std::vector<std::string>& pool = pools[kind];
    std::string taken = pool[below(pool.size())];
    pool[std::hash<std::string>()(part) % pool.size()] = part;
    return taken;
  }

  std::mt19937 random_;
};

}  // namespace

extern "C" size_t LLVMFuzzerCustomMutator(char* data, size_t size, size_t most, unsigned seed) {
  Mutator mutator(seed);
  if (size == 0 || mutator.below(3) == 0) return LLVMFuzzerMutate(data, size, most);
  // Both binary formats start so.
  if (data[0] == '\x7f') {
    mutator.change_byte(data, size);
    return size;
  }
  return mutator.change_text({data, size}).copy(data, most);
}
// NOLINTEND(readability-identifier-naming)
