#include "ranges/fingerprint.h"

#include <algorithm>
#include <cstdint>
#include <cstring>
#include <string_view>

#include "base/hash.h"
#include "driver/driver.h"
#include "platform/loaded_object.h"
#include "platform/own_memory.h"
#include "platform/threads.h"

namespace longhaul::ranges {
namespace {

constexpr std::size_t kWordBytes = sizeof(std::uint64_t);

std::uint64_t word_at(std::string_view bytes, std::size_t number) {
  std::uint64_t word = 0;
  std::memcpy(&word, bytes.data() + number * kWordBytes, kWordBytes);
  return word;
}

std::uint64_t start_of(std::string_view memory) { return reinterpret_cast<std::uintptr_t>(memory.data()); }

bool holds(std::string_view memory, std::uint64_t address) {
  return address - start_of(memory) < memory.size();
}

bool is_cuda_memory(const Request& request, std::uint64_t address) {
  if (request.options.where == LONGHAUL_ON_THREADS) return false;
  const auto api = driver::Driver::load();
  unsigned type = 0;
  CUpointer_attribute name = CU_POINTER_ATTRIBUTE_MEMORY_TYPE;
  void* value = &type;
  return api && (*api)->cuPointerGetAttributes(1, &name, &value, address) == CUDA_SUCCESS && type != 0;
}

// A program that is loaded at a low address never moves, and ordinary numbers would seem to point into it.
bool is_in_fixed_program(std::uint64_t address) {
  bool found = false;
  if (address >> 32 != 0) return false;
  platform::visit_loaded_objects([&](const platform::LoadedObject& object) {
    for (const std::string_view part : object.memory) found = found || holds(part, address);
  });
  return found;
}

// A pointer may be just past the end of its memory.
bool is_pointer_now(const Request& request, std::uint64_t word) {
  const auto is_memory = [&](std::uint64_t address) {
    return is_cuda_memory(request, address) || platform::read_own_memory(address, 1);
  };
  return word != 0 && !is_in_fixed_program(word) && (is_memory(word) || is_memory(word - 1));
}

// The bytes behind a short variable are often the upper half of an old pointer to the stack, the program or a
// library. That half differs in each run.
bool ends_like_pointer(const Request& request, std::uint64_t word) {
  const auto ends_like = [&](auto* known) {
    return reinterpret_cast<std::uintptr_t>(known) >> 32 == word >> 32;
  };
  return ends_like(&request) || ends_like(request.task.evaluate) || ends_like(&word_at);
}

// Returns the start of a variable that was captured by reference, unless that is a pointer too.
std::string start_of_target(const Request& request, std::uint64_t pointer) {
  // Any other memory may be the output of for_each, which the saved work itself has changed.
  if (request.task.kind == LONGHAUL_TASK_FOR_EACH && !platform::is_on_own_stack(pointer)) return "";
  const auto target =
      is_cuda_memory(request, pointer) ? std::nullopt : platform::read_own_memory(pointer, kWordBytes);
  if (!target || is_pointer_now(request, word_at(*target, 0))) return "";
  const bool is_short = pointer % kWordBytes != 0 || ends_like_pointer(request, word_at(*target, 0));
  return is_short ? target->substr(0, kWordBytes / 2).append(kWordBytes / 2, '\0') : *target;
}

// Describes the constant parts of the executable or shared library that holds `function`, and its place
// there.
std::string describe_code(const void* function) {
  constexpr std::size_t kPieceBytes = 1 << 20;
  const auto object = platform::pin_object_at(function);
  if (!object) return {};
  const auto address = reinterpret_cast<std::uintptr_t>(function);
  std::string description;
  for (const std::string_view part : object->memory) {
    if (holds(part, address)) {
      description += std::to_string(address - start_of(part));
    } else if (std::ranges::any_of(object->pointers,
                                   [&](std::string_view each) { return holds(part, start_of(each)); })) {
      continue;
    }
    for (std::size_t at = 0; at < part.size(); at += kPieceBytes) {
      const auto piece =
          platform::read_own_memory(start_of(part) + at, std::min(kPieceBytes, part.size() - at));
      description += hash_bytes(piece.value_or("")).hex();
    }
  }
  return description;
}

}  // namespace

Fingerprint Fingerprint::of(const Request& request) {
  const longhaul_range_task& task = request.task;
  Fingerprint made;
  if (task.captured) made.captured.assign(static_cast<const char*>(task.captured), task.captured_bytes);
  made.captured.resize((made.captured.size() + kWordBytes - 1) / kWordBytes * kWordBytes);
  std::string targets;
  for (std::size_t i = 0; i < made.captured.size() / kWordBytes; ++i) {
    const std::uint64_t word = word_at(made.captured, i);
    made.is_pointer += static_cast<char>(is_pointer_now(request, word));
    if (made.is_pointer.back() != 0 && task.captured_is_plain != 0) targets += start_of_target(request, word);
  }
  made.surroundings =
      hash_parts({describe_code(reinterpret_cast<const void*>(task.evaluate)), targets}).hex();
  return made;
}

bool Fingerprint::has_values_of(const Fingerprint& other) const {
  if (captured.size() != other.captured.size() || is_pointer.size() != other.is_pointer.size()) return false;
  for (std::size_t i = 0; i < is_pointer.size(); ++i) {
    const bool has_moved = is_pointer[i] != 0 && other.is_pointer[i] != 0;
    if (!has_moved && word_at(captured, i) != word_at(other.captured, i)) return false;
  }
  return true;
}

}  // namespace longhaul::ranges
