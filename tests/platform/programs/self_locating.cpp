#include "platform/paths.h"

extern "C" [[gnu::visibility("default")]] void locate_self(std::string* path) {
  *path = longhaul::platform::own_module_path().value_or("not found");
}
