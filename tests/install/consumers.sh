#!/usr/bin/env bash
# Usage: consumers.sh BUILD_FOLDER [CMAKE_OPTION...]
# Builds and runs a user's project with find_package, and again with FetchContent.
# shellcheck source=tests/install/story.sh
source "$(dirname "$0")/story.sh"
build=$1
shift

# With no wrapper: the CPU device only stands in for the GPU.
build_and_run() {
  quietly cmake --build consumer --parallel 2
  local device=(env "LD_LIBRARY_PATH=$scratch/prefix/lib/longhaul/cpu" LONGHAUL_CPU_WATCHDOG=100us)
  if "${device[@]}" LONGHAUL_SLICE=off consumer/protected 2>err; then fail "the watchdog let the kernel finish"; fi
  grep -q "watchdog killed" err || fail "it failed in another way: $(cat err)"
  quietly "${device[@]}" LONGHAUL_SLICE=20us consumer/protected
  quietly "${device[@]}" LONGHAUL_SLICE=20us consumer/job
  quietly consumer/ranks
  quietly ldd consumer/job
  grep -qF "$scratch/$1/lib/longhaul/liblonghaul_runtime.so" out || fail "it took another runtime: $(cat out)"
}

parent_settings() { grep -E '^(CMAKE_|BUILD_|CPACK_|CTEST_)' consumer/CMakeCache.txt | grep -vE 'CMAKE_(NUMBER|HAVE)_'; }

cd "$scratch"
quietly cmake --install "$build" --prefix installed
mv installed prefix
cp -r "$source_folder/tests/install/consumer" source
quietly cmake -S source -B consumer -G Ninja "-DCMAKE_PREFIX_PATH=$scratch/prefix" -DWITH_MPI=ON "$@"
build_and_run prefix
parent_settings >settings

commit_sources
fetched=$scratch/consumer/_deps/longhaul
quietly cmake consumer "-DLONGHAUL_GIT_URL=file://$scratch/longhaul.git"
parent_settings | diff settings - || fail "longhaul changed its parent's settings"
[[ ! -e consumer/compile_commands.json ]] || fail "longhaul wrote compile_commands.json for its parent"
quietly ctest --test-dir consumer --show-only
grep -q "Total Tests: 0" out || fail "longhaul added tests to its parent: $(cat out)"
build_and_run consumer/_deps/longhaul-build
[[ ! -e $fetched-build/tests && ! -e $fetched-build/bin/longhaul ]] || fail "more was built than is linked"
quietly cmake --install consumer --prefix parent
[[ $(find parent -type f) == parent/bin/job ]] || fail "longhaul installed files for its parent"
