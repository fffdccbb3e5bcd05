"""Runs scripts/check_layers.py on small projects."""

import subprocess
import sys
import tempfile
import unittest
from pathlib import Path

SCRIPT = Path(__file__).resolve().parents[2] / "scripts/check_layers.py"
PROJECT = {
    "CMakeLists.txt": "set(LONGHAUL_LAYERS base rewrite)\nlist(APPEND LONGHAUL_LAYERS runtime\n  cli)",
    "src/base/CMakeLists.txt": "# longhaul_add_sources(longhaul_base old)",
    "src/rewrite/CMakeLists.txt": "longhaul_add_sources(longhaul_rewrite ir\n  analysis)",
    "src/runtime/CMakeLists.txt": "file(GLOB hooks hooks/*.cpp)\n"
    "longhaul_add_sources(runtime jobs slicers/one hooks/more)",
    "src/cli/CMakeLists.txt": "longhaul_add_sources(longhaul . run)",
}


class Layers(unittest.TestCase):
    def check(self, path, text):
        """Returns what the script says of the project with this file in its src/."""
        with tempfile.TemporaryDirectory() as root:
            for name, contents in {**PROJECT, f"src/{path}": text}.items():
                Path(root, name).parent.mkdir(parents=True, exist_ok=True)
                Path(root, name).write_text(contents)
            run = subprocess.run([sys.executable, "-B", SCRIPT, root], capture_output=True, text=True)
        self.assertEqual(run.returncode, 1 if run.stderr else 0, run.stderr)
        return run.stderr

    def test_a_folder_includes_only_those_before_it(self):
        order = "base rewrite/ir rewrite/analysis rewrite runtime/jobs runtime/slicers/one runtime"
        folders = [*order.split(), "runtime/hooks", "cli"]
        every_folder = "".join(f'#include "{folder}/a.h"\n' for folder in folders)
        for place, folder in enumerate(folders, 1):
            expected = [
                f"src/{folder}/b.cpp:{line}: {folder}/ may not include {later}/, which comes after it"
                for line, later in enumerate(folders[place:], place + 1)
            ]
            self.assertEqual(self.check(f"{folder}/b.cpp", every_folder).splitlines(), expected)

    def test_angle_brackets_hide_nothing(self):
        self.assertIn("base/ may not include cli/", self.check("base/a.h", "#  include <cli/b.h>  // a/b"))

    def test_the_folders_of_another_layer_have_no_order(self):
        self.assertEqual(self.check("cli/a.cpp", '#include "cli/run/b.h"'), "")
        self.assertEqual(self.check("cli/run/a.cpp", '#include "cli/b.h"'), "")

    def test_the_folders_of_hooks_come_last_and_have_no_order(self):
        self.assertEqual(self.check("runtime/hooks/more/a.h", '#include "runtime/hooks/b.h"'), "")
        self.assertEqual(self.check("runtime/hooks/a.h", '#include "runtime/hooks/more/b.h"'), "")
        self.assertIn("may not include", self.check("runtime/a.h", '#include "runtime/hooks/more/b.h"'))

    def test_libraries_public_headers_and_comments_pass(self):
        text = '#include <fmt/core.h>\n#include "longhaul/detail/a.hpp"\n// #include "cli/a.h"'
        self.assertEqual(self.check("base/a.h", text), "")

    def test_an_unknown_folder_is_an_error(self):
        for folder in ("new", "base/old", "runtime/slicers"):
            self.assertIn(f"src/{folder}: unknown folder", self.check(f"{folder}/a.h", ""))
        self.assertIn("a.h:1: ../cli/ is not a folder", self.check("base/a.h", '#include "../cli/b.h"'))

    def test_only_the_runtime_and_the_rewriter_have_a_size_limit(self):
        self.assertEqual(self.check("rewrite/ir/a.h", "\n" * 2200), "")
        self.assertIn("src/rewrite/ir: 2201 lines", self.check("rewrite/ir/a.h", "\n" * 2201))
        self.assertIn("src/runtime: 2201 lines", self.check("runtime/a.cpp", "\n" * 2201))
        self.assertEqual(self.check("cli/a.h", "\n" * 2201), "")
