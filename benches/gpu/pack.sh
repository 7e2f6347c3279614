#!/bin/bash
# Strips and packs what run.sh needs, from the repository's root.
#   benches/gpu/pack.sh FOLDER [HANSPAN [PORTABILITY]]
# Given no programs, it builds both for CUDA and Vulkan. XZ_OPT=-6 packs tighter and more slowly.
set -euo pipefail
packed=${1:?give a folder to write to}
programs=("${@:2}")
if [ ${#programs[@]} = 0 ]; then
    built=$(cargo build --release --features cuda,vulkan --bin hanspan --test portability \
        --message-format json-render-diagnostics)
    for name in hanspan 'portability-[0-9a-f]*'; do
        programs+=("$(sed -n "s|.*\"executable\":\"\([^\"]*/$name\)\".*|\1|p" <<<"$built")")
    done
fi
stripped=$(mktemp -d)
trap 'rm -rf "$stripped"' EXIT
names=(hanspan portability)
for index in "${!programs[@]}"; do
    strip -o "$stripped/${names[index]}" "${programs[index]}"
done
mkdir -p "$packed"
tar -c -C "$stripped" . | XZ_OPT=${XZ_OPT:--1} xz -T0 >"$packed/programs.tar.xz"
du -h "$packed/programs.tar.xz"
