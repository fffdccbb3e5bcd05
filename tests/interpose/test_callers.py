"""Every way to the driver leads to the hooks: the kernel is sliced, and the copy after it sees its result."""

import functools
import os
import shutil
import subprocess
import sys
import tempfile
import unittest
from pathlib import Path

from guest import BUILD, DRIVER, FOLDER, INTERPOSER

RESULT = f"{functools.reduce(lambda total, step: (total * 3 + step) % 2**32, range(1000), 0)}\n"
SUSPENDED = r"[1-9]\d* suspensions"
CPU_DEVICE = os.path.dirname(DRIVER)


class Case(unittest.TestCase):
    def setUp(self) -> None:
        self.folder = Path(tempfile.mkdtemp())
        self.addCleanup(shutil.rmtree, self.folder)
        self.environment = {
            **os.environ,
            "LD_PRELOAD": INTERPOSER,
            "LD_LIBRARY_PATH": CPU_DEVICE,
            "LONGHAUL_SLICE": "stress",
            "LONGHAUL_LOG": "debug",
            "CALLER_DRIVER": "libcuda.so.1",
            "CALLER_LOOKUP": "dlsym",
        }

    def expect(self, command: list[str], before: str = "", sliced: bool = True) -> None:
        run = subprocess.run(
            command, env=self.environment, capture_output=True, text=True, timeout=120, check=False
        )
        self.assertEqual((run.returncode, run.stdout), (0, before + RESULT), run.stderr[-2000:])
        (self.assertRegex if sliced else self.assertNotRegex)(run.stderr, SUSPENDED)

    def expect_of_python(self, steps: str, before: str = "", sliced: bool = True) -> None:
        self.expect([sys.executable, "-BSc", f"from guest import *; {steps}"], before, sliced)

    def lay_out_as_wsl(self, forwarder: str = "forwarder") -> None:
        for name in ("libcuda.so", "libcuda.so.1"):
            shutil.copy(f"{FOLDER}/lib{forwarder}.so", self.folder / name)
        self.environment.update(
            LD_LIBRARY_PATH=str(self.folder), FORWARDER_DRIVER=DRIVER, CALLER_DRIVER="libcuda.so"
        )


class DeepBinding(Case):
    def test_a_library_that_opens_the_driver(self) -> None:
        for lookup in ("dlsym", "dlvsym", "cuGetProcAddress"):
            with self.subTest(lookup):
                self.environment["CALLER_LOOKUP"] = lookup
                self.expect_of_python("work(load_deep('opening'))")

    def test_a_library_that_only_reads_the_result(self) -> None:
        self.expect_of_python("work(load('opening'), load_deep('linked'))")

    def test_a_linked_library_that_brings_the_driver_and_works_in_its_constructor(self) -> None:
        self.environment["CALLER_WORKS_WHILE_LOADING"] = "1"
        self.expect_of_python("load_deep('linked')")


class SecondFile(Case):
    def setUp(self) -> None:
        super().setUp()
        self.lay_out_as_wsl()

    def test_one_file_launches_and_the_other_reads(self) -> None:
        self.expect_of_python("work(load('linked'), load('opening'))")

    def test_both_files_are_loaded_by_libraries_that_bind_deeply(self) -> None:
        self.expect_of_python("reader = load_deep('linked'); work(load_deep('opening'), reader)")

    def test_a_file_that_does_not_announce_itself(self) -> None:
        self.lay_out_as_wsl("bare_forwarder")
        # The second file is loaded last, so no other library announces it either.
        steps = "reader = load('opening'); out = load('linked').launch(); reader.print_result(out)"
        self.expect_of_python(steps)

    def test_a_file_is_unloaded_and_loaded_again(self) -> None:
        self.expect_of_python("open_and_close('libcuda.so', 20); work(load_deep('opening'))")


