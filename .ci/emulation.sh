# What test-windows, test-arm and test-qgis share. They need Debian, root and micromamba.
set -euo pipefail
cd "$(dirname "$0")/.."
checkout=$PWD
unset PYTHONPATH PYTHONDONTWRITEBYTECODE

install_debian_packages() {
  dpkg -s "$@" >/dev/null 2>&1 && return
  apt-get update -qq
  apt-get -o DPkg::Lock::Timeout=900 install -y -qq --no-install-recommends "$@"
}

# install_python FOLDER CONDA_PLATFORM
install_python() {
  [ -d "$1" ] && return
  micromamba create -q -y -c conda-forge --platform "$2" -p "$1" "python=$python_version"
}

# install_dependencies SITE_PACKAGES PLATFORM ARGUMENT...
# Unlike pip, uv reads markers such as sys_platform for the other platform.
install_dependencies() {
  [ -d build/uv ] || python3 -m pip install -q --target build/uv uv
  build/uv/bin/uv pip install -q --target "$1" --python-platform "$2" \
    --python-version $python_version --only-binary :all: -r pyproject.toml "${@:3}"
}

# copy_checkout FOLDER: the tests run from a copy, so that you can go on editing.
copy_checkout() {
  rm -rf "$1/weald" && mkdir -p "$1/weald"
  git ls-files -z --cached --others --exclude-standard |
    tar -c --null -T - --ignore-failed-read | tar -x -C "$1/weald"
}

# offline COMMAND...: with no network but loopback, and with no process left behind.
offline() {
  unshare --net --mount-proc --pid --kill-child \
    bash -euo pipefail -c 'ip link set lo up; "$@"' bash "$@"
}
