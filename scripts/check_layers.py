"""Usage: check_layers.py [ROOT]

Checks that each include in src/ points to a folder that comes no later than its own, and that the folders of
the runtime and the rewriter stay small.

The order is the build's. LONGHAUL_LAYERS, in the top CMakeLists.txt, orders the layers. Within runtime/ and
rewrite/, the folders that longhaul_add_sources() lists come first, then the layer's top folder, then hooks/.
The folders under hooks/ may include each other, and so may those of any other layer.
"""

import re
import sys
from collections.abc import Iterator
from pathlib import Path, PurePosixPath

ORDERED_LAYERS = ("runtime", "rewrite")
MAX_LINES = 2200
SOURCE_SUFFIXES = (".h", ".hpp", ".cuh", ".inc", ".c", ".cpp", ".cu")
INCLUDE = re.compile(r'\s*#\s*include\s*(["<])([^">]+)/[^">]+[">]')

# Gives each folder of src/ the place of its layer, and its place within that layer.
Order = dict[str, tuple[int, int]]


def cmake_code(folder: Path) -> str:
    return re.sub(r"#.*", "", (folder / "CMakeLists.txt").read_text(encoding="utf-8"))


def subfolders(layer: Path) -> list[str]:
    """Returns the folders whose sources the layer builds, in the order in which it names them."""
    code = cmake_code(layer)
    listed = " ".join(re.findall(r"longhaul_add_sources\(\s*\S+([^)]*)\)", code)).split()
    globbed = re.findall(r"\s(\w+)/\*\.cpp", code)
    return [folder for folder in listed + globbed if folder != "."]


def read_order(root: Path) -> Order:
    layers = " ".join(re.findall(r"(?:set\(|APPEND )LONGHAUL_LAYERS([^)]*)\)", cmake_code(root))).split()
    order: Order = {}
    for layer_place, layer in enumerate(layers):
        inner = subfolders(root / "src" / layer)
        before_top = [folder for folder in inner if folder.split("/")[0] != "hooks"]
        places = {layer: len(before_top)}
        for folder in inner:
            places[f"{layer}/{folder}"] = before_top.index(folder) if folder in before_top else len(inner)
        for folder, place in places.items():
            order[folder] = (layer_place, place if layer in ORDERED_LAYERS else 0)
    return order


def include_problems(folder: str, lines: list[str], order: Order) -> Iterator[tuple[int, str]]:
    for number, line in enumerate(lines, 1):
        if not (include := INCLUDE.match(line)):
            continue
        bracket, target = include.groups()
        if target in order:
            if order[target] > order[folder]:
                yield number, f"{folder}/ may not include {target}/, which comes after it"
        elif bracket == '"' and PurePosixPath(target).parts[0] != "longhaul":
            yield number, f"{target}/ is not a folder of src/ that the build lists"


def folder_problems(folder: str, files: list[Path], order: Order) -> Iterator[str]:
    if folder not in order:
        yield f"src/{folder}: unknown folder; add it to LONGHAUL_LAYERS, or to longhaul_add_sources()"
        return
    size = 0
    for file in files:
        lines = file.read_text(encoding="utf-8").splitlines()
        size += len(lines)
        for number, problem in include_problems(folder, lines, order):
            yield f"src/{folder}/{file.name}:{number}: {problem}"
    if folder.split("/")[0] in ORDERED_LAYERS and size > MAX_LINES:
        yield f"src/{folder}: {size} lines are more than the {MAX_LINES} allowed; split the folder"


def problems(root: Path) -> list[str]:
    order = read_order(root)
    folders: dict[str, list[Path]] = {}
    for file in sorted((root / "src").rglob("*")):
        if file.suffix in SOURCE_SUFFIXES:
            folders.setdefault(file.parent.relative_to(root / "src").as_posix(), []).append(file)
    return [problem for folder, files in folders.items() for problem in folder_problems(folder, files, order)]


if __name__ == "__main__":
    found = problems(Path(sys.argv[1]) if sys.argv[1:] else Path(__file__).parents[1])
    sys.exit("\n".join(found) or 0)
