#!/usr/bin/env bash
# Runs the tarball of scripts/package-jetson under qemu-user, with an old glibc and with a new one, and then its wheel.
# shellcheck source=scripts/setup.sh
source "$(dirname "$0")/../../scripts/setup.sh"
# shellcheck source=scripts/packaging.sh
source scripts/packaging.sh
# shellcheck source=tests/install/story.sh
source tests/install/story.sh

install_packages qemu-user
find_or_install_nvcc
tar -xf build/jetson/longhaul-*-aarch64.tar.gz -C "$scratch" --strip-components 1
longhaul=$scratch/bin/longhaul

# cross_compile SOURCE [LINK_OPTION...]: the toolkit has no CUDA runtime for aarch64, so it links the CPU device's.
cross_compile() {
  local program
  program=$scratch/$(basename "$1" .cu)
  quietly "$nvcc" -ccbin "$aarch64_prefix-g++" --target-directory x86_64-linux -std=c++17 -arch=sm_87 \
    "-I$scratch/include" -c "$1" -o "$program.o"
  quietly "$aarch64_prefix-g++" "$program.o" -o "$program" -static-libstdc++ -static-libgcc \
    "-L$scratch/lib/longhaul/cpu" -lcudart "${@:2}"
}
cross_compile workloads/sqrt_sum.cu
cross_compile tests/jetson/invalid_nan.cu
cross_compile tests/install/consumer/job.cu "-L$scratch/lib/longhaul" -llonghaul_runtime

# A board with JetPack 4, whose switches are plain files.
check_doctor_and_watchdog() {
  local board=$scratch/board switch=$scratch/board/sys/kernel/debug/gpu.0/timeouts_enabled
  mkdir -p "${switch%/*}" "$board/etc"
  echo "# R32 (release), REVISION: 7.1" >"$board/etc/nv_tegra_release"
  echo Y >"$switch"
  echo 5000 >"${switch%/*}/ch_wdt_timeout_ms"
  quietly "${emulator[@]}" "$longhaul" doctor --root "$board" --json
  grep -q "Slicing needs JetPack 5" "$scratch/out" || fail "doctor did not say what slicing needs: $(cat "$scratch/out")"
  quietly "${emulator[@]}" "$longhaul" watchdog set --off --yes --root "$board"
  [[ $(cat "$switch") == N ]] || fail "the watchdog is still on"
  quietly "${emulator[@]}" "$longhaul" watchdog restore --yes --root "$board"
  [[ $(cat "$switch") == Y ]] || fail "the watchdog was not restored"
}

for root in "$aarch64_tools/aarch64-conda-linux-gnu/sysroot" "$aarch64_tools/new-glibc"; do
  say "With the glibc of $root"
  # The program is started through qemu too, so this needs no binfmt_misc.
  emulator=(qemu-aarch64 -L "$root")
  watchdog_story "$longhaul" "$scratch/sqrt_sum"
  for program in job invalid_nan; do
    quietly env LONGHAUL_CPU_WATCHDOG=100us LONGHAUL_SLICE=20us "${emulator[@]}" \
      -E "LD_LIBRARY_PATH=$scratch/lib/longhaul:$scratch/lib/longhaul/cpu" "$scratch/$program"
  done
  check_doctor_and_watchdog
done

say "The wheel"
install_python_tools
wheel=("$packages"/longhaul-*-py3-none-manylinux_2_28_aarch64.whl)
check_wheel "${wheel[0]}" aarch64
quietly "$python_tools/bin/pip" install --no-index --platform manylinux_2_28_aarch64 --only-binary :all: \
  --target "$scratch/site" "${wheel[0]}"
watchdog_story "$scratch/site/longhaul/bin/longhaul" "$scratch/sqrt_sum"
