#!/usr/bin/env bash
# Installs lodc's dependencies on Debian 12, builds it in build/, and runs the example or the tests.
set -euo pipefail
cd "$(dirname "$0")"

packages=(g++ cmake ninja-build git libboost-graph-dev libfmt-dev catch2 libhwy-dev libcli11-dev
  nlohmann-json3-dev libzip-dev zlib1g-dev libprotobuf-dev protobuf-compiler python3-numpy graphviz)

# Asks for root only if something is missing.
install() {
  local missing=() root=() package
  for package in "$@"; do
    [[ $(dpkg-query -Wf '${db:Status-Status}' "$package" 2>/dev/null) == installed* ]] || missing+=("$package")
  done
  ((${#missing[@]} > 0)) || return 0
  if ! command -v apt-get >/dev/null; then
    echo "There is no apt-get here. Install the equivalents of ${missing[*]}, then run: cmake --preset release" >&2
    exit 1
  fi
  ((EUID == 0)) || root=(sudo)
  "${root[@]}" apt-get update
  "${root[@]}" env DEBIAN_FRONTEND=noninteractive apt-get install -y --no-install-recommends "${missing[@]}"
}

jobs=${CMAKE_BUILD_PARALLEL_LEVEL:-$(nproc)}
case ${1:-} in
  example)
    install "${packages[@]}"
    cmake --preset release "${@:2}"
    cmake --build --preset release -j "$jobs" --target classify
    cd build && bin/classify
    ;;
  test)
    install "${packages[@]}"
    cmake --preset release "${@:2}"
    cmake --build --preset release -j "$jobs"
    ctest --preset release -j "$jobs"
    ;;
  packages)
    install "${packages[@]}" "${@:2}"
    ;;
  *)
    echo "usage: setup.sh example [CMAKE_OPTION]... | test [CMAKE_OPTION]... | packages [EXTRA_PACKAGE]..." >&2
    exit 2
    ;;
esac
