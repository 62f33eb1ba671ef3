// A cubin is an ELF file. Its `.nv.info` sections hold records of a format byte, an attribute byte and a
// 16-bit value or length. NVIDIA documents neither those nor the instructions' encoding.
#include "runtime/cubin.h"

#include <elf.h>

#include <cstring>
#include <functional>
#include <map>
#include <set>

#include "support/error.h"

namespace tilewright {
namespace {

enum InfoAttribute : uint8_t {
  kMaxThreads = 0x05,
  kRequiredThreads = 0x10,
  kFrameSize = 0x11,
  kParameter = 0x17,
  kRegisterCount = 0x2F,
  kLargeParameter = 0x45,
  kAnnotations = 0x55,
};
enum SassOpcode : uint16_t {
  kLoadLocal = 0x183,
  kLoadShared = 0x184,
  kStoreLocal = 0x187,
  kStoreShared = 0x188
};

constexpr uint8_t kSizedRecord = 4;
constexpr uint32_t kSpillAnnotation = 1;
constexpr size_t kSpillsInRecord = 65536 / 8;
constexpr uint8_t kEntrySymbol = 0x10;
constexpr size_t kInstructionBytes = 16;
/// Names may share their ends, but only in a damaged file do many names or kernels cover the same bytes.
constexpr size_t kMostPasses = 8;

class CubinReader {
 public:
  CubinReader(std::string_view bytes, const std::string& file)
      : bytes_(bytes), file_(file), unread_(kMostPasses * bytes.size()) {}

  Cubin run() {
    if (!bytes_.starts_with(ELFMAG)) refuse("it is no ELF file");
    const auto header = read<Elf64_Ehdr>(bytes_, 0);
    if (header.e_ident[EI_CLASS] != ELFCLASS64 || header.e_machine != EM_CUDA)
      refuse("it is an ELF file for another processor");
    for (size_t i = 0; i < header.e_shnum; ++i)
      sections_.push_back(read<Elf64_Shdr>(bytes_, header.e_shoff + i * sizeof(Elf64_Shdr)));
    const std::string_view names = contents(header.e_shstrndx);
    for (size_t i = 0; i < sections_.size(); ++i) by_name_.emplace(string_at(names, sections_[i].sh_name), i);

    Cubin cubin;
    cubin.sm =
        static_cast<int>((header.e_ident[EI_ABIVERSION] < 8 ? header.e_flags : header.e_flags >> 8) & 0xFF);
    if (cubin.sm < 70) refuse(cat("it is for sm_", cubin.sm, ", whose instructions have another form"));
    // tileiras leaves the driver a host object with these callbacks. No other assembler does.
    if (const size_t host = section_named(".nv.host"); host < sections_.size())
      cubin.is_tile = contents(host).find("__CUDA_TILEIR_") != std::string_view::npos;
    const size_t table = section_named(".symtab");
    const std::string_view symbols = contents(table);
    for (uint32_t index = 0; index < symbols.size() / sizeof(Elf64_Sym); ++index) {
      const auto symbol = read<Elf64_Sym>(symbols, index * sizeof(Elf64_Sym));
      const std::string_view name = string_at(contents(sections_[table].sh_link), symbol.st_name);
      if (ELF64_ST_TYPE(symbol.st_info) == STT_FUNC && (symbol.st_other & kEntrySymbol) != 0)
        cubin.kernels.push_back(read_kernel(std::string(name), index, counted(contents(symbol.st_shndx))));
    }
    return cubin;
  }

 private:
  [[noreturn]] void refuse(const std::string& why) const {
    throw UserError(cat(file_, ": not a cubin that can be read: ", why));
  }

  std::string_view slice(std::string_view from, uint64_t offset, uint64_t size) const {
    if (offset > from.size() || size > from.size() - offset) refuse("it is cut short or damaged");
    return from.substr(offset, size);
  }

  template <class T>
  T read(std::string_view from, uint64_t offset) const {
    T value;
    std::memcpy(&value, slice(from, offset, sizeof value).data(), sizeof value);
    return value;
  }

  /// Keeps the work in proportion to the file.
  std::string_view counted(std::string_view part) {
    if (part.size() > unread_) refuse("its parts overlap");
    unread_ -= part.size();
    return part;
  }

  std::string_view string_at(std::string_view strings, uint64_t offset) {
    return counted(slice(strings, offset, strings.find('\0', offset) - offset));
  }

  std::string_view contents(size_t section) const {
    if (section >= sections_.size()) refuse("a section is missing");
    return slice(bytes_, sections_[section].sh_offset, sections_[section].sh_size);
  }

  /// The number of sections if there is none.
  size_t section_named(const std::string& name) const {
    const auto found = by_name_.find(name);
    return found == by_name_.end() ? sections_.size() : found->second;
  }

