#!/usr/bin/env bash
# Installs lodc's dependencies on Debian 12, builds it in build/, and runs the example or the tests,
# or makes the Python wheel. GCC 16 and CMake 4.4 must be on the path.
set -euo pipefail
cd "$(dirname "$0")"

packages=(ninja-build git libboost-graph-dev libfmt-dev catch2 libhwy-dev libcli11-dev
  nlohmann-json3-dev libzip-dev zlib1g-dev libprotobuf-dev protobuf-compiler python3-numpy python3-dev python3-venv graphviz)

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

# The tools that build and test the Python package, in build/venv.
python_tools() {
  [[ -x build/venv/bin/python ]] || python3 -m venv build/venv
  build/venv/bin/pip install --quiet --disable-pip-version-check -r python/requirements.txt "$@"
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
    python_tools
    cmake --preset python "${@:2}"
    cmake --build --preset release -j "$jobs"
    ctest --preset release -j "$jobs"
    ;;
  python)
    install "${packages[@]}"
    python_tools "${@:2}"
    ;;
  wheel)
    install "${packages[@]}"
    python_tools auditwheel patchelf
    rm -rf build/wheel
    # A copy of libmpi inside the wheel would not work with the mpirun of the machine that installs it.
    # That machine's libstdc++ may be older than GCC 16's.
    LDFLAGS="-static-libstdc++ -Wl,--exclude-libs,libstdc++.a" \
      build/venv/bin/pip wheel --no-deps --config-settings cmake.define.LODC_MPI=OFF --wheel-dir build/wheel .
    PATH=$PWD/build/venv/bin:$PATH auditwheel repair --wheel-dir build/dist build/wheel/*.whl
    ;;
  packages)
    install "${packages[@]}" "${@:2}"
    ;;
  *)
    echo "usage: setup.sh example [CMAKE_OPTION]... | test [CMAKE_OPTION]... | wheel" >&2
    echo "       setup.sh packages [DEBIAN_PACKAGE]... | python [PIP_ARGUMENT]..." >&2
    exit 2
    ;;
esac
