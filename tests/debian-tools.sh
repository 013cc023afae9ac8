#!/usr/bin/env bash
# Unpacks Debian's bwrap, docker-registry and promtool into a folder, unless they are on PATH, and its PostgreSQL.
# Installing the packages would need root and start their services.
set -euo pipefail
mkdir -p "$1"
root=$(realpath "$1")
has() { command -v "$1" >/dev/null || [ -x "$root/usr/bin/$1" ]; }
has_tools() { has bwrap && has docker-registry && has promtool; }
if has_tools && [ -d "$root/postgresql" ]; then exit; fi
if ! command -v apt-get >/dev/null; then
  if has_tools && has initdb; then exit; fi
  echo "put bwrap, docker-registry, promtool and PostgreSQL's programs on PATH" >&2
  exit 1
fi

scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
cd "$scratch"
mkdir -p lists/partial
apt=(-qq -o "Dir::State::Lists=$scratch/lists" -o "Dir::Cache=$scratch" -o "APT::Sandbox::User=$(id -un)")
apt-get "${apt[@]}" update
unpack() { for package in *.deb; do dpkg-deb -x "$package" "$1" && rm "$package"; done; }

if ! has_tools; then
  apt-get "${apt[@]}" download bubblewrap docker-registry
  # Before Debian 13, promtool is part of prometheus.
  apt-get "${apt[@]}" download promtool 2>/dev/null || apt-get "${apt[@]}" download prometheus
  unpack .
  install -D -t "$root/usr/bin" usr/bin/{bwrap,docker-registry,promtool}
fi

if [ ! -d "$root/postgresql" ]; then
  major=$(apt-cache "${apt[@]}" depends postgresql | sed -n 's/.*Depends: postgresql-\([0-9]*\)$/\1/p' | head -1)
  # The libraries that this machine lacks, but for those of the JIT compiler and of Debian's scripts.
  mapfile -t libraries < <(apt-get "${apt[@]}" install --simulate --no-install-recommends "postgresql-$major" |
    awk '/^Inst lib/ && $2 !~ /llvm|z3|perl|^libc6|^libc-|^libpq5/ { print $2 }')
  apt-get "${apt[@]}" download "postgresql-$major" "postgresql-client-$major" libpq5 "${libraries[@]}"
  unpack postgresql
  rm -rf postgresql/usr/lib/postgresql/*/lib/{bitcode,llvmjit*} postgresql/usr/share/{doc,locale,man}
  mkdir postgresql/libraries
  find postgresql -path '*-linux-gnu*/*.so*' -exec cp -P -t postgresql/libraries {} +
  ln -s "usr/lib/postgresql/$major/bin" postgresql/programs
  rm -rf "$root/postgresql.new"
  mv postgresql "$root/postgresql.new"
  mv "$root/postgresql.new" "$root/postgresql"
fi
