"""Usage: list_python_cases.py [NAME...]

Prints the unittest cases of the current folder, or of the modules and cases named, as a CMake list.
"""

import os
import sys
import unittest
from collections.abc import Iterator


def case_names(test: unittest.TestSuite | unittest.TestCase) -> Iterator[str]:
    if isinstance(test, unittest.TestCase):
        yield test.id()
    else:
        for part in test:
            yield from case_names(part)


sys.path.insert(0, os.getcwd())
loader = unittest.TestLoader()
names = list(case_names(loader.loadTestsFromNames(sys.argv[1:]) if sys.argv[1:] else loader.discover(".")))
if loader.errors or not names:
    sys.exit(f"cannot list the tests in {os.getcwd()}\n" + "".join(map(str, loader.errors)))
print(";".join(names), end="")
