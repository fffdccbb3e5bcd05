#!/usr/bin/env bash
# Usage: demo.sh BUILD_FOLDER
# Runs `longhaul demo` to its end, where the CPU device also stands in for the GPU, and where a run fails.
# shellcheck source=tests/install/story.sh
source "$(dirname "$0")/story.sh"
longhaul=$1/bin/longhaul
cd "$scratch"
mkdir temporary
export TMPDIR=$scratch/temporary

LD_LIBRARY_PATH=$1/lib/longhaul/cpu "$longhaul" demo >out 2>&1 || fail "$(cat out)"
check_demo_output out 2

# refused MESSAGE COMMAND...
refused() {
  if "${@:2}" >out 2>&1; then fail "this succeeded: ${*:2}"; fi
  grep -qF "$1" out || fail "it failed in another way: $(cat out)"
  if grep -F "The answer is the same" out; then fail "a demo that failed claims success"; fi
}
refused "there is no device 'abacus'" "$longhaul" demo --device abacus
refused "the demo stops" env LONGHAUL_CPU_FAIL_CALL=cuModuleLoadData:1 "$longhaul" demo
rmdir temporary || fail "the demo left $(find temporary)"
