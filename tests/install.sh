#!/usr/bin/env bash
# Installs Windlass from a git URL and from its packages, and uses each binary outside the checkout.
# Usage: tests/install.sh WINDLASS GUEST-FOLDER, from the repository's root.
set -euo pipefail
reference=$(realpath "$1")
guests=$(realpath "$2")
checkout=$PWD
# Outside the checkout, and always the same, so that each run replaces the last one's build output.
scratch=${XDG_CACHE_HOME:-$HOME/.cache}/windlass-ci/install
mkdir -p "$scratch"
exec 9>"$scratch.lock"
flock 9
rm -rf "$scratch"
mkdir "$scratch"
trap 'rm -rf "$scratch"' EXIT

# A debug build with the checkout's profiles and build folder compiles only the host and its core again.
CARGO_BUILD_BUILD_DIR=$(realpath -m "${CARGO_BUILD_BUILD_DIR:-${CARGO_TARGET_DIR:-target}}")
export CARGO_BUILD_BUILD_DIR CARGO_INCREMENTAL=0
sed -n '/^\[profile/,$p' Cargo.toml >"$scratch/profiles.toml"
install_as() {
  cargo install --debug --locked --config "$scratch/profiles.toml" --root "$scratch/$1" "${@:2}" 2>&1 |
    tee "$scratch/log"
  for crate in windlass-core windlass; do
    grep -q "Compiling.* $crate " "$scratch/log" || { echo "Cargo installed an earlier build of $crate" >&2; exit 1; }
  done
}

scaffold() {
  mkdir -p "$2"
  for language in rust ts python go; do (cd "$2" && "$1" new --lang "$language" "sample-$language" >/dev/null); done
}

check() (
  windlass=$scratch/$1/bin/windlass
  cd "$scratch/$1"
  mkdir plugins
  cp "$guests/myapp.wasm" plugins/
  cp "$guests/node_sim.wasm" node-sim.wasm
  cp "$checkout/plugins/node-sim/plugin.yaml" node-sim.yaml
  cp "$checkout/plugins/myapp/example.yaml" .
  RUST_LOG=warn "$windlass" dev --plugins plugins --node-sim node-sim.wasm --admin-addr 127.0.0.1:0 -- sh -ec '
    kubectl apply -f example.yaml
    kubectl wait --for=condition=Ready myapp/my-awesome-app --timeout=120s
    kubectl wait --for=jsonpath={.status.readyReplicas}=3 myapp/my-awesome-app --timeout=120s
    kubectl get service/my-awesome-app-service'
  # The SDKs and templates reach the binary through symbolic links, which packaging could drop.
  scaffold "$windlass" projects
  diff -r "$scratch/expected" projects
  echo "ok: installed from $1"
)

scaffold "$reference" "$scratch/expected"

# A repository of its own, so that uncommitted changes are tested too.
mkdir "$scratch/repository"
git ls-files -z --cached --others --exclude-standard | tar -c --null --ignore-failed-read -T - | tar -xC "$scratch/repository"
# Cargo never looks for changes in its git checkouts, so a shared build folder would give it an earlier build.
# The variable makes it compile every time, and the profile settings below keep this apart from the checkout's build.
echo 'const _: &str = env!("WINDLASS_SNAPSHOT");' | tee -a "$scratch"/repository/host/{,core/}src/lib.rs >/dev/null
export WINDLASS_SNAPSHOT=$EPOCHREALTIME
git -C "$scratch/repository" init -q
git -C "$scratch/repository" add -Af
git -C "$scratch/repository" -c user.name=test -c user.email=test@example.com -c commit.gpgSign=false commit -qm Snapshot
install_as git --git "file://$scratch/repository" windlass \
  --config=profile.dev.package.{windlass,windlass-core}.codegen-units=255
rm -rf "$scratch/repository"
check git

cargo package --locked --no-verify --allow-dirty -p windlass-core -p windlass --target-dir "$scratch/packaged"
for crate in windlass-core windlass; do
  mkdir -p "$scratch/unpacked/$crate"
  # The archive's own times are fixed, and Cargo would take the sources for unchanged.
  tar --touch -xzf "$scratch/packaged/package/$crate"-[0-9]*.crate -C "$scratch/unpacked/$crate" --strip-components=1
done
# The host's package expects the core in the registry, where this build of it is not.
sed -i '/^name = "windlass-core"$/,/^$/{/^source = /d;/^checksum = /d}' "$scratch/unpacked/windlass/Cargo.lock"
install_as package --path "$scratch/unpacked/windlass" \
  --config "patch.crates-io.windlass-core.path='$scratch/unpacked/windlass-core'"
rm -rf "$scratch/unpacked"
check package
