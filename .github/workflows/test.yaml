name: test

on:
  push:
    branches: [main]
  pull_request:
  workflow_call:

permissions:
  contents: read

jobs:
  all-layers:
    runs-on: ubuntu-24.04
    timeout-minutes: 90
    steps:
      - uses: actions/checkout@v4
      - uses: mamba-org/setup-micromamba@v2
      - uses: actions/setup-go@v5
        with: {go-version: stable, cache: false}
      - run: rustup update stable
      # The embedded cluster needs root.
      - run: sudo env "PATH=$PATH" "HOME=$HOME" make test bundle

  official-images:
    runs-on: ubuntu-24.04
    timeout-minutes: 45
    strategy:
      fail-fast: false
      matrix:
        varnish: ["9.0", "8.0", "6.0"]
    steps:
      - uses: actions/checkout@v4
      - uses: helm/kind-action@v1
        with: {install_only: true}
      - uses: azure/setup-helm@v4
      - run: make demo ROUTE=kind "KIND_VARNISH_IMAGE=varnish:${{ matrix.varnish }}"
