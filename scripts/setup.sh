# shellcheck shell=bash
# Shared by the scripts: installs what is missing, and configures a build folder.
set -euo pipefail
shopt -s extglob
cd "$(dirname "${BASH_SOURCE[0]}")/.."

export CMAKE_BUILD_PARALLEL_LEVEL=${CMAKE_BUILD_PARALLEL_LEVEL:-$(nproc)}
export CTEST_PARALLEL_LEVEL=${CTEST_PARALLEL_LEVEL:-$(nproc)}

build_packages=(g++ cmake ninja-build python3 libfmt-dev libexpected-dev nlohmann-json3-dev libcli11-dev
  libzstd-dev liblz4-dev libxxhash-dev)
# shellcheck disable=SC2034
test_packages=(libgtest-dev libgmock-dev librapidcheck-dev libbenchmark-dev libopenmpi-dev openmpi-bin git dpkg-dev file)

# NVIDIA's own wheels. A workload needs cuRAND, tests NVRTC, nvJitLink and the profiler's header, and the referee CUPTI.
cuda_major=13
cuda_wheels=(nvidia-cuda-nvcc==13.0.88 nvidia-nvvm==13.0.88 nvidia-cuda-crt==13.0.88 nvidia-cuda-nvrtc==13.0.88
  nvidia-cuda-runtime==13.0.96 nvidia-cuda-cccl==13.0.85 nvidia-curand==10.4.0.35 nvidia-cuda-cupti==13.0.85
  nvidia-nvjitlink==13.0.88 nvidia-cuda-profiler-api==13.0.85)
own_toolkit=${XDG_DATA_HOME:-$HOME/.local/share}/longhaul/cuda-13.0

