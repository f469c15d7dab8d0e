# shellcheck shell=bash
# Sourced by .ci/release: minimal Debian systems in folders of $scratch, and commands inside them.
# Every mount is made in a namespace that ends with its command, so removing a folder cannot reach through one.
# shellcheck disable=SC2154 # .ci/release sets scratch

# All that a root is told about this machine: how it reaches packages, and what was asked of the build.
passed_variables=(http_proxy https_proxy no_proxy HTTP_PROXY HTTPS_PROXY NO_PROXY PIP_INDEX_URL PIP_CERT
  PIP_DEFAULT_TIMEOUT CMAKE_BUILD_PARALLEL_LEVEL OMP_WAIT_POLICY)

# This system's release, from its own mirror.
bootstrap() {
  local base=$1 suite mirror
  ((EUID == 0)) || die "A minimal Debian root can only be made by root"
  want debootstrap has debootstrap
  install_wanted
  suite=$(sed -n 's/^VERSION_CODENAME=//p' /etc/os-release)
  # shellcheck disable=SC2016 # apt's own notation
  mirror=$(apt-get indextargets --no-release-info --format '$(REPO_URI)' "Release: $suite" 'Component: main' | sed -n 1p)
  [[ -n $mirror ]] || die "apt has no source for the main component of '$suite'"
  quietly unshare --mount debootstrap --variant=minbase "$suite" "$base" "$mirror"
  rm -f "$base"/var/cache/apt/archives/*.deb

  cp /etc/hosts /etc/resolv.conf "$base/etc"
  [[ ! -e /etc/pip.conf ]] || cp /etc/pip.conf "$base/etc"
  apt-config dump Acquire::http Acquire::https Acquire::Check-Valid-Until >"$base/etc/apt/apt.conf.d/network"
  # These take effect only if something installs ca-certificates.
  [[ ! -d /usr/local/share/ca-certificates ]] || cp -RL /usr/local/share/ca-certificates "$base/usr/local/share"
  printf '#!/bin/sh\nexit 101\n' | install /dev/stdin "$base/usr/sbin/policy-rc.d" # no package starts a service
}

# Replaces $system by a fresh root.
fresh_system() {
  [[ -d $scratch/base ]] || bootstrap "$scratch/base"
  system=$scratch/system
  rm -rf --one-file-system "$system"
  cp -a "$scratch/base" "$system"
  mkdir -p "$system/root/.cache/ccache"
}

# Runs in a new mount namespace. Unlike chroot, pivot_root lets the tests make namespaces of their own.
enter() {
  set -e
  mount --bind "$1" "$1"
  cd "$1" || exit
  mount --bind "$2" root/.cache/ccache
  mount -t proc proc proc
  mount -t sysfs -o ro sysfs sys
  mount -t tmpfs tmpfs dev/shm
  mount -t devpts devpts dev/pts
  pivot_root . mnt
  hash -r
  umount --lazy /mnt
  cd /root || exit
  exec "${@:3}"
}

# inside [NAME=VALUE...] COMMAND...: runs COMMAND in /root of $system.
inside() {
  # ccache keeps the objects of each locale apart.
  local name environment=(HOME=/root PATH=/usr/sbin:/usr/bin:/sbin:/bin ${LANG+"LANG=$LANG"}) cache
  for name in "${passed_variables[@]}"; do
    [[ -z ${!name-} ]] || environment+=("$name=${!name}")
  done
  cache=$(ccache --get-config cache_dir)
  mkdir -p "$cache"
  env -i "${environment[@]}" unshare --mount --propagation private \
    bash -c "$(declare -f enter); enter \"\$@\"" enter "$system" "$cache" env "$@" </dev/null
}

install_inside() {
  quietly inside apt-get update
  quietly inside DEBIAN_FRONTEND=noninteractive apt-get install --yes --no-install-recommends "$@"
}

# lacks_inside REGEX: no library of the root has such a name.
lacks_inside() {
  local libraries
  libraries=$(inside ldconfig --print-cache)
  ! grep -E "$1" <<<"$libraries" || die "The root should not have those libraries"
}
