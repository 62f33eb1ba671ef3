// The table is a DWARF 2 line program. NVIDIA adds an undocumented opcode, which sets the context of the rows
// after it: the number of the row of their call, counted from 1 in each sequence, or 0 outside any call.
#include "runtime/line_table.h"

#include <elf.h>

#include <cstdint>
#include <cstring>
#include <string_view>
#include <vector>

namespace tilewright {
namespace {

enum Opcode : uint8_t { kExtended, kCopy, kAdvancePc, kAdvanceLine, kSetFile, kSetBasicBlock = 7 };
enum ExtendedOpcode : uint8_t { kEndSequence = 1, kSetAddress = 2, kSetContext = 0x90 };

struct UnknownForm {};

void expect(bool holds) {
  if (!holds) throw UnknownForm{};
}

struct Reader {
  std::string_view bytes;
  uint64_t at = 0;

  template <class T>
  T fixed() {
    expect(at <= bytes.size() && sizeof(T) <= bytes.size() - at);
    T value;
    std::memcpy(&value, bytes.data() + at, sizeof value);
    at += sizeof value;
    return value;
  }

  int64_t number(bool is_signed = false) {
    int64_t value = 0;
    for (int shift = 0;; shift += 7) {
      expect(shift < 56);
      const auto byte = fixed<uint8_t>();
      value |= int64_t{byte & 0x7F} << shift;
      if (byte < 0x80) return is_signed && byte >= 0x40 ? value - (int64_t{0x80} << shift) : value;
    }
  }
};

/// In the signed form, which for a number that is not negative also reads as the unsigned one.
void write(std::string& program, Opcode opcode, int64_t number) {
  program += static_cast<char>(opcode);
  for (; number < -0x40 || number >= 0x40; number >>= 7) program += static_cast<char>(number | 0x80);
  program += static_cast<char>(number & 0x7F);
}

struct Row {
  int64_t address = 0;
  int64_t file = 1;
  int64_t line = 1;
};

/// How one opcode moves both the address and the line.
struct Shorthand {
  int8_t line_base;
  uint8_t line_range;
  uint8_t first_opcode;
};

/// Each row has the place of its outermost call. The last only marks where the code ends.
std::vector<Row> read_sequence(Reader& in, const Shorthand& shorthand) {
  std::vector<Row> rows;
  Row row;
  int64_t context = 0;
  const auto add_row = [&] {
    expect(context <= std::ssize(rows));
    rows.push_back(context == 0 ? row : rows[context - 1]);
    rows.back().address = row.address;
  };
  while (true) {
    const auto opcode = in.fixed<uint8_t>();
    if (opcode >= shorthand.first_opcode) {
      row.address += (opcode - shorthand.first_opcode) / shorthand.line_range;
      row.line += shorthand.line_base + (opcode - shorthand.first_opcode) % shorthand.line_range;
      add_row();
    } else if (opcode == kCopy) {
      add_row();
    } else if (opcode == kAdvancePc) {
      row.address += in.number();
    } else if (opcode == kAdvanceLine) {
      row.line += in.number(true);
    } else if (opcode == kSetFile) {
      row.file = in.number();
    } else {
      expect(opcode == kExtended);
      const int64_t size = in.number();
      const uint64_t next = in.at + size;
      const auto extended = in.fixed<uint8_t>();
      if (extended == kEndSequence) break;
      expect(extended == kSetContext);
      context = in.number();
      in.at = next;
    }
  }
  rows.push_back(row);
  return rows;
}

std::string write_sequence(const std::vector<Row>& rows, size_t size) {
  std::string program;
  Row last;
  for (size_t i = 0; i + 1 < rows.size(); ++i) {
    const Row& row = rows[i];
    const bool is_repeat = !program.empty() && row.file == last.file && row.line == last.line;
    if (is_repeat || row.address == rows[i + 1].address) continue;
    if (row.file != last.file) write(program, kSetFile, row.file);
    if (row.line != last.line) write(program, kAdvanceLine, row.line - last.line);
    if (row.address != last.address) write(program, kAdvancePc, row.address - last.address);
    program += static_cast<char>(kCopy);
    last = row;
  }
  write(program, kAdvancePc, rows.back().address - last.address);
  const std::string end{kExtended, 1, kEndSequence};
  expect(program.size() + end.size() <= size);
  program.resize(size - end.size(), kSetBasicBlock);  // Which does nothing there.
  return program + end;
}

std::string rewritten(std::string_view table) {
  std::string result(table);
  for (Reader in{table}; in.at < table.size();) {
    const uint64_t unit_size = in.fixed<uint32_t>();
    const uint64_t unit_end = in.at + unit_size;
    expect(in.fixed<uint16_t>() == 2);
    const uint64_t header_size = in.fixed<uint32_t>();
    const uint64_t header_end = in.at + header_size;
    expect(in.fixed<uint8_t>() == 1);  // Addresses count bytes.
    in.fixed<uint8_t>();
    const auto shorthand = in.fixed<Shorthand>();
    expect(shorthand.line_range > 0 && shorthand.first_opcode > kSetBasicBlock);
    for (in.at = header_end; in.at < unit_end;) {
      // A sequence's first address stays where it is, since a relocation points at it.
      expect(in.fixed<uint8_t>() == kExtended && in.number() == 9 && in.fixed<uint8_t>() == kSetAddress);
      in.fixed<uint64_t>();
      const uint64_t start = in.at;
      const std::vector<Row> rows = read_sequence(in, shorthand);
      result.replace(start, in.at - start, write_sequence(rows, in.at - start));
    }
  }
  return result;
}

}  // namespace

void credit_outermost_calls(std::string& cubin) {
  const std::string_view bytes = cubin;
  try {
    const auto header = Reader{bytes}.fixed<Elf64_Ehdr>();
    const auto section = [&](size_t index) {
      const auto found = Reader{bytes, header.e_shoff + index * sizeof(Elf64_Shdr)}.fixed<Elf64_Shdr>();
      expect(found.sh_offset <= bytes.size());
      return found;
    };
    for (size_t i = 0; i < header.e_shnum; ++i) {
      const uint64_t name = section(header.e_shstrndx).sh_offset + section(i).sh_name;
      if (name >= bytes.size() || std::strcmp(&cubin[name], ".debug_line") != 0) continue;
      const std::string table = rewritten(bytes.substr(section(i).sh_offset, section(i).sh_size));
      table.copy(&cubin[section(i).sh_offset], table.size());
    }
  } catch (const UnknownForm&) {
    return;
  }
}

}  // namespace tilewright
