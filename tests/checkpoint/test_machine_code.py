"""Kernels that have no PTX. The CPU device runs them from a file that the runtime does not see."""

from case import NO_PTX, ScriptCase, native

LOAD = f"""
gpu.start()
module = gpu.make("cuModuleLoad", {bytes(NO_PTX)!r})
"""


class MachineCodeTest(ScriptCase):
    def test_its_variables_are_restored_although_they_move(self):
        program = self.script(f"""
if "MOVED" in os.environ:
    gpu.call("cuInit", 0)
    gpu.call("cuCtxSetCurrent", gpu.make("cuDevicePrimaryCtxRetain", 0))
    gpu.make("cuModuleLoad", {bytes(NO_PTX)!r})
{LOAD}
tally = gpu.variable(module, "tally")
print(tally.value, file=sys.stderr)
gpu.send(7, gpu.variable(module, "weight"))
for step in range(4):
    gpu.launch(gpu.function(module, "blend"), gpu.word, ctypes.c_void_p(tally.value + 4))
    gpu.halt(str(step))
print(gpu.receive(), gpu.receive(tally))
""")
        first = self.stop(program, "1")
        self.assertEqual(self.inspect()["memory_bytes"], 8 + 16 + 4)
        last = self.expect(0, "carrying on.*past launch 2", program, env={"MOVED": "1"})
        self.assertNotEqual(*(next(filter(str.isdigit, run.messages.splitlines())) for run in (first, last)))
        self.assertEqual(last.out, native(program))

    def test_a_sliced_kernel_that_points_to_one_of_them_is_saved_only_at_its_end(self):
        folds = """
tally = gpu.variable(module, "tally")
gpu.launch(gpu.function(gpu.load()), tally, ctypes.c_uint32(300))
print(gpu.receive(tally))
"""
        program = self.script(LOAD + folds)
        self.expect(75, "", program, "--slice", "stress", "--stop-after", "1ns")
        self.assertIsNone(self.inspect()["kernel"])
        self.assertGreater(self.inspect()["slices"], 1)
        self.assertEqual(self.expect(0, "carrying on", program).out, native(program))

    def test_a_pointer_to_one_of_them_is_never_saved(self):
        program = self.script(LOAD + "gpu.launch(gpu.function(module, 'leak'), gpu.word)\ngpu.halt()")
        self.expect(74, "do not cover a pointer in device memory to tally", program, env={"STOP": "here"})
        self.assertIsNone(self.inspect())

    def test_one_that_waits_for_a_later_call_ends_as_it_does_natively(self):
        waits = """
gpu.send(0)
first, second = (gpu.make("cuStreamCreate", 1) for _ in range(2))
gpu.launch(gpu.function(module, "await"), gpu.word, stream=first)
gpu.call("cuMemsetD8Async", gpu.word, 1, ctypes.c_size_t(1), second)
gpu.call("cuCtxSynchronize")
"""
        self.expect(0, "do not cover await, which has no PTX", self.script(LOAD + waits))
