#!/usr/bin/env bash
# Unpacks Debian's bwrap, docker-registry and promtool into a folder, unless they are on PATH.
# Installing the packages would need root and start their services.
set -euo pipefail
mkdir -p "$1"
root=$(realpath "$1")
has() { command -v "$1" >/dev/null || [ -x "$root/usr/bin/$1" ]; }
if has bwrap && has docker-registry && has promtool; then exit; fi
command -v apt-get >/dev/null || { echo "put bwrap, docker-registry and promtool on PATH" >&2; exit 1; }

scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
cd "$scratch"
mkdir -p lists/partial
apt=(-qq -o "Dir::State::Lists=$scratch/lists" -o "Dir::Cache=$scratch" -o "APT::Sandbox::User=$(id -un)")
apt-get "${apt[@]}" update
apt-get "${apt[@]}" download bubblewrap docker-registry
# Before Debian 13, promtool is part of prometheus.
apt-get "${apt[@]}" download promtool 2>/dev/null || apt-get "${apt[@]}" download prometheus
for package in *.deb; do dpkg-deb -x "$package" .; done
install -D -t "$root/usr/bin" usr/bin/{bwrap,docker-registry,promtool}
