#!/bin/bash
# Runs the portability suite and the timings on a GPU machine that has no Rust and no network.
#   benches/gpu/run.sh FOLDER [OPTION...]
# FOLDER is what pack.sh wrote. For the options, see benches/compare_gpu.py --help.
set -euo pipefail
packed=${1:?give the folder that pack.sh wrote}
programs=$(mktemp -d)
trap 'rm -rf "$programs"' EXIT
xz -dc -T0 "$packed/programs.tar.xz" | tar -x -C "$programs"
if command -v nvidia-smi >/dev/null; then
    nvidia-smi --query-gpu=name,driver_version --format=csv,noheader || true
fi
"${PYTHON:-python3}" "$(dirname "$0")/../compare_gpu.py" "$programs" "${@:2}"
