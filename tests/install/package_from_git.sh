#!/usr/bin/env bash
# Usage: package_from_git.sh [CMAKE_OPTION...]
# Runs scripts/package-linux as pip installs from a git URL, on a machine with no CMake, Ninja, Make or nvcc. The
# toolchain's sysroot hides the system's libraries.
# shellcheck source=scripts/setup.sh
source "$(dirname "$0")/../../scripts/setup.sh"
# shellcheck source=scripts/packaging.sh
source scripts/packaging.sh
# shellcheck source=tests/install/story.sh
source tests/install/story.sh

install_packages clang-19 git
install_python_tools
commit_sources
mkdir "$scratch/path"
ln -s /usr/bin/* "$scratch/path"
rm -f "$scratch"/path/{cmake*,cpack*,ninja*,make,gmake,nvcc}
PATH=$scratch/path LONGHAUL_SOURCE=git+file://$scratch/longhaul.git scripts/package-linux "$@"

if grep -E '^(CMAKE_COMMAND|CMAKE_MAKE_PROGRAM|LONGHAUL_.*|fmt_DIR|CLI11_DIR):[A-Z]*=/usr/' build/linux/CMakeCache.txt; then
  fail "the build used these from the system"
fi
