"""Managed and mapped memory, which the host and kernels both write."""

import shutil

from case import ScriptCase, native

ALLOCATE = """
gpu.start()
kernel = gpu.function(gpu.load())
size = ctypes.c_size_t(1 << 16)
if "MOVED" in os.environ:
    hole = ctypes.create_string_buffer(1 << 16), bytearray(1 << 20)
place = gpu.make({call!r}, size, 1)
words = (ctypes.c_uint32 * 1000).from_address(place.value)
"""
STEPS = """
words[:] = range(1000)
for step in range(6):
    words[999] = int(sys.argv[1])
    gpu.launch(kernel, ctypes.c_void_p(place.value + 400 * (step % 3)), ctypes.c_uint32(3 + words[0] % 5))
    gpu.call("cuMemcpyDtoD_v2", gpu.word, place, ctypes.c_size_t(4))
    gpu.call("cuCtxSynchronize")
    words[100] += gpu.receive() % 9
    print(words[0], words[100], words[200])
    gpu.halt(str(step))
"""


class SharedMemoryTest(ScriptCase):
    def test_both_sides_keep_their_writes_and_a_changed_byte_is_refused(self):
        for call in ("cuMemAllocManaged", "cuMemHostAlloc"):
            with self.subTest(call):
                program = self.script(ALLOCATE.format(call=call) + STEPS)
                self.stop([*program, "1"], "3")
                self.assertEqual(self.expect(1, "a launch of fold, differs", [*program, "2"]).out, "")
                environment = {"MOVED": "1", "LONGHAUL_CPU_MANAGED": "exclusive"}
                run = self.expect(0, "carrying on.*past launch 4", [*program, "1"], env=environment)
                self.assertEqual(run.out, native([*program, "1"]))
                shutil.rmtree(self.folder)

    def test_a_pointer_to_it_is_not_covered_wherever_it_lies(self):
        keep = """
keep = gpu.function(gpu.load(gpu.PTX + ".visible .entry keep(.param .u64 to, .param .u64 what) {"
    ".reg .u64 %a, %b; ld.param.u64 %a, [to]; ld.param.u64 %b, [what]; st.u64 [%a], %b; }"), "keep")
"""
        for use, message in [
            ("ctypes.c_uint64.from_address(place.value + 8).value = place.value", "that holds a pointer"),
            ("gpu.launch(keep, place, place)", "that holds a pointer"),
            ("gpu.launch(keep, gpu.word, place)", "a pointer in device memory to managed"),
        ]:
            with self.subTest(use):
                last = "\ngpu.launch(kernel, place, ctypes.c_uint32(1))\ngpu.call('cuCtxSynchronize')"
                program = self.script(ALLOCATE.format(call="cuMemAllocManaged") + keep + use + last)
                self.expect(1, f"do not cover.*{message}", program, "--strict", "--stop-after", "1ns")
                self.assertIsNone(self.inspect())
