#!/usr/bin/env bash
# Plants one bug at a time in a copy of the core, and fails unless the histories catch each.
# Usage: bugs.sh TEST-COMMAND..., from the repository's root.
set -euo pipefail
command=("$@")
copy=$(mktemp -d)
trap 'rm -rf "$copy"' EXIT
git ls-files -z --cached --others --exclude-standard | tar -c --null --ignore-failed-read -T - | tar -xmC "$copy"
cd "$copy"
# The setting keeps these builds apart from the checkout's, in a build folder that they share.
command+=(--config profile.simulation.package.windlass-core.codegen-units=255)

plant() {
  local bug=$1 file=host/core/src/$2 right=$3 wrong=$4 source
  source=$(<"$file")
  [[ $source == *"$right"* ]] || { echo "cannot plant '$bug': $file has changed" >&2; exit 1; }
  printf '%s\n' "${source/"$right"/"$wrong"}" >"$file"
  SEEDS=0..50000 "${command[@]}" >log 2>&1 && { echo "not caught: $bug" >&2; exit 1; }
  seed=$(grep -o '^seed [0-9]*' log) || { cat log >&2; exit 1; }
  echo "caught by $seed: $bug"
  sed -n '/^seed /,$p' log | grep -m1 '^[a-z ]*: .* ' | sed 's/^/  /'
  printf '%s\n' "$source" >"$file"
}

plant "a delete without preconditions" pass/write.rs \
  '"preconditions": object.pin(), ' ''
plant "pruning though a create failed" pass/steps/carry_out.rs \
  'plan.take_prune(&self.failures)' 'plan.take_prune(&[])'
plant "a cache that lags behind the host's own writes" pass/steps/results.rs \
  'cache.learn(&write.kind.name, object, false);' ''
plant "a lost reply taken for a write that did not land" api/failure.rs \
  'matches!(self, Self::ServerError | Self::Unreachable)' 'false'
plant "a new leader that trusts its stale cache" cache/watches.rs \
  '.map(|watch| watch.list_again())' '.take(0).map(|watch| watch.list_again())'
plant "Ready without a look at the children that were written" pass/steps/carry_out.rs \
  'plan.verdict(&self.failures, &written)' 'plan.verdict(&self.failures, &written[..0])'
plant "a fight that is not slowed down" pass/steps/schedule.rs \
  'hold: slowdown.map(|delay| now + delay)' 'hold: slowdown.and(None)'
plant "a failure that lasts and is never shown" pass/transient.rs \
  'now - spell.since >= GRACE' 'false'
