#include "cpu/footprint.h"

#include <bit>

namespace tilewright::cpu {
namespace {

uint64_t bits_from(uint64_t first, uint64_t count) { return (~uint64_t{0} >> (64 - count)) << first; }

/// Calls `visit(first, count)` on each stretch of ones.
template <class Visit>
void for_stretches(uint64_t word, const Visit& visit) {
  while (word != 0) {
    const int first = std::countr_zero(word), count = std::countr_one(word >> first);
    visit(first, count);
    word &= ~bits_from(first, count);
  }
}

}  // namespace

uint64_t Footprint::Page::word(unsigned touches, size_t index) const {
  uint64_t all = 0;
  for (size_t touch = 0; touch < bits.size(); ++touch)
    all |= (touches >> touch & 1) != 0 ? bits[touch][index] : 0;
  return all;
}

/// Calls `visit(page, index, bits, address of bit 0)` on each word that the run has bits in.
template <class Visit>
void Footprint::for_words(Run run, const Visit& visit) {
  for (uint64_t at = run.address, end = at + run.bytes; at < end;) {
    if (last_ == nullptr || last_number_ != at / kPageBytes) last_ = &pages_[last_number_ = at / kPageBytes];
    const uint64_t count = std::min(64 - at % 64, end - at);
    visit(*last_, at % kPageBytes / 64, bits_from(at % 64, count), at - at % 64);
    at += count;
  }
}

void Footprint::add(Touch touch, Run run) {
  for_words(run, [row = std::countr_zero<unsigned>(touch)](Page& page, size_t index, uint64_t bits,
                                                           uint64_t) { page.bits[row][index] |= bits; });
}

void Footprint::add(const Footprint& other) {
  for (const auto& [number, theirs] : other.pages_) {
    Page& page = pages_[number];
    for (size_t touch = 0; touch < page.bits.size(); ++touch)
      for (size_t i = 0; i < kWords; ++i) page.bits[touch][i] |= theirs.bits[touch][i];
  }
}

bool Footprint::has(unsigned touches, uint64_t address) const {
  const auto page = pages_.find(address / kPageBytes);
  return page != pages_.end() &&
         (page->second.word(touches, address % kPageBytes / 64) >> address % 64 & 1) != 0;
}

bool Footprint::overlaps(unsigned touches, const Footprint& other, unsigned others) const {
  for (const auto& [number, page] : pages_) {
    const auto theirs = other.pages_.find(number);
    for (size_t i = 0; theirs != other.pages_.end() && i < kWords; ++i)
      if ((page.word(touches, i) & theirs->second.word(others, i)) != 0) return true;
  }
  return false;
}

void Footprint::for_each(unsigned touches, const std::function<void(Run)>& visit) const {
  for (const auto& entry : pages_)
    for (size_t i = 0; i < kWords; ++i)
      for_stretches(entry.second.word(touches, i), [&](uint64_t first, uint64_t count) {
        visit({entry.first * kPageBytes + 64 * i + first, count});
      });
}

void Footprint::save(Touch touch, Run run) {
  for_words(run, [&](Page& page, size_t index, uint64_t bits, uint64_t address) {
    if (!page.saved) page.saved = std::make_unique<std::array<std::byte, kPageBytes>>();
    for_stretches(bits & ~page.word(kWrite | kUpdate, index), [&](uint64_t first, size_t count) {
      std::memcpy(page.saved->data() + 64 * index + first, reinterpret_cast<void*>(address + first), count);
    });
    page.bits[std::countr_zero<unsigned>(touch)][index] |= bits;
  });
}

std::byte Footprint::saved(uint64_t address) const {
  return (*pages_.at(address / kPageBytes).saved)[address % kPageBytes];
}

void Footprint::restore() const {
  for_each(kWrite | kUpdate, [&](Run run) {
    const std::byte* page = pages_.at(run.address / kPageBytes).saved->data();
    std::memcpy(reinterpret_cast<void*>(run.address), page + run.address % kPageBytes, run.bytes);
  });
}

}  // namespace tilewright::cpu
