# What `run` and `slow` share. Each tool is installed once, in HANSPAN_CI_CACHE.
# shellcheck shell=bash
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/.."
cache=${HANSPAN_CI_CACHE:-${XDG_CACHE_HOME:-$HOME/.cache}/hanspan-ci}
mkdir -p "$cache"
unset HANSPAN_DEVICE HANSPAN_PRECISION
# The CUDA version that kernels/tests/nvrtc/requirements.txt installs.
export CUDARC_CUDA_VERSION=13000

step() {
    printf '\n== %d:%02d %s\n' $((SECONDS / 60)) $((SECONDS % 60)) "$*"
}

# Builds with these features from here on. Each set has its own target folder, since going from one
# to another rebuilds most of Burn.
use_features() {
    features=$1
    export CARGO_TARGET_DIR=$cache/target-${1:-cpu}
    unset CARGO_PROFILE_RELEASE_OPT_LEVEL
}

# The same, for checks that build much and run little.
use_unoptimised() {
    use_features "$1"
    export CARGO_TARGET_DIR+=-unoptimised CARGO_PROFILE_RELEASE_OPT_LEVEL=0
}

# A cargo command with those features. All are in release, so that Burn is built once.
cargo_release() {
    cargo "$1" --release --locked --features "$features" "${@:2}"
}

lint() {
    cargo_release clippy --all-targets "$@" -- -D warnings
}

install_debian() {
    dpkg -s "$@" >/dev/null 2>&1 && return
    apt-get update -q
    DEBIAN_FRONTEND=noninteractive apt-get install -qy --no-install-recommends "$@"
}

install_conda() {
    [ -e "$cache/$1/installed" ] && return
    micromamba create -qy -p "$cache/$1" -c conda-forge "${@:2}"
    touch "$cache/$1/installed"
}

install_rust() {
    install_debian build-essential
    for tool in rustfmt clippy; do
        cargo "${tool#rust}" --version >/dev/null 2>&1 || rustup component add "$tool"
    done
}

install_python() {
    python3 -c 'import ensurepip' 2>/dev/null || install_debian python3-venv
    [ -x "$cache/python/bin/pip" ] || python3 -m venv "$cache/python"
    "$cache/python/bin/pip" install -q --disable-pip-version-check "$@"
}

# Runs a command with a Vulkan device that is emulated on the CPU. Debian 12's own build of it
# crashes on CubeCL's SPIR-V.
with_software_vulkan() {
    install_debian libvulkan1
    install_conda lavapipe 'mesa-lavapipe>=26'
    local drivers=("$cache"/lavapipe/share/vulkan/icd.d/lvp*.json)
    VK_ICD_FILENAMES=${drivers[0]} LD_LIBRARY_PATH=$cache/lavapipe/lib XDG_RUNTIME_DIR=$cache "$@"
}

# The portability suite on a device: each operation, then training and prediction.
portability() {
    HANSPAN_DEVICE=$1 cargo_release test --test portability
    HANSPAN_DEVICE=$1 cargo_release test --test product portability:: -- --include-ignored
}

# `cargo test` against a stand-in for NVIDIA's driver, with the real NVRTC.
test_with_mock_cuda() {
    install_python -r kernels/tests/nvrtc/requirements.txt
    local toolkit=("$cache"/python/lib/python*/site-packages/nvidia/cu13)
    # Only the tests may see CUDA_PATH: if the build did, it would start again from cudarc.
    local runner="['env', 'CUDA_PATH=${toolkit[0]}', '$PWD/kernels/tests/nvrtc/with-mock-driver']"
    cargo_release test --config "target.'cfg(unix)'.runner = $runner" "$@"
}
