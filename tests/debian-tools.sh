#!/usr/bin/env bash
# Unpacks Debian's bwrap, docker-registry and promtool into a folder, unless they are on PATH, and its PostgreSQL and Chromium.
# Installing the packages would need root and start their services.
set -euo pipefail
mkdir -p "$1"
root=$(realpath "$1")
has() { command -v "$1" >/dev/null || [ -x "$root/usr/bin/$1" ]; }
has_tools() { has bwrap && has docker-registry && has promtool; }
if has_tools && [ -d "$root/postgresql" ] && [ -d "$root/chromium" ]; then exit; fi
if ! command -v apt-get >/dev/null; then
  if has_tools && has initdb && has chromium; then exit; fi
  echo "put bwrap, docker-registry, promtool, chromium and PostgreSQL's programs on PATH" >&2
  exit 1
fi

scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
cd "$scratch"
mkdir -p lists/partial
apt=(-qq -o "Dir::State::Lists=$scratch/lists" -o "Dir::Cache=$scratch" -o "APT::Sandbox::User=$(id -un)")
apt-get "${apt[@]}" update
unpack() { for package in *.deb; do dpkg-deb -x "$package" "$1" && rm "$package"; done; }

# The libraries that a package needs and this machine lacks, but for those that match a pattern.
missing_libraries() {
  apt-get "${apt[@]}" install --simulate --no-install-recommends "$1" |
    awk -v unwanted="$2|^libc6|^libc-" '/^Inst lib/ && $2 !~ unwanted { print $2 }'
}
# Gathers the libraries of an unpacked folder, and moves it into place.
publish() {
  rm -rf "$1"/usr/share/{doc,locale,man} "$root/$1.new"
  mkdir "$1/libraries"
  find "$1" -path '*-linux-gnu*/*.so*' -exec cp -P -t "$1/libraries" {} +
  mv "$1" "$root/$1.new"
  mv "$root/$1.new" "$root/$1"
}

if ! has_tools; then
  apt-get "${apt[@]}" download bubblewrap docker-registry
  # Before Debian 13, promtool is part of prometheus.
  apt-get "${apt[@]}" download promtool 2>/dev/null || apt-get "${apt[@]}" download prometheus
  unpack .
  install -D -t "$root/usr/bin" usr/bin/{bwrap,docker-registry,promtool}
fi

if [ ! -d "$root/postgresql" ]; then
  major=$(apt-cache "${apt[@]}" depends postgresql | sed -n 's/.*Depends: postgresql-\([0-9]*\)$/\1/p' | head -1)
  # Not those of the JIT compiler and of Debian's scripts.
  mapfile -t libraries < <(missing_libraries "postgresql-$major" 'llvm|z3|perl|^libpq5')
  apt-get "${apt[@]}" download "postgresql-$major" "postgresql-client-$major" libpq5 "${libraries[@]}"
  unpack postgresql
  rm -rf postgresql/usr/lib/postgresql/*/lib/{bitcode,llvmjit*}
  ln -s "usr/lib/postgresql/$major/bin" postgresql/programs
  publish postgresql
fi

if [ ! -d "$root/chromium" ]; then
  # Not those of Mesa's drivers.
  mapfile -t libraries < <(missing_libraries chromium 'llvm|z3|mesa-dri')
  apt-get "${apt[@]}" download chromium chromium-common fonts-dejavu-core fonts-liberation "${libraries[@]}"
  unpack chromium
  echo '<fontconfig><dir prefix="relative">usr/share/fonts</dir></fontconfig>' >chromium/fonts.conf
  publish chromium
fi
