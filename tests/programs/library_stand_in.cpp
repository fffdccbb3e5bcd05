// Tests copy this library under the names of NVIDIA's libraries, to hold images and to load them.
#include <array>

using Load = int (*)(void* module, const void* image);

extern "C" {

[[gnu::visibility("default")]] char* room_for_image() {
  static std::array<char, 4096> room;
  return room.data();
}

// The comparison keeps the call from being a jump, after which this library would not be on the stack.
[[gnu::visibility("default")]] bool load_image(Load load, void* module, const void* image) {
  return load(module, image) == 0;
}
}
