# docs/releasing.md describes each step. Started by hand, it checks and builds, and publishes nothing.
name: Release

on:
  push:
    tags: ["v*"]
  workflow_dispatch:

permissions:
  contents: read

env:
  RUSTUP_TOOLCHAIN: "1.95.0"

jobs:
  check:
    runs-on: ubuntu-22.04
    timeout-minutes: 120
    steps:
      - uses: actions/checkout@v5
        with: {persist-credentials: false}
      - uses: actions/setup-go@v6
        with: {go-version: "1.26", cache: false}
      - uses: actions/setup-node@v5
        with: {node-version: "20"}
      - uses: actions/setup-python@v6
        with: {python-version: "3.11"}
      - if: github.event_name == 'push'
        run: make release-check
        env:
          TAG: ${{ github.ref_name }}
      - run: make release-toolchain
      - run: make advisories
      - run: make lint
      - run: make test

  build:
    strategy:
      matrix:
        # A Linux binary needs a glibc as new as its builder's, so these are the oldest on offer.
        runner: [ubuntu-22.04, ubuntu-22.04-arm, macos-15, macos-15-intel]
    runs-on: ${{ matrix.runner }}
    timeout-minutes: 120
    env:
      PROFILE: shipped
    steps:
      - uses: actions/checkout@v5
        with: {persist-credentials: false}
      - uses: actions/setup-python@v6
        with: {python-version: "3.11"}
      - run: make release-toolchain
      - run: make release-binary
      - if: runner.os == 'Linux'
        run: make release-arch-image
      - uses: actions/upload-artifact@v4
        with:
          name: ${{ matrix.runner }}
          path: dist
          if-no-files-found: error

  publish:
    if: github.event_name == 'push'
    needs: [check, build]
    runs-on: ubuntu-22.04
    timeout-minutes: 60
    environment: release
    permissions:
      contents: write
      packages: write
    env:
      WINDLASS_BIN: target/released/windlass
      REGISTRY: ghcr.io/${{ github.repository }}
      SIGNING_KEY: env://COSIGN_PRIVATE_KEY
      TRANSPARENCY_LOG: "1"
    steps:
      - uses: actions/checkout@v5
        with: {persist-credentials: false}
      - uses: actions/setup-python@v6
        with: {python-version: "3.11"}
      - uses: actions/download-artifact@v5
        with: {path: dist, merge-multiple: true}
      - run: make release-toolchain release-unpack
      - run: make release-image release-chart release-plugins release-sbom release-checksums
      - run: make release-login release-sign release-push
        env:
          REGISTRY_USER: ${{ github.actor }}
          REGISTRY_PASSWORD: ${{ github.token }}
          COSIGN_PRIVATE_KEY: ${{ secrets.COSIGN_PRIVATE_KEY }}
          COSIGN_PASSWORD: ${{ secrets.COSIGN_PASSWORD }}
      - run: make release-publish
        env:
          GH_TOKEN: ${{ github.token }}
