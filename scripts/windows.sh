# shellcheck shell=bash
# The libraries of scripts/build-windows, which reads this after scripts/setup.sh.
# shellcheck disable=SC2154

windows_libraries=${own_toolkit%/*}/windows-libraries-1

# unpack_debian_source FOLDER PACKAGE NAME: the upstream sources of PACKAGE's library, into FOLDER/NAME. apt keeps
# its lists in FOLDER/apt, so this needs no root and leaves the system's settings alone.
unpack_debian_source() (
  local apt=$1/apt version
  local options=(-qq -o Dir::Etc::SourceList=/dev/null -o "Dir::Etc::SourceParts=$apt/sources"
    -o "Dir::State::Lists=$apt/lists" -o "Dir::Cache=$apt" -o "APT::Sandbox::User=$(id -un)")
  if [[ ! -d $apt ]]; then
    mkdir -p "$apt/sources" "$apt/lists/partial"
    # The same archives that the system's packages come from.
    # shellcheck disable=SC2016
    apt-get indextargets --format 'deb-src [signed-by=$(SIGNED_BY)] $(REPO_URI) $(RELEASE) main' \
      'Identifier: Packages' 'Component: main' "Origin: $(sed -n 's/^ID=//p' /etc/os-release | sed 's/./\u&/')" |
      sed 's/ \[signed-by=\(\$(SIGNED_BY)\)\?\]//' | sort -u >"$apt/sources/own.list"
    apt-get "${options[@]}" update || true
  fi
  cd "$apt" || exit
  # The newest that the archive still has.
  for version in $(apt-cache "${options[@]}" madison "$2" | awk '/Sources$/ { print $3 }' | sort -urV); do
    apt-get "${options[@]}" source --download-only "$2=$version" >log 2>&1 || continue
    mkdir "$2"
    tar -xf "$2"_*.orig.tar.?z -C "$2" --strip-components 1
    mv "$2/lib" "../$3"
    return
  done
  cat log >&2
  die "cannot download the sources of $2 with apt; run apt-get update, and try again"
)

install_windows_libraries() {
  install_packages "${build_packages[@]}" g++-mingw-w64-x86-64-posix llvm-19 lld-19 xz-utils
  [[ ! -d $windows_libraries ]] || return 0
  say "Collecting libraries for Windows in $windows_libraries"
  mkdir -p "${windows_libraries%/*}"
  local scratch
  scratch=$(mktemp -d "$windows_libraries.XXXXXX")
  mkdir "$scratch/include"
  # Apart from /usr/include, whose C library would hide MinGW's.
  cp -r /usr/include/{fmt,tl,nlohmann,CLI,xxhash.h} "$scratch/include"
  mkdir "$scratch/licences"
  local package
  for package in libfmt-dev libexpected-dev nlohmann-json3-dev libcli11-dev libxxhash-dev libzstd-dev liblz4-dev \
    mingw-w64-common; do
    # Some images leave the documents out.
    cp "/usr/share/doc/$package/copyright" "$scratch/licences/$package.txt" || true
  done
  # An image may have the packages, and have dropped apt's lists.
  [[ -n $(apt-get indextargets) ]] || as_root apt-get update -qq || true
  unpack_debian_source "$scratch" libzstd zstd
  unpack_debian_source "$scratch" lz4 lz4
  rm -rf "$scratch/apt"
  mv -T "$scratch" "$windows_libraries" || rm -rf "$scratch"
}
