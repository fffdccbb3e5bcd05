#include "cpu_driver/fixture.h"

#include <string>

#include "cpu_driver/environment.h"
#include "platform/file.h"
#include "platform/set_environment.h"

namespace longhaul::cpu_driver {

const char* test_ptx() {
  static const std::string text =
      platform::read_file(LONGHAUL_SOURCE_DIR "/tests/cpu_driver/kernels.ptx", 1 << 20).value();
  return text.c_str();
}

Session::Session() {
  static const CUresult initialized = [] {
    platform::set_environment(kClockVariable, "virtual");
    return cuInit(0);
  }();
  EXPECT_OK(initialized);
  EXPECT_OK(cuCtxCreate(&context, nullptr, 0, 0));
  EXPECT_OK(cuModuleLoadData(&module, test_ptx()));
  word = upload({0});
  EXPECT_OK(cuMemHostAlloc(reinterpret_cast<void**>(&gate_on_host_), 4, CU_MEMHOSTALLOC_DEVICEMAP));
  EXPECT_OK(cuMemHostGetDevicePointer(&gate, gate_on_host_, 0));
  *gate_on_host_ = 0;
}

Session::~Session() {
  open_gate();
  EXPECT_OK(cuCtxDestroy(context));
}

CUfunction Session::function(const char* name) const {
  CUfunction result = nullptr;
  EXPECT_OK(cuModuleGetFunction(&result, module, name));
  return result;
}

CUresult Session::launch(const char* name, CUdeviceptr address, std::uint32_t value, CUstream stream) const {
  void* parameters[] = {&address, &value};
  return cuLaunchKernel(function(name), 1, 1, 1, 1, 1, 1, 0, stream, parameters, nullptr);
}

CUdeviceptr Session::upload(const Words& words) {
  CUdeviceptr address = 0;
  EXPECT_OK(cuMemAlloc(&address, words.size() * 4));
  EXPECT_OK(cuMemcpyHtoD(address, words.data(), words.size() * 4));
  return address;
}

Words Session::download(CUdeviceptr address, std::size_t count) {
  Words words(count);
  EXPECT_OK(cuMemcpyDtoH(words.data(), address, count * 4));
  return words;
}

CUstream Session::new_stream(unsigned flags) {
  CUstream stream = nullptr;
  EXPECT_OK(cuStreamCreate(&stream, flags));
  return stream;
}

CUevent Session::new_event(unsigned flags) {
  CUevent event = nullptr;
  EXPECT_OK(cuEventCreate(&event, flags));
  return event;
}

void Session::hold(CUstream stream) const { EXPECT_OK(launch("await", gate, 1, stream)); }

void Session::open_gate() const { std::atomic_ref<std::uint32_t>(*gate_on_host_).store(1); }

}  // namespace longhaul::cpu_driver
