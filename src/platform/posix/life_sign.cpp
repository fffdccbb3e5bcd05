// A life sign is a robust mutex, which the kernel releases when its holder dies.
#include "platform/life_sign.h"

#include <pthread.h>

#include <cerrno>

namespace longhaul::platform {
namespace {

template <class Storage>
pthread_mutex_t* mutex_in(Storage& storage) {
  static_assert(sizeof(pthread_mutex_t) <= sizeof storage);
  return reinterpret_cast<pthread_mutex_t*>(storage.data());
}

}  // namespace

void LifeSign::prepare() {
  pthread_mutexattr_t attributes{};
  ::pthread_mutexattr_init(&attributes);
  ::pthread_mutexattr_setpshared(&attributes, PTHREAD_PROCESS_SHARED);
  ::pthread_mutexattr_setrobust(&attributes, PTHREAD_MUTEX_ROBUST);
  ::pthread_mutex_init(mutex_in(storage_), &attributes);
  ::pthread_mutexattr_destroy(&attributes);
}

void LifeSign::lock() {
  if (::pthread_mutex_lock(mutex_in(storage_)) == EOWNERDEAD) ::pthread_mutex_consistent(mutex_in(storage_));
}

void LifeSign::unlock() { ::pthread_mutex_unlock(mutex_in(storage_)); }

bool LifeSign::is_held() {
  const int result = ::pthread_mutex_trylock(mutex_in(storage_));
  if (result == EBUSY) return true;
  if (result == EOWNERDEAD) ::pthread_mutex_consistent(mutex_in(storage_));
  unlock();
  return false;
}

}  // namespace longhaul::platform
