"""Provokes the refusals that need a failing driver, a full device or an odd program."""

import json
import os
import subprocess
import sys
import tempfile
import threading
import unittest
from pathlib import Path

from guest_runs import BUILD, LONGHAUL, run

GUEST = BUILD / "tests/fault_guest"
INVALID_VALUE, INVALID_PTX, NOT_FOUND, NOT_SUPPORTED = 1, 218, 500, 801


def ptx(declarations="", statements="", address_bits=64):
    return f""".version 8.0
.target sm_75
.address_size {address_bits}
.global .u32 trips = 3000;
{declarations}
.visible .entry k()
{{
  .reg .b32 %left, %a, %b, %c, %d;
  .reg .b64 %target;
  .reg .pred %more;
  ld.global.u32 %left, [trips];
again:
  {statements}
  sub.u32 %left, %left, 1;
  setp.ne.u32 %more, %left, 0;
  @%more bra again;
  ret;
}}
"""


class RefusalTest(unittest.TestCase):
    def setUp(self):
        scratch = tempfile.TemporaryDirectory()
        self.addCleanup(scratch.cleanup)
        self.file = Path(scratch.name) / "kernel.ptx"
        self.file.write_text(ptx())

    def expect_inspected(self, code, text):
        self.file.write_text(text)
        result = subprocess.run([LONGHAUL, "inspect", "--json", self.file], capture_output=True, check=False)
        self.assertIn(f'"reason_code": "{code}"', result.stdout.decode(), result.stderr)

    def expect_reported(self, code, program, *options, **settings):
        report = self.file.with_name("report.json")
        outcome = run(program, "--report", report, *options, **settings)
        codes = [kernel.get("reason_code") for kernel in json.loads(report.read_text())["kernels"]]
        self.assertIn(code, codes, outcome.messages)
        return outcome

    def expect_fallback(self, code, scenario, call, error):
        outcome = self.expect_reported(code, [GUEST, scenario], fail_call=call, fail_with=error)
        self.assertEqual(outcome.out, "right\n")

    def launch(self, how="plain"):
        return [sys.executable, "-S", Path(__file__).with_name("launch_file.py"), self.file, how]

    def test_32_bit_addresses(self):
        self.expect_inspected("32-bit", ptx(address_bits=32))

    def test_a_texture_reference(self):
        fetch = "tex.1d.v4.s32.s32 {%a, %b, %c, %d}, [image, {%left}];"
        self.expect_inspected("texture-reference", ptx(".global .texref image;", fetch))

    def test_slicing_that_is_off(self):
        self.expect_reported("off", [GUEST, "sliced"], "--slice", "off")

    def test_a_file_that_is_gone_once_the_driver_has_read_it(self):
        def write_once():
            with self.file.open("w") as pipe:
                self.file.unlink()
                pipe.write(ptx())

        self.file.unlink()
        os.mkfifo(self.file)
        threading.Thread(target=write_once, daemon=True).start()
        self.expect_reported("damaged-image", self.launch())

    def test_a_companion_that_cannot_have_the_shared_memory_of_its_original(self):
        failure = {"fail_call": "cuFuncSetAttribute:2", "fail_with": INVALID_VALUE}
        self.expect_reported("block-too-large", self.launch("much-shared-memory"), **failure)

    def test_full_memory(self):
        self.expect_reported("no-memory", self.launch("full-memory"))

    def test_little_memory_refuses_only_blocks_that_may_wait_for_each_other(self):
        # A wave of these blocks saves 4 MiB, and the arena holds two such sets.
        work = """{ .local .align 4 .b8 room[4096]; mov.u64 %target, room; st.local.u32 [%target], %left;
            ld.local.u32 %a, [%target]; red.global.add.u32 [total], %a; }"""
        report = self.file.with_name("report.json")
        for wait, code in (("", None), ("ld.volatile.global.u32 %b, [total];", "no-memory")):
            self.file.write_text(ptx(".global .u32 total;", work + wait).replace("3000", "300"))
            outcome = self.expect_reported(code, self.launch("little-memory"))
            self.assertEqual(outcome.out, f"{9 * 32 * sum(range(301))}\n")
            self.assertEqual(json.loads(report.read_text())["kernels"][0]["suspensions"] > 0, code is None)

    def test_a_deprecated_launch(self):
        self.expect_reported("deprecated-launch", self.launch("deprecated"), "--strict")

    def test_a_module_that_cannot_be_loaded_again_to_read_its_function_pointers(self):
        pointer = ".func callee() { ret; }\n.global .u64 pointer = callee;"
        call = "ld.global.u64 %target, [pointer];\nshape: .callprototype ()_ ();\ncall %target, (), shape;"
        self.file.write_text(ptx(pointer, call))
        failure = {"fail_call": "cuModuleLoadDataEx:2", "fail_with": INVALID_PTX}
        self.expect_reported("function-pointers", self.launch(), **failure)

    def test_a_companion_that_the_driver_rejects(self):
        self.expect_fallback("jit-failed", "sliced", "cuModuleLoadDataEx:1", INVALID_PTX)

    def test_ptx_that_is_newer_than_the_driver_is_sliced_unless_the_driver_rejects_it(self):
        unknown = ".visible .entry other() { .novel 1; ret; }"
        self.file.write_text(ptx(unknown).replace(".version 8.0", ".version 10.1"))
        self.expect_reported(None, self.launch(), "--strict")
        self.assertRegex(self.file.with_name("report.json").read_text(), r'"suspensions": [1-9]')
        failure = {"fail_call": "cuModuleLoadDataEx:1", "fail_with": INVALID_PTX}
        self.expect_reported("ptx-too-new", self.launch(), **failure)

    def test_a_variable_that_the_driver_cannot_find(self):
        self.expect_fallback("missing-symbol", "sliced", "cuModuleGetGlobal:1", NOT_FOUND)

    def test_a_question_that_the_driver_cannot_answer(self):
        call = "cuOccupancyMaxActiveBlocksPerMultiprocessor:1"
        self.expect_fallback("driver-error", "sliced", call, INVALID_VALUE)

    def test_a_graph_whose_nodes_cannot_be_read(self):
        self.expect_fallback("graph", "graph", "cuGraphGetNodes:1", NOT_SUPPORTED)

    def test_a_launch_beyond_the_limits_that_longhaul_could_read(self):
        program = self.launch("more-shared-memory-later")
        calls = run(program, debug=True).calls
        earlier = calls[: calls.index("cuFuncSetAttribute")].count("cuFuncGetAttribute")
        failure = {"fail_call": f"cuFuncGetAttribute:{earlier + 1}", "fail_with": INVALID_VALUE}
        self.expect_reported("unusual-launch", program, debug=True, **failure)
