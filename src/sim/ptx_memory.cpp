// ptx_memory.cpp: PTX's loads, stores, atomics and asynchronous copies.

#include <cstring>

#include "sim/ptx_steps.h"

namespace tilewright::sim {
namespace {

/// Where generic addresses find shared memory. No host address is as high.
constexpr uint64_t kSharedWindow = 0xFFFF'0002'0000'0000;
constexpr size_t kLargestAccess = 32;
constexpr std::string_view kOrders = "volatile relaxed acquire release acq_rel";
constexpr std::string_view kScopes = "weak cta cluster gpu sys";

enum class Space : uint8_t { Generic, Global, Shared, Private };

Space take_space(Name& name) {
  if (name.has("global const")) return Space::Global;
  if (name.has("shared shared::cta")) return Space::Shared;
  return name.has("param param::entry param::func local") ? Space::Private : Space::Generic;
}

Space space_at(Space named, uint64_t address) {
  if (named != Space::Generic) return named;
  if (address >> 32 == kSharedWindow >> 32) return Space::Shared;
  return address >> 32 == ptx::kPrivateWindow >> 32 ? Space::Private : Space::Global;
}

struct Form {
  Space space;
  ptx::Type type;
  bool is_ordered;
};

std::optional<Form> take_form(Name& name) {
  const Space space = take_space(name);
  const bool is_ordered = name.has(kOrders);
  name.ignore(kScopes);
  name.ignore("v2 v4 v8");
  name.ignore_cache_hints();
  const std::optional<ptx::Type> type = name.take_type();
  return type && type->width() >= 8 ? std::optional(Form{space, *type, is_ordered}) : std::nullopt;
}

void transfer(const Execution& e, const Form& form, bool stores) {
  const size_t data = stores ? 1 : 0;
  const uint64_t address = e.address(1 - data);
  const size_t each = form.type.width() / 8;
  const auto bytes = static_cast<int>(each * e.count(data));
  const Space space = space_at(form.space, address);
  e.require(each * e.count(data) <= (space == Space::Shared ? SharedMemory::kGranule : kLargestAccess),
            "moves too many bytes");
  std::array<std::byte, kLargestAccess> buffer{};
  auto* const host_address = reinterpret_cast<void*>(address);

  if (stores) {
    for (size_t i = 0; i < e.count(data); ++i) std::memcpy(&buffer[i * each], &e.at(data, i), each);
    if (space == Space::Global) e.machine.store_global(e.site, host_address, buffer.data(), bytes);
    if (space == Space::Shared) e.machine.store_shared(e.site, address, buffer.data(), bytes);
    if (space == Space::Private) std::memcpy(e.private_memory(address, bytes), buffer.data(), bytes);
    return;
  }
  if (space == Space::Global)
    e.machine.load_global(e.site, buffer.data(), host_address, bytes, form.is_ordered);
  if (space == Space::Shared) e.machine.load_shared(e.site, buffer.data(), address, bytes);
  if (space == Space::Private) std::memcpy(buffer.data(), e.private_memory(address, bytes), bytes);
  for (size_t i = 0; i < e.count(data); ++i) {
    uint64_t bits = 0;
    std::memcpy(&bits, &buffer[i * each], each);
    e.at(data, i) = form.type.is_signed() ? ptx::integer_of(form.type, bits) : bits;
  }
}

Step decode_atomic(Name& name, bool gives) {
  ptx::Instruction update;
  update.operation = name.take("add min max exch cas inc dec and or xor");
  name.ignore("noftz");
  const std::optional<Form> form = take_form(name);
  if (!form || update.operation.empty()) return {};
  update.type = form->type;
  return [update, form = *form, first = size_t{gives ? 1U : 0U}](const Execution& e) {
    const int bytes = form.type.width() / 8;
    const uint64_t start = e.address(first);
    const Space space = space_at(form.space, start);
    e.require(space != Space::Private && start % (bytes * e.count(first + 1)) == 0, "is misaligned or local");
    for (size_t i = 0; i < e.count(first + 1); ++i) {
      const uint64_t value = e.at(first + 1, i);
      const uint64_t replacement = update.operation == "cas" ? e.at(first + 2) : 0;
      const auto next = [&](uint64_t old) { return ptx::updated(update, old, value, replacement); };
      const uint64_t address = start + i * bytes;
      const uint64_t old =
          space == Space::Shared
              ? e.machine.update_shared(e.site, address, bytes, std::ref(next))
              : e.machine.update_global(e.site, reinterpret_cast<void*>(address), bytes, std::ref(next));
      if (first == 1) e.at(0, i) = old;
    }
  };
}

Step decode_conversion_of_address(Name& name) {
  const bool from_generic = name.has("to");
  const Space space = name.has("shared::cluster") ? Space::Shared : take_space(name);
  const uint64_t window = from_generic ? 0 : space == Space::Shared ? kSharedWindow : ptx::kPrivateWindow;
  name.ignore("u64");
  return [=](const Execution& e) { e.at(0) = space == Space::Global ? e.at(1) : e.word(1) | window; };
}

/// The operand `[map, {x, y}]`.
struct Box {
  tw::TensorMap parameter{};
  const tw::TensorMap* map = &parameter;
  std::array<int32_t, 5> at{};
  int rank;

