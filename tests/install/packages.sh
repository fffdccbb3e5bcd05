#!/usr/bin/env bash
# Installs the wheel, the tarball and the .deb of scripts/package-linux outside the checkout, and slices a program with
# each.
# shellcheck source=scripts/setup.sh
source "$(dirname "$0")/../../scripts/setup.sh"
# shellcheck source=scripts/packaging.sh
source scripts/packaging.sh
# shellcheck source=tests/install/story.sh
source tests/install/story.sh
build=$source_folder/build/linux

# check_tree PREFIX COMMAND
check_tree() {
  diff <(cd "$build/lib" && find longhaul | sort) <(cd "$1/lib" && find longhaul | sort)
  diff -r "$source_folder/include" "$1/include"
  compgen -G "$1/share/doc/longhaul/licences/zstd-*/LICENSE" >/dev/null || fail "the libraries' licences are missing"
  if grep -rF "$source_folder/" "$1/lib/cmake"; then fail "the CMake package names the checkout"; fi
  # Through a link, as when someone puts longhaul on their PATH.
  ln -sf "$2" "$scratch/longhaul"
  LD_DEBUG=libs LD_DEBUG_OUTPUT=$scratch/loader watchdog_story "$scratch/longhaul" "$scratch/sqrt_sum"
  # Only a run that saves checkpoints loads the shim, which replaces functions of the C library.
  quietly "$2" run --device cpu --checkpoint "$(mktemp -d -p "$scratch")" -- "$scratch/sqrt_sum" 0.0005
  diff "$scratch/whole" "$scratch/out" || fail "--checkpoint changed the result"
  grep -q 'calling init: .*libcuda\.so' "$scratch"/loader.* || fail "the loader's log shows no CPU device"
  if grep -F "$build/" "$scratch"/loader.*; then fail "the installed tree looked in the build folder"; fi
}

test_tarball() {
  mkdir "moved here"
  tar -xf "$packages"/longhaul-*-linux-x86_64.tar.gz -C "moved here" --strip-components 1
  check_tree "$scratch/moved here" "$scratch/moved here/bin/longhaul"
}

test_deb() {
  [[ $(dpkg-deb --field "$packages"/longhaul_*_amd64.deb Depends) == "libc6 (>= 2.28)" ]] ||
    fail "the .deb must depend on glibc 2.28 alone"
  # Into a root of its own, which has none of the dependencies, and with an ldconfig that leaves this machine alone.
  mkdir -p root/var/lib/dpkg tools
  ln -s /bin/true tools/ldconfig
  local dpkg=(env "PATH=$scratch/tools:$PATH:/usr/sbin:/sbin" dpkg "--root=$scratch/root" --log=/dev/null
    --force-not-root --force-depends --force-script-chrootless)
  quietly "${dpkg[@]}" --install "$packages"/longhaul_*_amd64.deb
  check_tree "$scratch/root/usr" "$scratch/root/usr/bin/longhaul"
  quietly "${dpkg[@]}" --purge longhaul
  [[ ! -e root/usr ]] || fail "removing the .deb left $(find root/usr)"
}

# The program sees the same signals and variables through the wheel's command, which Python runs, as through the
# program itself. In the C locale Python sets a variable.
check_command_is_transparent() {
  local show=(run --quiet --device cpu -- /bin/sh -c 'grep ^Sig[IB] /proc/self/status; env | grep -v ^LONGHAUL_ | sort; exit 7')
  local commands=("$@") i status
  for i in 0 1; do
    status=0
    env -i PATH=/usr/bin:/bin HOME="$scratch" "${commands[i]}" "${show[@]}" >"seen-$i" || status=$?
    ((status == 7)) || fail "${commands[i]} exited with $status, and the program with 7"
  done
  diff seen-0 seen-1 || fail "the wheel's command changed what the program inherits"
}

test_wheel() {
  local wheel=("$packages"/longhaul-*-py3-none-manylinux_2_28_x86_64.whl)
  check_wheel "${wheel[0]}" x86_64
  # The environment is new, and has the oldest Python that longhaul supports.
  local environment=$scratch/environment
  quietly "$python_tools/bin/python" "$source_folder/cmake/conda_install.py" "$environment" python=3.9 pip
  local python=$environment/bin/python longhaul=$environment/bin/longhaul tree
  quietly "$python" -m pip install --no-index "${wheel[0]}"
  tree=$("$python" -c 'import longhaul; print(*longhaul.__path__)')

  check_tree "$tree" "$longhaul"
  PATH=$environment/bin "$longhaul" demo --device cpu >demo.out 2>&1 || fail "$(cat demo.out)"
  check_demo_output demo.out 1
  check_command_is_transparent "$longhaul" "$tree/bin/longhaul"
  quietly "$python" -m longhaul --version
  [[ ${wheel[0]} == */$(tr ' ' - <out)-py3-* ]] || fail "the wheel's version is not that of $(cat out)"

  quietly "$longhaul" run --device cpu --watchdog 100us --slice 20us --report report.json -- \
    "$python" "$source_folder/tests/install/long_kernel.py"
  expect_suspensions
  LONGHAUL_CPU_WATCHDOG=100us quietly "$python" "$source_folder/tests/install/long_kernel.py" protect

  mkdir finder
  printf '%s\n' 'cmake_minimum_required(VERSION 3.22)' 'project(finder NONE)' 'find_package(longhaul 0.1 REQUIRED)' \
    >finder/CMakeLists.txt
  quietly cmake -S finder -B finder -G Ninja "-DCMAKE_PREFIX_PATH=$tree"

  quietly "$python" -m pip uninstall --yes longhaul
  [[ ! -e $tree && ! -e $longhaul ]] || fail "removing the wheel left $(find "$tree" "$longhaul")"
}

install_packages "${build_packages[@]}"
install_python_tools
find_or_install_nvcc
quietly "$nvcc" -std=c++17 -arch=sm_90 -cudart shared workloads/sqrt_sum.cu -o "$scratch/sqrt_sum"
cd "$scratch"
for package in wheel tarball deb; do
  say "Testing the $package"
  "test_$package"
done
