"""A changed program carries on if its calls are the same, and never gets another computation's results."""

import shutil

from case import GUEST, ScriptCase, native

STEPS = """
gpu.start()
kernel = gpu.function(gpu.load({ptx}))
for step in range(int(sys.argv[1])):
    gpu.fold(kernel)
    print({label}gpu.receive())
    gpu.halt(str(step))
"""
OTHER_KERNEL = 'gpu.PTX + ".visible .entry unused() { ret; }"'


class EditsTest(ScriptCase):
    def test_a_rebuilt_program_carries_on(self):
        program = [shutil.copy(GUEST, self.scratch / "guest"), "plain", "20000"]
        self.expect(75, "", program, "--stop-after", "1ns")
        with program[0].open("ab") as file:
            file.write(b"\0")
        run = self.expect(0, "(?s)of another program.*carrying on", program, "--slice", "20ms")
        self.assertEqual(run.out, native(program))
        self.assertTrue(self.inspect()["finished"])

    def test_edited_host_code_another_kernel_and_more_steps_carry_on(self):
        self.stop([*self.script(STEPS.format(ptx="", label="")), "4"], "2")
        edited = [*self.script(STEPS.format(ptx=OTHER_KERNEL, label="step, ")), "7"]
        self.assertIn("carrying on", self.stop(edited, "5").messages)
        run = self.expect(0, "carrying on.*past launch 6", edited)
        self.assertNotIn("another program", run.messages)
        self.assertEqual(run.out, native(edited))

    def test_fewer_steps_are_refused(self):
        program = self.script(STEPS.format(ptx="", label=""))
        self.stop([*program, "4"], "2")
        self.expect(1, "ended before it got as far", [*program, "2"])

    def test_whatever_changes_on_the_device_is_refused_before_any_result(self):
        fold = "gpu.fold(gpu.function({})); print(gpu.receive())"
        read = "print(gpu.receive(gpu.variable({}, 'factor')))"
        two = "one, two = gpu.load(), gpu.load(); gpu.send(2, gpu.variable(one, 'factor'));"
        two += "gpu.variable(two, 'factor');"
        level = "(ctypes.c_int * 1)(7), (ctypes.c_void_p * 1)({})"
        with_option = f"gpu.make('cuModuleLoadDataEx', gpu.PTX.encode(), 1, {level})"
        with_room = (
            "k = gpu.function(gpu.load()); gpu.call('cuFuncSetAttribute', k, 8, {}); gpu.fold(k); print(1)"
        )
        other_factor = "gpu.load(gpu.PTX.replace('31', '33'))"
        changes = {
            "code": (fold.format("gpu.load()"), fold.format("gpu.load(gpu.PTX.replace('%r2, 0', '%r2, 1'))")),
            "initial value": (fold.format("gpu.load()"), fold.format(other_factor)),
            "value with no launch": (read.format("gpu.load()"), read.format(other_factor)),
            "instance of a module": (two + fold.format("one"), two + fold.format("two")),
            "compiler's option": (fold.format(with_option.format(1)), fold.format(with_option.format(0))),
            "attribute": (with_room.format(100), with_room.format(200)),
        }
        program = "gpu.start()\n{}\ngpu.fold(gpu.function(gpu.load()))\ngpu.halt()"
        for name, (before, after) in changes.items():
            with self.subTest(name):
                shutil.rmtree(self.folder, ignore_errors=True)
                self.stop(self.script(program.format(before)))
                saved = self.contents()
                run = self.expect(1, "differs from the saved run's", self.script(program.format(after)))
                self.assertEqual((run.out, self.contents()), ("", saved))

    def test_bytes_of_an_argument_that_no_instruction_uses_may_differ(self):
        program = self.script('''
            gpu.start()
            kernel = gpu.function(gpu.load(gpu.PTX + """
            .visible .entry pick(.param .u64 word, .param .align 8 .b8 s[16]) {
              .reg .u32 %r<4>; .reg .u64 %a, %s;
              ld.param.u64 %a, [word]; ld.param.v2.u32 {%r0, %r1}, [s];
              mov.b64 %s, s; ld.param.u32 %r2, [%s+12];
              add.u32 %r0, %r0, %r2; st.global.u32 [%a], %r0;
            }"""), "pick")
            gpu.launch(kernel, gpu.word, (ctypes.c_uint32 * 4)(*map(int, sys.argv[1])))
            gpu.halt()
            print(gpu.receive())
        ''')
        self.stop([*program, "1234"])
        for used in ("9234", "1239"):
            self.expect(1, "a launch of pick, differs", [*program, used])
        self.assertEqual(self.expect(0, "carrying on", [*program, "1994"]).out, "5\n")