class LateLoad(Case):
    def setUp(self) -> None:
        super().setUp()
        del self.environment["LD_PRELOAD"]

    def test_before_the_driver(self) -> None:
        self.expect_of_python("attach(); attach(); work(load_deep('linked'))", "attached\nalready attached\n")

    def test_turns_slicing_on_after_the_library_has_installed_the_hooks(self) -> None:
        library = f"ctypes.CDLL('{BUILD}/lib/longhaul/liblonghaul_runtime.so')"
        self.expect_of_python(f"{library}; work(load('linked'))", sliced=False)
        self.expect_of_python(
            f"{library}; attach(); attach(); work(load('linked'))", "attached\nalready attached\n"
        )

    def test_after_a_library_was_bound_to_the_driver(self) -> None:
        self.expect_of_python("caller = load('linked'); attach(); work(caller)", "attached\n")

    def test_after_both_files_of_the_driver(self) -> None:
        self.lay_out_as_wsl()
        steps = "caller = load('linked'); ctypes.CDLL('libcuda.so'); attach(); work(caller, load('opening'))"
        self.expect_of_python(steps, "attached\n")

    def test_after_the_program_looked_a_call_up(self) -> None:
        steps = """copy = ctypes.CDLL(DRIVER).cuMemcpyDtoH_v2; attach(); result = ctypes.c_uint()
copy(ctypes.byref(result), ctypes.c_uint64(load('linked').launch()), ctypes.c_size_t(4))
print(result.value)"""
        self.expect_of_python(steps, "attached\n")

    def test_after_the_cuda_runtime_found_the_driver(self) -> None:
        steps = """cudart = ctypes.CDLL('libcudart.so.13'); result = ctypes.c_uint()
cudart.cudaDriverGetVersion(ctypes.byref(result)); attach()
cudart.cudaMemcpy(ctypes.byref(result), ctypes.c_uint64(load('linked').launch()), ctypes.c_size_t(4), 2)
print(result.value)"""
        self.expect_of_python(steps, "attached\n")

    def test_after_the_program_got_a_call_that_has_no_stub_nothing_changes(self) -> None:
        self.lay_out_as_wsl()
        steps = """copy = ctypes.c_void_p()
ctypes.CDLL('libcuda.so.1').cuGetProcAddress(b'cuMemcpyDtoH', ctypes.byref(copy), 12000, ctypes.c_uint64())
attach(); work(load('linked'))"""
        self.expect_of_python(steps, "too late\n", sliced=False)

    def test_after_cuda_has_started_nothing_changes(self) -> None:
        steps = "ctypes.CDLL(DRIVER).cuInit(0); attach(); work(load('linked'), load('opening'))"
        self.expect_of_python(steps, "too late\n", sliced=False)

    def test_a_second_copy_leaves_the_work_to_the_first(self) -> None:
        self.environment["LD_PRELOAD"] = INTERPOSER
        copy = shutil.copy(INTERPOSER, self.folder)
        self.expect_of_python(f"attach({copy!r}); work(load('linked'))", "already attached\n")


class Instrumented(Case):
    MAIN = "long launch(void); void print_result(long); int main(void) { print_result(launch()); }"

    def expect_when_built_with(
        self, *compiler: str, source: str = MAIN, wrapper: tuple[str, ...] = ()
    ) -> None:
        if not shutil.which(compiler[0]):
            self.skipTest(f"{compiler[0]} is not installed")
        program = str(self.folder / "program")
        libraries = [f"-L{FOLDER}", "-llinked_caller", f"-Wl,-rpath,{FOLDER},-rpath-link,{CPU_DEVICE}"]
        self.environment.pop("LD_PRELOAD", None)
        subprocess.run(
            [*compiler, "-xc", "-", "-o", program, *libraries], input=source, text=True, check=True
        )
        run = [f"{BUILD}/bin/longhaul", "run", "--device", "cpu", "--slice", "stress", "--"]
        self.expect([*run, *wrapper, program])

    def test_gccs_address_sanitizer(self) -> None:
        self.expect_when_built_with("gcc", "-fsanitize=address", "-static-libasan")
        self.expect_when_built_with(
            "gcc", "-fsanitize=address", wrapper=("env", "ASAN_OPTIONS=detect_leaks=1")
        )

    def test_a_program_with_its_own_sanitizer_options(self) -> None:
        options = 'const char* __asan_default_options(void) { return "protect_shadow_gap=0"; }'
        self.expect_when_built_with("gcc", "-fsanitize=address", source=self.MAIN + options)

    def test_clangs_address_sanitizer(self) -> None:
        self.expect_when_built_with("clang-19", "-fsanitize=address")
        runtime = f"-print-file-name=libclang_rt.asan-{os.uname().machine}.so"
        folder = os.path.dirname(subprocess.check_output(["clang-19", runtime], text=True))
        self.expect_when_built_with(
            "clang-19", "-fsanitize=address", "-shared-libsan", f"-Wl,-rpath,{folder}"
        )

    def test_gprof(self) -> None:
        self.environment["GMON_OUT_PREFIX"] = str(self.folder / "profile")
        self.expect_when_built_with("gcc", "-pg")
