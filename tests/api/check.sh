#!/usr/bin/env bash
# Usage: check.sh cpu|gpu TREE PROGRAMS EXAMPLES
# Runs jobs.cu's cases and the examples: with the library alone, with longhaul::protect, and under `longhaul run`.
# TREE holds bin/ and lib/. gpu.sh builds the programs for a GPU and calls this.
set -u
device=$1 tree=$2 programs=$3 examples=$4
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
export ASAN_OPTIONS=detect_leaks=0
unset LONGHAUL_LOG LONGHAUL_SLICE
if [[ $device == cpu ]]; then
  alone=(env "LD_LIBRARY_PATH=$tree/lib/longhaul/cpu") limit=300 volume=(6 40)
else
  alone=(env) limit=25 volume=(64 20000)
fi
run=("$tree/bin/longhaul" run --device "$device")
failures=0

# expect CODE STDOUT STDERR COMMAND...: each pattern must match the whole of its stream.
expect() {
  local code=$1 out="^$2\$" err="^$3\$" found=0
  shift 3
  timeout -k 2 "$limit" "$@" > "$scratch/out" 2> "$scratch/err" || found=$?
  if [[ $found == "$code" && $(< "$scratch/out") =~ $out && $(< "$scratch/err") =~ $err ]]; then return; fi
  ((++failures))
  printf 'FAILED with exit code %s: %s\nwanted: %s, %s and %s\n' "$found" "$*" "$code" "$out" "$err"
  tail -n 25 "$scratch/out" "$scratch/err"
}

cases=(variables shapes lambda twins library pausing cancelling callbacks throwing lifetimes ordering threads mistakes
  unordered waiting passing two_callbacks constants unfinished devices reset)
passed='.*a kernel says hello.and then the host.*all ok'
expect 0 "$passed" '' "${alone[@]}" LONGHAUL_SLICE=1ms "$programs/jobs" "${cases[@]}" signals leaving
expect 0 "$passed" '' "${alone[@]}" "$programs/jobs_protected" "${cases[@]}" signals leaving
expect 0 "$passed" '' "${run[@]}" --quiet -- "$programs/jobs" "${cases[@]}" leaving

# A program that starts CUDA before it loads the library has no hooks, and can launch only unordered jobs.
late=("${alone[@]}" LONGHAUL_SLICE=1ms START_CUDA_EARLY=1 "ASAN_OPTIONS=$ASAN_OPTIONS:verify_asan_link_order=0"
  "LD_PRELOAD=$tree/lib/longhaul/liblonghaul_runtime.so:$programs/part3.so")
expect 0 '.*all ok' '' "${late[@]}" "$programs/jobs" late unordered constants library reset
expect 0 '.*all ok' '' "${late[@]}" "$programs/jobs" messages
expect 0 '.*all ok' '.*warning: twin.* is not sliced.*' \
  "${late[@]}" LONGHAUL_LOG=warnings "$programs/jobs" messages

expect 0 '.*all ok' '(longhaul: trap in.*)?' "${alone[@]}" "$programs/jobs" fault
expect 1 '.*all ok' '.*--timeout cancelled count_until.*' "${run[@]}" --timeout 100ms -- "$programs/jobs" interrupted
expect 0 'no device' '' env CUDA_VISIBLE_DEVICES= "$programs/jobs"

# The same object files, with and without longhaul::protect.
expect 0 '.*all ok' '.*churn.*: slice 2 of.*' \
  "${alone[@]}" LONGHAUL_SLICE=500us LONGHAUL_LOG=debug "$programs/jobs_protected" plain
if [[ $device == cpu ]]; then
  expect 0 'GPU-a.*, watchdog 1, display 1.GPU-0b.*, watchdog 0, display 0.best 1' '' \
    env "LD_LIBRARY_PATH=$tree/tests/fake_driver" "$programs/jobs"
  # The host may not touch managed memory while a kernel runs, as under Windows.
  expect 0 '.*all ok' '' "${alone[@]}" LONGHAUL_CPU_MANAGED=exclusive "$programs/jobs" two_callbacks passing later_jobs
  watched=("${alone[@]}" LONGHAUL_CPU_CLOCK=virtual LONGHAUL_CPU_WATCHDOG=100us LONGHAUL_SLICE=20us)
  expect 1 'FAILED.*' '.*watchdog.*' "${watched[@]}" "$programs/jobs" plain
  expect 0 '.*all ok' '' "${watched[@]}" "$programs/jobs_protected" plain
else
  expect 0 '.*all ok' '.*churn.*: slice 2 of.*' env LONGHAUL_SLICE=500us LONGHAUL_LOG=debug "$programs/jobs_shared" plain twins
fi

# Another copy of longhaul runs the program, and still counts its jobs and its launches in one runtime.
mkdir "$scratch/copy"
cp -r "$tree/bin" "$tree/lib" "$scratch/copy"
expect 0 '.*all ok' '' "$scratch/copy/bin/longhaul" run --device "$device" --quiet --report "$scratch/report.json" \
  -- "$programs/jobs_protected" cancelling
expect 0 '[1-9]' '' grep -c 'count_until(' "$scratch/report.json"

export LONGHAUL_SLICE=1ms
expect 0 '.*-0001.bmp: .*slices.*cancelled after [0-9]+ of 16000000 samples' '' \
  "${alone[@]}" "$examples/render" "$scratch/a" 16 16000000 1
expect 0 '' '' cmp "$scratch/a-0001.bmp" "$scratch/a.bmp"
expect 0 '.*-0001.bmp.*finished after 300 of 300 samples' '' "${alone[@]}" LONGHAUL_SLICE=50us "$examples/render" "$scratch/b" 4 300
expect 0 '.*finished after 300 of 300 samples' '.*slicing is off.*' "${run[@]}" --quiet --slice off -- "$examples/render" "$scratch/c" 4 300
expect 0 '' '' cmp "$scratch/b.bmp" "$scratch/c.bmp"
expect 1 '' 'render: cannot write .*' "${alone[@]}" "$examples/render" "$scratch/missing/a" 16 16000000

expect 0 '.* ([2-9]|[0-9]{2,}) slices, 100.0% done.*the CPU agrees.*' '' \
  "${alone[@]}" "$examples/voxel_eigen" "$scratch/a.nrrd" "${volume[@]}"
expect 0 '.*the CPU agrees.*' '.*slicing is off.*' \
  "${run[@]}" --quiet --slice off -- "$examples/voxel_eigen" "$scratch/b.nrrd" "${volume[@]}"
expect 0 '' '' cmp "$scratch/a.nrrd" "$scratch/b.nrrd"

echo "$failures checks of the library failed, in $SECONDS s"
((failures == 0))
