"""Checks that a masked wait is assembled so that the lanes which it has merged stay together."""

import itertools
import os
import re
import tempfile
import unittest
from pathlib import Path

from test_machine_code import output

ASSEMBLERS = ("PTXAS", "OLD_PTXAS")
LOOPS = 3
HEADER = """.version 8.0
.target sm_90
.address_size 64
.extern .func (.param .b32 status) vprintf(.param .b64 format, .param .b64 values);
.entry k(.param .u64 out, .param .u32 count) {
  .reg .pred %p; .reg .b32 %x, %y, %n; .reg .b64 %o;
  ld.param.u64 %o, [out]; ld.param.u32 %n, [count]; mov.u32 %x, %tid.x;
"""
EXTERNAL_CALL = """{ .param .b64 a; .param .b64 b; .param .b32 r;
  st.param.b64 [a], %o; st.param.b64 [b], %o; call (r), vprintf, (a, b); }"""


def kernel(ending):
    body = "".join(
        f"""L{loop}: atom.global.exch.b32 %y, [%o], %x; mad.lo.u32 %x, %x, 33, 1;
        setp.lt.u32 %p, %x, %n; @%p bra L{loop};
        st.volatile.global.u32 [%o+8], %x; ld.volatile.global.u32 %y, [%o+12]; add.u32 %x, %x, %y;"""
        for loop in range(LOOPS)
    )
    return f"{HEADER}{body}{ending}st.global.u32 [%o+4], %x; ret; }}"


class WaitFunction(unittest.TestCase):
    def listing(self, ptx, ptxas):
        with tempfile.TemporaryDirectory() as name:
            folder = Path(name)
            (folder / "in.ptx").write_text(ptx)
            output(os.environ["LONGHAUL"], "rewrite", folder / "in.ptx", "-o", folder / "out.ptx")
            output(os.environ[ptxas], "-arch=sm_90", folder / "out.ptx", "-o", folder / "out.cubin")
            return output(os.environ["NVDISASM"], "--print-code", folder / "out.cubin")

    def test_it_has_a_plain_warpsync_which_merges_lanes(self):
        for ptxas in ASSEMBLERS:
            with self.subTest(ptxas=ptxas):
                function = self.listing(kernel(""), ptxas).partition("__longhaul_wait_k:\n")[2]
                self.assertRegex(function, r"WARPSYNC\.EXCLUSIVE R")

    def test_no_join_follows_a_call_of_it(self):
        for ptxas, ending in itertools.product(ASSEMBLERS, ("", EXTERNAL_CALL)):
            with self.subTest(ptxas=ptxas, ending=ending):
                following = re.findall(
                    r"CALL.*__longhaul_wait_k.*\n(.*)", self.listing(kernel(ending), ptxas)
                )
                self.assertEqual(len(following), LOOPS)
                self.assertNotIn("BSYNC", "".join(following))