# CUDA 13 no longer compiles for GPUs before Turing, so their tests use ptxas and NVRTC of CUDA 12.0.
old_cuda_wheels=(nvidia-cuda-nvcc-cu12==12.0.140 nvidia-cuda-nvrtc-cu12==12.0.140)
old_cuda=${own_toolkit%/*}/cuda-12.0

# The cross compiler of scripts/package-jetson.
aarch64_tools=${own_toolkit%/*}/aarch64
# shellcheck disable=SC2034
aarch64_prefix=$aarch64_tools/bin/aarch64-conda-linux-gnu

say() { printf '== %s\n' "$*" >&2; }

die() {
  printf '%s: %s\n' "$0" "$*" >&2
  exit 1
}

as_root() {
  if ((EUID == 0)); then
    "$@"
  else
    sudo "$@"
  fi
}

install_packages() {
  if ! command -v dpkg-query >/dev/null; then
    say "This is not Debian or Ubuntu, so these, or their equivalents, are taken to be installed: $*"
    return
  fi
  local package missing=()
  for package in "$@"; do
    [[ $(dpkg-query -W -f '${Status}' "$package" 2>/dev/null) == *"ok installed"* ]] || missing+=("$package")
  done
  ((${#missing[@]} > 0)) || return 0
  ((EUID == 0)) || command -v sudo >/dev/null || die "there is no sudo; as root, run: apt-get install ${missing[*]}"
  say "Installing ${missing[*]}"
  # One broken third-party source fails the update, yet the install may still work.
  as_root apt-get update -qq || true
  as_root env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends \
    -o DPkg::Lock::Timeout=600 "${missing[@]}" || die "cannot install ${missing[*]}; see apt's message above"
}

# can_install PACKAGE
can_install() {
  command -v apt-cache >/dev/null || return 1
  if ! apt-cache show "$1" >/dev/null 2>&1 && ((EUID == 0)); then apt-get update -qq || true; fi
  apt-cache show "$1" >/dev/null 2>&1
}

# unpack_wheels DESTINATION WHEEL...
# Sets scratch to a folder beside the destination. The caller renames it, so that an interrupted download is never
# taken for a toolkit.
unpack_wheels() {
  python3 -m pip --version >/dev/null 2>&1 || install_packages python3-pip ca-certificates
  mkdir -p "$(dirname "$1")"
  scratch=$(mktemp -d "$1.XXXXXX") || return 1
  PIP_ROOT_USER_ACTION=ignore python3 -m pip install --quiet --disable-pip-version-check --no-deps \
    --only-binary :all: --target "$scratch" "${@:2}" && return
  rm -rf "$scratch"
  return 1
}

install_own_toolkit() {
  say "Installing nvcc into $own_toolkit"
  local scratch
  unpack_wheels "$own_toolkit" "${cuda_wheels[@]}" ||
    die "cannot download nvcc; install the CUDA toolkit $cuda_major yourself, and put its nvcc on PATH"
  # Wheels cannot hold the symbolic links that nvcc and the linker look for.
  local toolkit=$scratch/nvidia/cu$cuda_major
  ln -s lib "$toolkit/lib64"
  ln -s "libcudart.so.$cuda_major" "$toolkit/lib/libcudart.so"
  ln -s "libcupti.so.$cuda_major" "$toolkit/lib/libcupti.so"
  mv -T "$toolkit" "$own_toolkit" || [[ -x $own_toolkit/bin/nvcc ]] || die "remove $own_toolkit and try again"
  rm -rf "$scratch"
}

find_conda() { command -v micromamba || command -v mamba || command -v conda; }

# The wheels of nvdisasm begin at CUDA 13, which cannot read code for GPUs before Turing.
install_old_disassembler() {
  [[ -d $old_cuda/bin && ! -x $old_cuda/bin/nvdisasm ]] || return 0
  local conda
  if ! conda=$(find_conda); then
    say "There is no micromamba or conda to fetch nvdisasm 12, so the tests that read machine code cannot run"
    return
  fi
  say "Installing nvdisasm of CUDA 12 into $old_cuda"
  rm -rf "$old_cuda/disassembler"
  "$conda" create --quiet --yes --prefix "$old_cuda/disassembler" --override-channels --channel conda-forge \
    cuda-nvdisasm=12 || die "cannot install nvdisasm; see the message above"
  ln -sf ../disassembler/bin/nvdisasm "$old_cuda/bin/nvdisasm"
}

install_old_cuda() {
  install_old_compilers
  install_old_disassembler
}

install_old_compilers() {
  [[ ! -x $old_cuda/bin/ptxas ]] || return 0
  say "Installing ptxas and NVRTC of CUDA 12.0 into $old_cuda"
  local scratch
  if ! unpack_wheels "$old_cuda" "${old_cuda_wheels[@]}"; then
    say "CUDA 12.0 cannot be downloaded for this machine, so the tests for older GPUs cannot run"
    return
  fi
  mv "$scratch/nvidia/cuda_nvrtc/lib"/*.so* "$scratch/nvidia/cuda_nvcc/lib"
  mv -T "$scratch/nvidia/cuda_nvcc" "$old_cuda" || [[ -x $old_cuda/bin/ptxas ]] || die "remove $old_cuda and try again"
  rm -rf "$scratch"
}

# install_test_toolkit VERSION WHEEL...: gathers the wheels' programs and libraries in one bin/ and one lib/.
install_test_toolkit() {
  local folder=${own_toolkit%/*}/cuda-$1 scratch
  [[ ! -d $folder ]] || return 0
  say "Installing tools of CUDA $1 into $folder"
  unpack_wheels "$folder" "${@:2}" || die "cannot download CUDA $1; see pip's message above"
  if [[ $1 == 12.* ]]; then
    # The wheels of CUDA 12 have no fatbinary.
    "$(find_conda)" create --quiet --yes --no-deps --prefix "$scratch/nvidia/conda" --override-channels \
      --channel conda-forge "cuda-nvcc-tools=$1" || die "cannot install CUDA $1, which takes micromamba or conda"
  fi
  mkdir -p "$scratch/kept"/{bin,lib}
  find "$scratch"/nvidia/*/bin \( -name ptxas -o -name fatbinary \) -exec mv -t "$scratch/kept/bin" {} +
  mv "$scratch"/nvidia/*/lib/libnv@(rtc|jpeg)*.so* "$scratch/kept/lib"
  mv -T "$scratch/kept" "$folder" || [[ -d $folder ]] || die "remove $folder and try again"
  rm -rf "$scratch"
}

# For tests/compat/toolkits_test.cpp. No package has the fatbinary of CUDA 11.8, so nvJPEG supplies fatbins that it made.
install_test_toolkits() {
  install_test_toolkit 11.8 nvidia-cuda-{nvcc,nvrtc}-cu11==11.8.89 nvidia-nvjpeg-cu11==11.9.0.86
  install_test_toolkit 12.9 nvidia-cuda-nvrtc-cu12==12.9.86
  install_test_toolkit 13.5 nvidia-cuda-{nvcc,nvrtc}==13.5.37
}

# Sets nvcc. A toolkit of another version is left as it is, and ours goes into a folder of its own.
find_or_install_nvcc() {
  for nvcc in "$(command -v nvcc || true)" "${CUDA_HOME:-/usr/local/cuda}/bin/nvcc" "$own_toolkit/bin/nvcc"; do
    [[ -x $nvcc && $("$nvcc" --version) =~ release\ ([0-9]+) ]] || continue
    ((BASH_REMATCH[1] != cuda_major)) || return 0
  done
  install_own_toolkit
}

# with_huge_pages COMMAND...: for compilers and linters, whose large heaps then take fewer page faults.
with_huge_pages() { GLIBC_TUNABLES=glibc.malloc.hugetlb=1:glibc.malloc.top_pad=67108864 "$@"; }

# configure PRESET [CMAKE_OPTION...]
configure() {
  local preset=$1 toolkit=()
  shift
  install_packages "${build_packages[@]}"
  if [[ $preset != no-cuda ]]; then
    find_or_install_nvcc
    toolkit=(-DLONGHAUL_NVCC="$nvcc" -DLONGHAUL_OLD_CUDA_DIR="$old_cuda")
  fi
  cmake --preset "$preset" --log-level=WARNING "${toolkit[@]}" "$@" >/dev/null
}
