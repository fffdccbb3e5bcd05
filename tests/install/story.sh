# shellcheck shell=bash
# Shared by the tests of packages. Makes the folder $scratch, outside the checkout, and removes it at the end.
set -Eeuo pipefail
source_folder=$(cd "$(dirname "${BASH_SOURCE[0]}")/../.." && pwd)
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
trap 'echo "line $LINENO failed: $BASH_COMMAND" >&2' ERR
export LONGHAUL_CPU_CLOCK=virtual LONGHAUL_CACHE_DIR=$scratch/cache

fail() {
  printf '%s\n' "$*" >&2
  exit 1
}

# quietly COMMAND...: keeps its stdout in $scratch/out and its stderr in $scratch/err, and shows them if it fails.
quietly() {
  "$@" >"$scratch/out" 2>"$scratch/err" || fail "$(cat "$scratch/out" "$scratch/err"; echo "failed: $*")"
}

# Makes $scratch/longhaul.git, a repository of the sources as they are now, committed or not.
commit_sources() {
  local git=(git -C "$source_folder" "--git-dir=$scratch/longhaul.git" --work-tree=. -c user.name=test
    -c user.email=test@localhost)
  quietly git init --bare --initial-branch main "$scratch/longhaul.git"
  quietly "${git[@]}" add --all
  quietly "${git[@]}" commit --no-gpg-sign --no-verify --message sources
}

expect_suspensions() {
  grep -Eq '"suspensions": *[1-9]' "$scratch/report.json" || fail "nothing suspended: $(cat "$scratch/report.json")"
  rm "$scratch/report.json"
}

# watchdog_story LONGHAUL SQRT_SUM: the workload dies under the simulated watchdog, and finishes when it is sliced.
# Both programs are started through the command in the array `emulator`.
emulator=()
watchdog_story() {
  local run=("${emulator[@]}" "$1" run --device cpu) program=("${emulator[@]}" "$2")

  quietly "${run[@]}" --slice stress --report "$scratch/report.json" -- "${program[@]}" 0.00001
  diff "$source_folder/workloads/expected/sqrt_sum.txt" "$scratch/out" || fail "the result is not a GPU's"
  expect_suspensions

  if "${run[@]}" --watchdog 50us --slice off -- "${program[@]}" 0.0005 2>"$scratch/err"; then
    fail "the watchdog let the whole kernel finish"
  fi
  grep -q "the launch timed out" "$scratch/err" || fail "it failed in another way: $(cat "$scratch/err")"

  quietly "${run[@]}" --slice off -- "${program[@]}" 0.0005
  mv "$scratch/out" "$scratch/whole"
  quietly "${run[@]}" --watchdog 50us --slice 10us --report "$scratch/report.json" -- "${program[@]}" 0.0005
  diff "$scratch/whole" "$scratch/out" || fail "slicing changed the result"
  expect_suspensions
}

# check_demo_output FILE COUNT: `longhaul demo` showed one killed launch, and this many sliced runs.
check_demo_output() {
  [[ $(grep -c '^CUDA_ERROR_LAUNCH_TIMEOUT' "$1") == 1 && $(grep -cE '^That was [0-9]{2,} launches' "$1") == "$2" &&
    $(grep -c '^answer ' "$1") == $((2 * $2)) ]] || fail "the demo showed something else: $(cat "$1")"
}

# check_wheel WHEEL PROCESSOR: it is small, and auditwheel agrees with its tag. This needs scripts/packaging.sh.
check_wheel() {
  (($(stat -c %s "$1") < 15000000)) || fail "$1 has 15 MB or more"
  # shellcheck disable=SC2154
  quietly "$python_tools/bin/auditwheel" show "$1"
  local verdict
  verdict=$(tr -s ' \n' ' ' <"$scratch/out")
  if ! [[ $verdict =~ consistent\ with\ the\ following\ platform\ tag:\ \"manylinux_2_([0-9]+)_$2\" ]] ||
    ((BASH_REMATCH[1] > 28)); then
    fail "auditwheel says: $verdict"
  fi
}
