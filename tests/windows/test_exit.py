from wine import ROOT, WineTest, compiled


class Exit(WineTest):
    def test_every_handler_for_a_successful_exit_runs(self):
        work = ROOT / "build/windows-work"
        libraries = [work / f"src/{layer}/liblonghaul_{layer}.a" for layer in ("platform", "base")]
        libraries.append(work / "liblonghaul_fmt.a")
        flags = ("-std=c++20", "-static", "-I", ROOT / "src", "-B", ROOT / "cmake/windows/linker", *libraries)
        program = compiled("exit_handlers.exe", "exit_handlers.cpp", *flags)
        self.assertEqual(self.wine(program).stdout.split(), ["second", "first"])
        self.assertEqual(self.wine(program, "fail", code=1).stdout, "")
