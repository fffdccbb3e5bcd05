# shellcheck shell=bash
# Shared by the scripts that make packages, which read this after scripts/setup.sh.
# shellcheck disable=SC2154

packages=$PWD/build/packages
python_tools=${own_toolkit%/*}/python-tools-1

install_python_tools() {
  [[ ! -f $python_tools/complete ]] || return 0
  install_packages python3 python3-venv ca-certificates
  say "Installing the tools for wheels into $python_tools"
  python3 -m venv --clear "$python_tools"
  "$python_tools/bin/pip" install --quiet --disable-pip-version-check pip==25.2 scikit-build-core==1.1.2 \
    py-rattler==0.25.0 'auditwheel>=6.4,<7'
  touch "$python_tools/complete"
}

# install_old_glibc FOLDER CONDA_PLATFORM: what cmake/old-glibc-toolchain.cmake needs.
install_old_glibc() {
  install_python_tools
  say "Installing a toolchain for glibc 2.28 into $1"
  rm -rf "$1"
  "$python_tools/bin/python" cmake/conda_install.py "$1" "gxx_impl_$2=14" "sysroot_$2=2.28" ||
    die "cannot install the toolchain from conda-forge; see the message above"
}

# check_needs OBJDUMP OLDEST_GLIBC BUILD_FOLDER: every binary must load with nothing but that glibc and longhaul's own
# libraries.
check_needs() {
  local file kind need
  for file in "$3"/bin/longhaul "$3"/lib/longhaul/!(cpu) "$3"/lib/longhaul/cpu/*.so.*; do
    while read -r kind need; do
      case $kind:$need in
        NEEDED:lib@(c|m|dl|rt|pthread).so.* | NEEDED:ld-linux-* | NEEDED:liblonghaul_*) continue ;;
        version:GLIBC_[0-9]*) if printf '%s\n' "${need#GLIBC_}" "$2" | sort -C -V; then continue; fi ;;
      esac
      die "$file has $kind $need, and may need only glibc $2"
    done < <("$1" -p "$file" |
      awk '/NEEDED|R(UN)?PATH/ { print $1, $2 } needs && /^ +0x/ { print "version", $4 } /^Version References/ { needs = 1 }')
  done
}

# build_wheel SOURCE PLATFORM_TAG [PIP_OPTION...]: pip builds it into build/packages/.
build_wheel() {
  install_python_tools
  mkdir -p "$packages"
  rm -f "$packages"/*-"$2".whl
  "$python_tools/bin/pip" wheel --disable-pip-version-check --no-deps --wheel-dir "$packages" \
    "-Cwheel.tags=py3-none-$2" "${@:3}" "$1"
}

# pack_wheel BUILD_FOLDER PLATFORM_TAG: makes the wheel of a finished build, and compiles nothing.
pack_wheel() {
  local stage=$1/wheel component
  rm -rf "$stage"
  mkdir "$stage"
  cp -r pyproject.toml CMakeLists.txt LICENSE README.md python "$stage"
  for component in Unspecified wheel; do
    cmake --install "$1" --component $component --strip --prefix "$stage/python/longhaul" >/dev/null
  done
  build_wheel "./$stage" "$2" --quiet --no-build-isolation -Cwheel.cmake=false
}
