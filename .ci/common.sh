# shellcheck shell=bash
# Sourced by the scripts beside it, which run as root on Debian 12.
set -euo pipefail
cd "$(dirname "$0")/.."
tools=$PWD/target/ci-tools
mkdir -p "$tools"

need_debian() {
  dpkg -s "$@" &>/dev/null && return
  apt-get update -qq
  DEBIAN_FRONTEND=noninteractive apt-get install -qq --no-install-recommends "$@" >/dev/null
}

# usage: need_conda NAME PACKAGE...   Installs the packages in $tools/NAME.
need_conda() {
  [ -d "$tools/$1" ] || micromamba create -q -y -p "$tools/$1" -c conda-forge "${@:2}" >/dev/null
}
