#pragma once

#include <cstddef>
#include <memory>
#include <unordered_map>

#include "cpu_driver/failure.h"

namespace longhaul::cpu_driver {

// The live objects of one kind. A handle is the object's address, but is only ever looked up, so a stale one
// gives an error. As on a GPU, a later object may reuse it.
template <class Handle, class Object, CUresult kWhenUnknown = CUDA_ERROR_INVALID_HANDLE>
class Handles {
 public:
  static Handle of(Object& object) { return reinterpret_cast<Handle>(&object); }

  Handle add(const std::shared_ptr<Object>& object) {
    objects_[of(*object)] = object;
    return of(*object);
  }

  std::shared_ptr<Object> find(Handle handle) const {
    const auto found = objects_.find(handle);
    return found == objects_.end() ? nullptr : found->second;
  }

  std::shared_ptr<Object> at(Handle handle) const {
    std::shared_ptr<Object> object = find(handle);
    require(object != nullptr, kWhenUnknown);
    return object;
  }

  std::size_t size() const { return objects_.size(); }

  void remove(Handle handle) { objects_.erase(handle); }

  template <class Predicate>
  void remove_if(const Predicate& predicate) {
    std::erase_if(objects_, [&](const auto& entry) { return predicate(*entry.second); });
  }

 private:
  std::unordered_map<Handle, std::shared_ptr<Object>> objects_;
};

}  // namespace longhaul::cpu_driver
