import json
import re
import subprocess
import zipfile
from xml.etree import ElementTree

from programs import ROUNDS, WATCHED, import_library, result
from wine import CUDA_INCLUDE, HERE, ROOT, TREE, WineTest, windows_path


def output_of(*words):
    done = subprocess.run(words, encoding="utf-8", stdout=subprocess.PIPE, stderr=subprocess.STDOUT)
    assert done.returncode == 0, done.stdout
    return done.stdout


class Package(WineTest):
    def test_it_needs_only_windows_own_dlls(self):
        for path in [*TREE.rglob("*.dll"), *TREE.rglob("*.exe")]:
            needed = re.findall(
                r"name: (\S+\.dll)", output_of("llvm-readobj-19", "--coff-imports", path).lower()
            )
            self.assertIn("kernel32.dll", needed)
            self.assertLessEqual(set(needed), {"kernel32.dll", "advapi32.dll", "msvcrt.dll"}, path)

    def test_the_wheel_holds_the_same_tree_and_runs_the_demo(self):
        (wheel,) = (ROOT / "build/packages").glob("longhaul-*-py3-none-win_amd64.whl")
        self.assertLess(wheel.stat().st_size, 15_000_000)
        with zipfile.ZipFile(wheel) as contents:
            contents.extractall(self.folder)
        package = self.folder / "longhaul"
        self.assertTrue((package / "__main__.py").is_file())
        for path in filter(lambda path: path.is_file(), TREE.rglob("*")):
            self.assertTrue((package / path.relative_to(TREE)).is_file(), path)
        shown = self.wine(package / "bin/longhaul.exe", "demo", "--device", "cpu").stdout
        self.assertRegex(
            shown, r"(?s)CUDA_ERROR_LAUNCH_TIMEOUT.*That was \d\d+ launches.*The answer is the same"
        )

    def test_rewrite_and_inspect(self):
        ptx = "".join(json.loads(text) for text in re.findall(r'".*"', (HERE / "mix_ptx.h").read_text()))
        (self.folder / "ядро.ptx").write_text(ptx)
        self.assertIn("mix", self.longhaul("inspect", "ядро.ptx").stdout)
        self.longhaul("rewrite", "ядро.ptx", "-o", "出力.ptx")
        self.assertIn("%globaltimer", (self.folder / "出力.ptx").read_text())

    def test_the_cmake_package_a_job_and_protect(self):
        settings = {
            "CMAKE_TOOLCHAIN_FILE": ROOT / "cmake/windows/toolchain.cmake",
            "CMAKE_PREFIX_PATH": TREE,
            "CUDA_INCLUDE": CUDA_INCLUDE,
            "CUDART": TREE / "lib/cudart64_13.lib",
        }
        options = [f"-D{name}={value}" for name, value in settings.items()]
        output_of("cmake", "-S", HERE / "consumer", "-B", self.folder, "-G", "Ninja", *options)
        output_of("cmake", "--build", self.folder)
        self.assertIn("mix", self.longhaul("inspect", "job.exe").stdout)
        self.assertEqual(self.longhaul(*WATCHED, "--", "job.exe", ROUNDS).stdout, result())

        alone = {"WINEPATH": windows_path(TREE / "bin/cpu"), "LONGHAUL_CPU_WATCHDOG": "200us"}
        self.assertEqual(self.wine("job.exe", ROUNDS, env=alone).stdout, result())
        alone["LONGHAUL_SLICE"] = "10us"
        self.assertEqual(self.wine("protected.exe", ROUNDS, "any-folder", env=alone).stdout, result())
        # Here it has a second copy of the interposer.
        self.assertEqual(self.longhaul(*WATCHED, "--", "protected.exe", ROUNDS).stdout, result())

    def test_linking_in_the_manner_of_msvc_with_the_property_sheet(self):
        sheet = ElementTree.parse(TREE / "longhaul.props")

        def values(name):
            return sheet.find(f".//{{*}}{name}").text.replace("$(LonghaulDir)", f"{TREE}/").split(";")[:-1]

        folders = [f"/I{folder}" for folder in values("AdditionalIncludeDirectories")]
        objects = self.folder / "user.obj"
        output_of(
            "clang-19",
            "--driver-mode=cl",
            "/c",
            "/W4",
            "/WX",
            "/Zl",
            "/clang:-ffreestanding",
            *folders,
            f"/Fo{objects}",
            "--",
            HERE / "msvc_abi.c",
        )
        output_of(
            "lld-link-19",
            *("/entry:start", "/subsystem:console", "/opt:ref", f"/out:{self.folder}/user.exe", objects),
            *(f"/libpath:{folder}" for folder in values("AdditionalLibraryDirectories")),
            *(f"/include:{symbol}" for symbol in values("ForceSymbolReferences")),
            *values("AdditionalDependencies"),
            import_library("kernel32", "GetModuleHandleA ExitProcess"),
        )
        self.wine("user.exe", env={"WINEPATH": windows_path(TREE / "bin")})
