#!/usr/bin/env bash
# Usage: tests/ordering/gpu.sh LONGHAUL [CASE...]
# Runs the ordering cases on a GPU, natively and at 1 ms slices, and prints a line for each. Besides those that
# `ordering --list` names, the cases are per_thread (the shared ones, with per-thread default streams), seeds,
# seeds_stress, libraries, waits (the quick cases of waits.cu) and waits_1 to waits_4, which share WAIT_SEEDS (500)
# random programs with waits, at slices of 200 us. SEEDS is "FIRST LAST", JOBS the number of processes at once, and LIMIT the seconds
# after which no case is started. ARCH is for nvcc (sm_90).
# Logs and reports stay in $OUT/ordering.
set -uo pipefail
longhaul=$(realpath -e "${1:?usage: gpu.sh LONGHAUL [CASE...]}") || exit
shift
sources=$(realpath "$(dirname "$0")/programs")
programs=$(mktemp -d)
logs=${OUT:-$(mktemp -d)}/ordering
trap 'rm -rf "$programs"' EXIT
mkdir -p "$logs"
rm -f "$logs"/*.{out,err,json,verdict}
read -r -a seeds <<<"${SEEDS:-1 16}"
wait_seeds=${WAIT_SEEDS:-500}

compile() { (cd "$sources" && nvcc -std=c++17 -arch="${ARCH:-sm_90}" "${@:2}" -o "$programs/$1"); }

# attempt LOG COMMAND...
attempt() { timeout -k 2 25 "${@:2}" >"$logs/$1.out" 2>"$logs/$1.err"; }

describe() { echo "exit $2, last output '$(tail -n 1 "$logs/$1.out")': $(grep -v '^longhaul: note' "$logs/$1.err" | tail -n 3 | tr '\n' ' ' | cut -c 1-500)"; }

# Prints the suspensions of the long kernel, and fails unless it has some and every launch of it was sliced.
suspensions() {
  python3 -c 'import json, sys
found = [k for k in json.load(open(sys.argv[1]))["kernels"] if k["name"].startswith(("step(", "fill(", "produce"))]
count = sum(k["suspensions"] for k in found)
reasons = [k["reason"] for k in found if not k["sliced"]]
print(count, "suspensions", *reasons)
sys.exit(count == 0 or bool(reasons))' "$logs/$1.json" 2>&1
}

judge() {
  local name=$1 slice=1ms native="" counted command
  case $name in
    per_thread) command=("$programs/per_thread" "${shared[@]}") ;;
    seeds) command=("$programs/ordering" --seeds "${seeds[@]}") ;;
    seeds_stress) command=("$programs/per_thread" --seeds "${seeds[@]}") slice=stress ;;
    libraries) command=("$programs/libraries") ;;
    waits) command=("$programs/waits" "${quick_waits[@]}") ;;
    waits_?)
      local part=${name#waits_}
      command=(env ORDERING_SLICE_US=200 "$programs/waits" --seeds $(((part - 1) * wait_seeds / 4 + 1)) $((part * wait_seeds / 4)))
      slice=200us
      ;;
    *) command=("$programs/ordering" "$name") ;;
  esac
  if grep -qsx "ok $name" "$logs/shared.out"; then
    echo "ok $name" >"$logs/$name.native.out"
  else
    attempt "$name.native" "${command[@]}" || native="NATIVE $name: $(describe "$name.native" $?)"
  fi
  [[ -z $native ]] || echo "$native"
  attempt "$name" "$longhaul" run --slice $slice --report "$logs/$name.json" -- "${command[@]}"
  local status=$? wanted=0
  [[ $name != fault_in_a_later_slice ]] || wanted=1 # A run fails once the device has.
  if ((status == wanted)); then
    if [[ -z $native ]] && ! cmp -s "$logs/$name.native.out" "$logs/$name.out"; then
      echo "FAIL $name: differs from native: $(diff "$logs/$name.native.out" "$logs/$name.out" | head -n 12 | tr '\n' ' ')"
    elif counted=$(suspensions "$name"); then
      echo "ok $name, $counted"
    else
      echo "FAIL $name: $counted"
    fi
  else
    echo "FAIL $name: $(describe "$name" $status)"
  fi
}

compile ordering ordering.cu &
compile per_thread ordering.cu --default-stream per-thread &
compile waits waits.cu &
compile libraries libraries.cu -lcublas -lcufft &
wait
list=$("$programs/ordering" --list) || exit
mapfile -t shared < <(awk '$2 == "shared" { print $1 }' <<<"$list")
mapfile -t quick_waits < <("$programs/waits" --list | awk '$2 == "shared" { print $1 }')
names=("$@")
if ((${#names[@]} == 0)); then
  mapfile -t names < <(awk '$2 == "alone" { print $1 }' <<<"$list")
  names=(waits_{1..4} waits libraries per_thread seeds seeds_stress "${names[@]}" "${shared[@]}")
  # Starting CUDA takes longer than a case, so natively they share a process as far as they pass.
  attempt shared "$programs/ordering" "${shared[@]}" &
fi

for name in "${names[@]}"; do
  while (($(jobs -rp | wc -l) >= ${JOBS:-6})); do wait -n; done
  if ((SECONDS < ${LIMIT:-70})); then judge "$name"; else echo "SKIPPED $name: out of time"; fi | tee "$logs/$name.verdict" &
done
wait
problems=$(cat "$logs"/*.verdict | grep -cv '^ok ')
echo "${#names[@]} cases, $problems problems, $SECONDS s; logs are in $logs"
((problems == 0))
