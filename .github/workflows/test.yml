name: Test

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  linux:
    name: Lints, CPU, software Vulkan and NVRTC
    runs-on: ubuntu-latest
    container: rust:1.100-bookworm
    steps:
      - uses: actions/checkout@v4
      - run: git config --global --add safe.directory "$GITHUB_WORKSPACE"
      - uses: mamba-org/setup-micromamba@v2
        with:
          micromamba-binary-path: /usr/local/bin/micromamba
          init-shell: none
      - run: .ci/run

  windows:
    name: Windows CPU
    runs-on: windows-latest
    steps:
      - uses: actions/checkout@v4
      - run: rustup default 1.100
      - uses: Swatinem/rust-cache@v2
      - run: cargo test --release --locked

  macos:
    name: macOS CPU and Metal
    runs-on: macos-latest
    steps:
      - uses: actions/checkout@v4
      - run: rustup default 1.100
      - uses: Swatinem/rust-cache@v2
      - run: cargo test --release --locked --features metal
      - name: Portability on Metal
        env:
          HANSPAN_DEVICE: metal
        run: |
          cargo test --release --locked --features metal --test portability
          cargo test --release --locked --features metal --test product portability:: -- --include-ignored
