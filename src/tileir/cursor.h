// cursor.h: reads numbers and tables from a part of a file of bytecode, and never past that part's end.
#pragma once

#include "support/limits.h"
#include "tileir/bytecode.h"

namespace tilewright::tileir {

class Cursor {
 public:
  Cursor(std::string_view bytes, const std::string& file) : bytes_(bytes), file_(&file) {}

  size_t offset() const { return origin_ + at_; }
  size_t left() const { return bytes_.size() - at_; }

  [[noreturn]] void fail(const std::string& what) const { throw UserError(at_byte(*file_, last_, what)); }
  /// Blames the number that was read last.
  void require(bool holds, const char* what) const {
    if (!holds) fail(what);
  }

  void check(const Limit& limit, uint64_t amount) const {
    if (amount > static_cast<uint64_t>(limit.most))
      throw Unsupported(at_byte(*file_, last_, limit.message()));
  }

  std::string_view bytes(uint64_t count) {
    last_ = offset();
    if (count > left()) fail(cat("the data is cut short: ", count, " bytes needed, ", left(), " left"));
    at_ += count;
    return bytes_.substr(at_ - count, count);
  }
  /// The next `count` bytes, as a part of their own.
  Cursor part(uint64_t count) {
    Cursor inner(bytes(count), *file_);
    inner.origin_ = inner.last_ = last_;
    return inner;
  }
  void align(uint64_t alignment) { bytes((alignment - offset() % alignment) % alignment); }

  uint8_t byte() { return bytes(1)[0]; }
  /// Little-endian and signed.
  int64_t fixed(int width) {
    uint64_t bits = 0;
    for (const char next : bytes(width)) bits = bits >> 8 | uint64_t{static_cast<uint8_t>(next)} << 56;
    return static_cast<int64_t>(bits) >> (64 - 8 * width);
  }
  uint64_t varint() {
    const size_t start = offset();
    uint64_t number = 0;
    for (int shift = 0; shift < 64; shift += 7) {
      const uint8_t next = byte();
      last_ = start;
      number |= uint64_t{next & 0x7fU} << shift;
      if (next < 0x80) return number;
    }
    fail("a number is longer than 64 bits");
  }
  int64_t zigzag() {
    const uint64_t number = varint();
    return static_cast<int64_t>(number >> 1 ^ -(number & 1));
  }
  /// The length of a list whose items take at least a byte each.
  size_t count() {
    const uint64_t number = varint();
    require(number <= left(), "a list is longer than the data that holds it");
    return number;
  }
  Shape list(int width) {
    Shape numbers(count());
    for (int64_t& number : numbers) number = fixed(width);
    return numbers;
  }

  /// Splits all that is left: a count, the offset of each item in `width` bytes, and the items.
  std::vector<Cursor> table(int width) {
    Shape starts(count());
    if (starts.empty()) return {};
    align(width);
    for (int64_t& start : starts) start = fixed(width);
    starts.push_back(static_cast<int64_t>(left()));
    bytes(starts[0]);
    std::vector<Cursor> items;
    for (size_t i = 1; i < starts.size(); ++i) {
      require(starts[i] >= starts[i - 1], "the offsets of a table do not ascend");
      items.push_back(part(starts[i] - starts[i - 1]));
    }
    return items;
  }
  /// Reads an index into `table`.
  template <class Item>
  Item pick(const std::vector<Item>& table, const char* what) {
    const uint64_t index = varint();
    if (index >= table.size()) fail(cat("there is no ", what, " number ", index));
    return table[index];
  }

 private:
  std::string_view bytes_;
  const std::string* file_;
  size_t origin_ = 0;
  size_t at_ = 0;
  size_t last_ = 0;
};

}  // namespace tilewright::tileir