  Box(const Execution& e, size_t operand) : rank(static_cast<int>(e.count(operand)) - 1) {
    e.require(rank <= std::ssize(at), "has too many coordinates");
    if (space_at(Space::Generic, e.address(operand)) == Space::Global)
      map = &e.machine.tensor_map_at(e.address(operand));
    else
      std::memcpy(&parameter, e.private_memory(e.address(operand), sizeof parameter), sizeof parameter);
    for (int axis = 0; axis < rank; ++axis) at[axis] = static_cast<int32_t>(e.word(operand, axis + 1));
  }
};

Step decode_tensor_copy(Name& name) {
  name.ignore("2d 3d 4d 5d tile global shared::cta shared::cluster");
  name.ignore_cache_hints();
  if (name.has("bulk_group"))
    return [](const Execution& e) {
      const Box box(e, 0);
      e.machine.bulk_store(e.site, *box.map, box.at.data(), box.rank, e.short_address(1));
    };
  if (!name.has("mbarrier::complete_tx::bytes")) return {};
  return [multicasts = name.has("multicast::cluster")](const Execution& e) {
    const Box box(e, 1);
    const uint16_t blocks = multicasts ? e.word(3) : 0;
    e.machine.bulk_load(e.site, e.short_address(0), *box.map, box.at.data(), box.rank, e.short_address(2),
                        multicasts ? &blocks : nullptr);
  };
}

Step decode_copy(Name& name) {
  if (name.begins("bulk.tensor")) return decode_tensor_copy(name);
  if (name.begins("bulk.commit_group")) return [](const Execution& e) { e.machine.bulk_commit(); };
  if (name.begins("bulk.wait_group"))
    return [written = !name.has("read")](const Execution& e) {
      e.machine.bulk_wait(static_cast<int>(e.word(0)), written);
    };
  if (name.begins("commit_group")) return [](const Execution& e) { e.machine.commit_copies(); };
  if (name.begins("wait_group"))
    return [](const Execution& e) { e.machine.wait_for_copy_groups(static_cast<int>(e.word(0))); };
  if (name.begins("wait_all"))
    return [](const Execution& e) {
      e.machine.commit_copies();
      e.machine.wait_for_copy_groups(0);
    };
  name.ignore("shared shared::cta global b64");
  if (name.begins("mbarrier.arrive.noinc"))
    return [](const Execution& e) { e.machine.barrier_arrive_after_copies(e.site, e.short_address(0)); };
  const size_t hints = name.has("L2::cache_hint") ? 1 : 0;
  name.ignore_cache_hints();
  return [hints](const Execution& e) {
    const uint32_t bytes = e.word(2);
    const uint32_t live = e.operands() - hints > 3 ? e.word(3) : bytes;
    e.require((bytes == 4 || bytes == 8 || bytes == 16) && live <= bytes, "has a wrong size");
    e.machine.copy_async(e.site, e.short_address(0), reinterpret_cast<const void*>(e.address(1)),
                         static_cast<int>(bytes), static_cast<int>(live));
  };
}

Step decode_replacement(Name& name) {
  using enum tw::sim::MapField;
  const std::string_view field = name.take("global_address global_dim global_stride");
  name.ignore("b1024 b32 b64");
  if (field.empty() || !name.has("shared::cta")) return {};
  if (field == "global_address")
    return
        [](const Execution& e) { e.machine.replace_in_map(e.site, e.short_address(0), Address, 0, e.at(1)); };
  return [is_stride = field == "global_stride"](const Execution& e) {
    e.machine.replace_in_map(e.site, e.short_address(0), is_stride ? Stride : Extent, e.word(1),
                             is_stride ? e.at(2) : e.word(2));
  };
}

}  // namespace

Step decode_memory(Name& name) {
  if (name.begins("tensormap.replace.tile")) return decode_replacement(name);
  if (name.begins("st.async")) {
    name.ignore("weak shared::cluster mbarrier::complete_tx::bytes b32 u32 s32 f32");
    return [](const Execution& e) {
      e.machine.store_async(e.site, e.short_address(0), e.word(1), e.short_address(2));
    };
  }
  if (const bool stores = name.begins("st"); stores || name.begins("ld")) {
    const std::optional<Form> form = take_form(name);
    if (!form) return {};
    return [form = *form, stores](const Execution& e) { transfer(e, form, stores); };
  }
  if (const bool gives = name.begins("atom"); gives || name.begins("red")) return decode_atomic(name, gives);
  if (name.begins("cp.async")) return decode_copy(name);
  if (name.begins("cvta")) return decode_conversion_of_address(name);
  if (name.begins("mapa.shared::cluster.u32"))
    return [](const Execution& e) { e.at(0) = SharedMemory::in_block(e.word(1), e.word(2)); };
  if (name.begins("createpolicy.fractional")) {
    name.ignore_cache_hints();
    name.ignore("b64");
    return [](const Execution& /*e*/) {};
  }
  return {};
}

}  // namespace tilewright::sim