  void each_record(const std::string& section, const std::function<void(uint8_t, std::string_view)>& visit) {
    const std::string_view records = counted(contents(section_named(section)));
    for (size_t at = 0; at < records.size();) {
      const bool sized = read<uint8_t>(records, at) == kSizedRecord;
      const std::string_view payload = slice(records, at + 4, sized ? read<uint16_t>(records, at + 2) : 0);
      visit(read<uint8_t>(records, at + 1), payload);
      at += 4 + payload.size();
    }
  }

  /// For records that are lists of pairs of words.
  void each_pair(const std::string& section, InfoAttribute wanted,
                 const std::function<void(uint32_t, uint32_t)>& visit) {
    each_record(section, [&](uint8_t attribute, std::string_view payload) {
      for (size_t pair = 0; attribute == wanted && pair < payload.size(); pair += 8)
        visit(read<uint32_t>(payload, pair), read<uint32_t>(payload, pair + 4));
    });
  }

  void read_interface(CubinKernel& kernel) {
    std::map<uint16_t, int> by_ordinal;
    each_record(".nv.info." + kernel.name, [&](uint8_t attribute, std::string_view payload) {
      const auto word = [&](size_t index) { return read<uint32_t>(payload, 4 * index); };
      if (attribute == kParameter || attribute == kLargeParameter)
        by_ordinal[word(1) & 0xFFFF] =
            static_cast<int>(attribute == kParameter ? word(2) >> 18 : word(2) & 0xFFFF);
      if (attribute == kMaxThreads || attribute == kRequiredThreads)
        kernel.max_threads = static_cast<int>(word(0) * word(1) * word(2));
    });
    for (const auto& [ordinal, bytes] : by_ordinal) kernel.parameter_bytes.push_back(bytes);
  }

  uint32_t property(InfoAttribute attribute, uint32_t symbol) {
    std::map<uint32_t, uint32_t>& by_symbol = properties_[attribute];
    if (by_symbol.empty())
      each_pair(".nv.info", attribute, [&](uint32_t owner, uint32_t value) { by_symbol[owner] = value; });
    return by_symbol[symbol];
  }

  CubinKernel read_kernel(const std::string& name, uint32_t symbol, std::string_view code) {
    CubinKernel kernel{name, static_cast<int>(property(kRegisterCount, symbol))};
    kernel.frame_bytes = property(kFrameSize, symbol);
    read_interface(kernel);
    if (const size_t shared = section_named(".nv.shared." + name); shared < sections_.size())
      kernel.static_shared_bytes = static_cast<int64_t>(sections_[shared].sh_size);
    read_accesses(kernel, code);
    return kernel;
  }

  void read_accesses(CubinKernel& kernel, std::string_view code) {
    // A spill is an ordinary access to look at. Only this list tells it apart.
    std::set<size_t> spills;
    each_pair(".nv.info." + kernel.name, kAnnotations, [&](uint32_t kind, uint32_t offset) {
      if (kind != kSpillAnnotation) refuse(cat(kernel.name, " has an annotation of unknown kind ", kind));
      spills.insert(offset);
    });
    AccessBytes later;  // Local accesses after the last listed spill.
    size_t later_local = 0;
    size_t later_shared = 0;
    for (size_t at = 0; at + kInstructionBytes <= code.size(); at += kInstructionBytes) {
      const int opcode = read<uint16_t>(code, at) & 0x1FF;
      const bool local = opcode == kLoadLocal || opcode == kStoreLocal;
      if (!local && opcode != kLoadShared && opcode != kStoreShared) continue;
      const bool is_later = !spills.empty() && at > *spills.rbegin();
      if (is_later) ++(local ? later_local : later_shared);
      const bool spill = spills.contains(at);
      if (!local && !spill) continue;
      AccessBytes& others = is_later ? later : kernel.local_arrays;
      AccessBytes& sum = !local ? kernel.shared_spills : spill ? kernel.local_spills : others;
      // Bits 73 to 75: unsigned and signed bytes, the same for 16 bits, then 32, 64 and 128 bits.
      const int size = read<uint8_t>(code, at + 9) >> 1 & 7;
      (opcode == kStoreLocal || opcode == kStoreShared ? sum.stores : sum.loads) +=
          size < 4 ? 1 << size / 2 : 1 << (size - 2);
    }
    // ptxas lets the list's length wrap around, and drops that many from its end.
    const size_t unlisted = later_local + (kernel.shared_spills.stores > 0 ? later_shared : 0);
    const bool all_dropped = unlisted == later_local && unlisted % kSpillsInRecord == 0;
    AccessBytes& sum = unlisted < kSpillsInRecord ? kernel.local_arrays
                       : all_dropped              ? kernel.local_spills
                                                  : kernel.local_unknown;
    sum.stores += later.stores;
    sum.loads += later.loads;
  }

  std::string_view bytes_;
  const std::string& file_;
  size_t unread_;
  std::vector<Elf64_Shdr> sections_;
  std::map<std::string_view, size_t> by_name_;
  std::map<InfoAttribute, std::map<uint32_t, uint32_t>> properties_;
};

}  // namespace

Cubin read_cubin(std::string_view bytes, const std::string& file) { return CubinReader(bytes, file).run(); }

}  // namespace tilewright
