//! No wrong delete, no hidden drift, no lost field and no Job run twice, on manifests as other people write them.

mod adoption;
mod changes;
mod fixtures;
mod hand_edits;
mod jobs;
mod other_writers;
mod pruning;
mod recreation;
mod rewrites;
mod versions;
