"""The journal on disk, the progress of a replay, and files that the program appends to."""

import signal

from case import ScriptCase, native

FRAMES = """
gpu.start()
kernel = gpu.function(gpu.load())
size = ctypes.c_size_t(4 << 20)
frame, image = gpu.make("cuMemAlloc_v2", size), ctypes.create_string_buffer(size.value)
for step in range(12):
    gpu.halt(f"before {step}")
    gpu.fold(kernel)
    gpu.call("cuMemsetD8_v2", frame, gpu.receive() % 256, size)
    gpu.call("cuMemcpyDtoH_v2", image, frame, size)
    print(image.raw.count(image[0]), image[0])
"""
ROWS = """
gpu.start()
kernel = gpu.function(gpu.load())
kept = open("kept", "a", buffering=16)
for step in range(9):
    gpu.fold(kernel)
    with open("log", {mode!r}) as log:
        print(step, gpu.receive(), {extra}, file=log)
    print(step, "." * 3000, file=kept)
    assert f"\\n{{step}} " in open("log").read()
    gpu.halt(str(step))
"""
STEPS = """
gpu.start()
for step in range(3):
    gpu.send(step)
    with open("log", "a") as log:
        print(step, file=log)
    gpu.halt(str(step))
"""


class JournalTest(ScriptCase):
    def test_frames_are_compressed_and_only_appended(self):
        program, journal = self.script(FRAMES), self.folder / "longhaul.journal"
        self.stop(program, "before 5", "--journal-cap", "5")
        early = journal.read_bytes()
        self.stop(program, "before 11", "--journal-cap", "5")
        self.assertTrue(journal.read_bytes().startswith(early))
        self.assertEqual(self.inspect()["journal_bytes"], journal.stat().st_size)
        self.assertLess(journal.stat().st_size, 1 << 20)
        self.assertEqual(self.expect(0, "carrying on", program).out, native(program))
        self.assertFalse(journal.exists())

    def test_a_damaged_journal_is_refused_and_nothing_changes(self):
        program, journal = self.script(FRAMES), self.folder / "longhaul.journal"
        self.stop(program, "before 2")
        whole = journal.read_bytes()
        for damaged in (whole[:-1], whole[:-9] + bytes([whole[-9] ^ 1]) + whole[-8:]):
            journal.write_bytes(damaged)
            saved = self.contents()
            self.expect(1, "longhaul.journal. is damaged", program)
            self.assertEqual(self.contents(), saved)

    def test_a_slow_replay_shows_its_progress(self):
        program = self.script(FRAMES)
        self.stop(program, "before 2")
        run = self.start(program, env={"WAIT": "before 1"})
        self.assertRegex(run.until_message("skipping"), r"the saved work: \d.*%, call \d+ of 11")
        run.process.terminate()
        self.assertEqual(run.finish().code, 75)


class AppendingTest(ScriptCase):
    def run_with_kills(self, mode="a", extra="''", meanwhile=lambda: None):
        """Returns the log. No run may change what is in it already."""
        program, log = self.script(ROWS.format(mode=mode, extra=extra)), self.scratch / "log"
        log.write_text("from another day\n")
        for code, place in [
            (75, {"STOP": "1"}),
            (-signal.SIGKILL, {"KILL": "4"}),
            (75, {"STOP": "6"}),
            (0, {}),
        ]:
            before = log.read_text()
            self.expect(code, "", program, env=place, cwd=self.scratch)
            self.assertTrue(log.read_text().startswith(before))
            meanwhile()
        kept = (self.scratch / "kept").read_text()
        self.assertEqual(kept, "".join(f"{step} {'.' * 3000}\n" for step in range(9)))
        return [row.split()[0] for row in log.read_text().splitlines()[1:]]

    def test_the_files_of_longhauls_own_cache_are_not_the_programs(self):
        program = self.script("gpu.start()\ngpu.fold(gpu.function(gpu.load()))\ngpu.halt()")
        cache = self.scratch / "cache"
        self.expect(75, "", program, env={"STOP": "here", "LONGHAUL_CACHE_DIR": str(cache)})
        self.assertTrue((cache / "kernels/usage").read_bytes())
        self.assertNotIn(b"kernels/usage", self.contents().get("longhaul.appended", b""))

    def test_no_row_is_written_twice(self):
        self.assertEqual(self.run_with_kills(), list("012345678"))

    def test_a_file_that_is_also_read_has_its_contents(self):
        extra = "log.seek(0) or len(log.readlines())"
        self.assertEqual(self.run_with_kills("a+", extra), list("012345678"))

    def test_only_rows_of_lost_work_that_differ_are_appended_again(self):
        self.assertEqual(self.run_with_kills(extra="time.time_ns()"), list("012342345678"))

    def test_rows_of_another_program_hide_none(self):
        def append():
            with (self.scratch / "log").open("a") as log:
                log.write("x\n")

        self.assertEqual(self.run_with_kills(meanwhile=append), list("01x234x56x78x"))

    def test_equal_rows_that_another_writer_appends_during_a_stop_hide_none(self):
        program, log = self.script(STEPS), self.scratch / "log"
        self.expect(75, "", program, env={"STOP": "0"}, cwd=self.scratch)
        log.write_text(log.read_text() + "1\n2\n")
        self.expect(75, "", program, env={"STOP": "1"}, cwd=self.scratch)
        self.expect(0, "", program, cwd=self.scratch)
        self.assertEqual(log.read_text().split(), list("01212"))

    def test_with_no_checkpoint_only_the_same_command_skips_rows(self):
        program, log = self.script(STEPS), self.scratch / "log"
        for argument, rows in [("a", "0"), ("a", "0"), ("b", "00")]:
            self.expect(-signal.SIGKILL, "", [*program, argument], env={"KILL": "0"}, cwd=self.scratch)
            self.assertEqual(log.read_text().split(), list(rows))
