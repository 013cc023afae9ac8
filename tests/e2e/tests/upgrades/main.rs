//! `diff`, the gate, roll-outs, `explain` and `replay`.

mod compat;
mod diff;
mod dry_runs;
mod explain;
mod gate;
mod memory;
mod replay;
mod rollout;
mod site;
mod stragglers;
