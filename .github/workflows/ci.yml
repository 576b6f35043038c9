name: CI

on:
  push:
    branches: [main]
  pull_request:
  schedule:
    - cron: "17 3 * * 1"
  workflow_dispatch:

permissions:
  contents: read

jobs:
  make:
    name: make ${{ matrix.target }} (Rust ${{ matrix.rust }})
    runs-on: ubuntu-24.04
    timeout-minutes: 300
    strategy:
      fail-fast: false
      matrix:
        include:
          - target: ${{ (github.event_name == 'push' || github.event_name == 'pull_request') && 'test' || 'test-all' }}
            rust: "1.95"
          - target: test-packages
            rust: "1.95"
          # The rust-version of Cargo.toml.
          - target: build
            rust: "1.89"
    env:
      RUSTUP_TOOLCHAIN: ${{ matrix.rust }}
      TARGET: ${{ matrix.target }}
    steps:
      - uses: actions/checkout@v4
        with:
          # `cargo install --git` cannot fetch from a shallow clone.
          fetch-depth: 0
          persist-credentials: false
      - run: rustup toolchain install "$RUSTUP_TOOLCHAIN" --profile minimal --component clippy,rustfmt
      # The lab needs root, and the targets install what they need.
      - run: sudo --preserve-env env "PATH=$PATH" "HOME=$HOME" make "$TARGET"
      - if: failure()
        uses: actions/upload-artifact@v4
        with:
          name: lab-logs-${{ matrix.target }}
          path: /var/tmp/podman-etcd-lab/logs
          if-no-files-found: ignore
      - if: matrix.target == 'test-packages'
        uses: actions/upload-artifact@v4
        with:
          name: packages
          path: |
            dist/*.rpm
            dist/*.deb
