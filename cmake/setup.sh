# shellcheck shell=bash
# Sourced by the `run` scripts and .ci/release: installs missing tools and configures a build.

root=$(CDPATH='' cd -- "$(dirname -- "${BASH_SOURCE[0]}")/.." && pwd)
missing_packages=()
# So that checkouts in different folders share their objects.
export CCACHE_BASEDIR=${CCACHE_BASEDIR:-$root}
# Without this ccache passes over every file that uses a precompiled header. No source uses the date or the time.
export CCACHE_SLOPPINESS=${CCACHE_SLOPPINESS:-pch_defines,time_macros}
# Or it would preprocess each file that it has not seen, and so read all those headers after all.
export CCACHE_DEPEND=1
cached_compiler=$root/cmake/cached_compiler

die() {
  printf '%s\n' "$*" >&2
  exit 1
}

# Shows a command's output only if it fails.
quietly() {
  local output
  output=$("$@" 2>&1) || die "$output"$'\n'"This failed: $*"
}

has() { command -v "$1" >/dev/null; }

# want PACKAGE PROBE...: notes Debian's PACKAGE for install_wanted, unless the command PROBE... succeeds.
want() {
  "${@:2}" >/dev/null 2>&1 || missing_packages+=("$1")
}

want_build_tools() {
  want gcc "${CC:-cc}" --version
  want g++ "${CXX:-c++}" --version
  want cmake has cmake
  want ninja-build has ninja
  want pkg-config has pkg-config
  if has apt-get; then want liblapack-dev compgen -G '/usr/lib/*/lapack/liblapack.a'; fi
  # These two fetch the dependencies where there is no conda client.
  want git has git
  if has apt-get; then want ca-certificates test -s /etc/ssl/certs/ca-certificates.crt; fi
}

want_mpi() {
  want libopenmpi-dev has mpicc
  want openmpi-bin has mpirun
}

# The compilers and git come with Apple's command line tools.
install_with_homebrew() {
  xcode-select --print-path >/dev/null || die "Install Apple's command line tools first: xcode-select --install"
  local package formulas=()
  for package in "${missing_packages[@]}"; do
    case $package in
      ninja-build) formulas+=(ninja) ;;
      pkg-config) formulas+=(pkgconf) ;;
      python3*) formulas+=(python) ;;
      *openmpi*) formulas+=(open-mpi) ;;
      rustc) formulas+=(rust) ;;
      *) formulas+=("$package") ;;
    esac
  done
  has brew || die "Install these, with Homebrew or otherwise: ${formulas[*]}"
  brew install "${formulas[@]}"
  missing_packages=()
  hash -r
}

install_wanted() {
  ((${#missing_packages[@]} > 0)) || return 0
  if [[ $(uname) == Darwin ]]; then
    install_with_homebrew
    return
  fi
  has apt-get || die "Install your system's equivalent of these Debian packages: ${missing_packages[*]}"
  # Two stages of .ci/run may get here at once, and `apt-get update` does not wait for its lock.
  local apt=(flock --close "$root/cmake/setup.sh" env DEBIAN_FRONTEND=noninteractive
    apt-get -qq -o DPkg::Lock::Timeout=300)
  if ((EUID != 0)); then
    has sudo || die "As root, run: apt-get install ${missing_packages[*]}"
    apt=(sudo "${apt[@]}")
  fi
  echo "Installing ${missing_packages[*]}"
  # One unreachable source should not stop an install that does not need it.
  "${apt[@]}" update || echo "apt-get update failed; trying the lists at hand"
  "${apt[@]}" install --yes --no-install-recommends "${missing_packages[@]}"
  missing_packages=()
  hash -r
}

# configure FOLDER [CMAKE_ARGUMENT...]. Downloads go to .deps/, which every later build of this tree reuses.
configure() {
  local arguments=(-S "$root" -B "$1" -DTENSOROPS_DEPS_DIR="$root/.deps")
  [[ -e $1/CMakeCache.txt ]] || arguments+=(-G Ninja)
  if has ccache; then
    arguments+=(-DCMAKE_CXX_COMPILER_LAUNCHER="$cached_compiler")
  else
    arguments+=(-UCMAKE_CXX_COMPILER_LAUNCHER)
  fi
  cmake "${arguments[@]}" "${@:2}"
}

# More compilers than processors only need more memory.
jobs=${CMAKE_BUILD_PARALLEL_LEVEL:-$(env -u OMP_NUM_THREADS nproc 2>/dev/null || getconf _NPROCESSORS_ONLN)}

# build FOLDER [CMAKE_ARGUMENT...]
build() { cmake --build "$1" --parallel "$jobs" "${@:2}"; }
