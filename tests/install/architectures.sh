#!/usr/bin/env bash
# longhaul::protect warns at configure time, once, of each target that lacks PTX.
# shellcheck source=tests/install/story.sh
source "$(dirname "$0")/story.sh"

NVCC_APPEND_FLAGS='' cmake -S "$source_folder/tests/install/architectures" -B "$scratch/build" -G Ninja \
  >"$scratch/out" 2>&1 || fail "$(cat "$scratch/out")"
named=$(tr -s ' \n' ' ' <"$scratch/out" | grep -oP 'the target \K\w+' | xargs)
[[ $named == "warned_real warned_native warned_library" ]] || fail "it warned of: $named"
