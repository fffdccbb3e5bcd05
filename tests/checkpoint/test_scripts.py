"""Several programs that use the device, one after another in a script."""

from case import GUEST, ScriptCase, native

STAGE = """
name, key = sys.argv[1], int.from_bytes(os.urandom(4), "little")
gpu.start()
gpu.send(key)
gpu.send(int(sys.argv[2]))
kernel = gpu.function(gpu.load())
for step in range(3):
    gpu.fold(kernel)
    gpu.halt(f"{name}{step}")
print(gpu.receive())
"""


class ScriptsTest(ScriptCase):
    def test_each_program_carries_on_and_none_redoes_its_work(self):
        body = 'a=$("$@" a 1) && "$0" reset 2 | tail -1 && [ -z "$SHORT" ] || exit 0; "$@" b $a'
        program = ["sh", "-c", body, GUEST, *self.script(STAGE)]
        self.stop(program, "a1")
        self.stop(program, "b0")
        self.assertEqual((self.inspect()["program"], self.inspect()["launches"]), (3, 1))
        self.expect(1, "ended before it got as far", program, env={"SHORT": "1"})

        run = self.expect(0, "(?s)past launch 3.*past launch 98.*past launch 1", program)
        self.assertEqual(run.out, native(program))
        self.assertEqual([event.kind for event in run.events[:3]], ["restored"] * 3)
        self.assertEqual((self.inspect()["finished"], self.inspect()["program"]), (True, 1))

    def test_a_second_process_that_has_ended_does_not_get_its_script_killed(self):
        second = self.script("gpu.start()\nos._exit(0)", "second.py")
        first = self.script("import subprocess\ngpu.start()\nsubprocess.run(sys.argv[1:])")
        program = ["sh", "-c", '"$@"; kill -USR1 $PPID; sleep 0.1; echo next', "sh", *first, *second]
        self.assertEqual(self.expect(0, "second process", program, "--save-on", "USR1").out, "next\n")

    def test_a_script_goes_no_further_once_its_program_has_stopped_or_been_refused(self):
        program = ["sh", "-c", '"$0" plain 20000; echo next', GUEST]
        self.assertEqual(self.expect(75, "", program, "--stop-after", "1ns").out, "")
        self.assertEqual(self.expect(1, "differs", program, env={"GUEST_INPUT": "2"}).out, "")
