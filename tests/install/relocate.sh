#!/usr/bin/env bash
# Usage: relocate.sh CMAKE BUILD_FOLDER EXPECTED_OUTPUT
# Installs longhaul, moves the tree, and checks that it runs a program with its own libraries.
set -euo pipefail
cmake=$1 build=$2 expected=$3
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT

fail() {
  echo "$*" >&2
  exit 1
}

"$cmake" --install "$build" --prefix "$scratch/installed" >/dev/null
moved="$scratch/moved here"
mv "$scratch/installed" "$moved"
diff <(cd "$build/lib" && find longhaul | sort) <(cd "$moved/lib" && find longhaul | sort)

# Through a link, as when someone puts longhaul on their PATH.
ln -s "$moved/bin/longhaul" "$scratch/longhaul"
cd /
LD_DEBUG=libs LD_DEBUG_OUTPUT=$scratch/loader "$scratch/longhaul" run --device cpu --slice stress \
  --report "$scratch/report.json" -- "$build/workloads/sqrt_sum" 0.00001 >"$scratch/output"

diff "$expected" "$scratch/output"
grep -Eq '"suspensions": *[1-9]' "$scratch/report.json" || fail "the kernel never suspended"
grep -q 'calling init: .*libcuda\.so' "$scratch"/loader.* || fail "the loader's log shows no CPU device"
if grep -F "$build/lib" "$scratch"/loader.*; then fail "the installed tree looked in the build folder"; fi
