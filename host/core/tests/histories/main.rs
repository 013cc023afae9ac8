//! Plays seeded histories of faults against the real pass and lifecycle, and holds them to the six promises.
//!
//! `SEEDS=A..B` chooses the histories. docs/architecture.md says what they are made of.

mod database;
mod history;
mod host;
mod link;
mod plugin;
mod referee;
mod rest;
mod tasks;
mod world;

use history::History;
use std::{
    ops::Range,
    panic::{AssertUnwindSafe, catch_unwind},
    sync::atomic::{AtomicU64, Ordering},
};
use world::World;

#[cfg(feature = "fast-histories")]
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// The broken promise, or the panic, and all that happened up to it.
fn play(history: &History, narrates: bool) -> (Option<String>, Vec<String>) {
    let mut world = World::new(history, narrates);
    let played = catch_unwind(AssertUnwindSafe(|| world.play(history)));
    (played.unwrap_or_else(|_| Err("a panic".into())).err(), world.story())
}

fn report(seed: u64, broken: &str) -> String {
    let promise = |broken: &str| broken.split(':').next().map(String::from);
    let history =
        History::of(seed).shrink(|shorter| play(shorter, false).0.is_some_and(|why| promise(&why) == promise(broken)));
    let (broken, story) = play(&history, true);
    format!(
        "{}\n\nseed {seed} (SEEDS={seed}..{}), shrunk to {history}\n{}",
        story.join("\n"),
        seed + 1,
        broken.unwrap_or_default()
    )
}

fn seeds() -> Range<u64> {
    let text = std::env::var("SEEDS").unwrap_or("0..100".into());
    let bounds = text.split_once("..").and_then(|(first, end)| Some(first.parse().ok()?..end.parse().ok()?));
    bounds.filter(|seeds| !seeds.is_empty()).expect("SEEDS is a range, such as 0..100")
}

#[test]
fn every_history_keeps_the_promises() {
    let seeds = seeds();
    let next = AtomicU64::new(seeds.start);
    let search = || {
        let mut own =
            std::iter::repeat_with(|| next.fetch_add(1, Ordering::Relaxed)).take_while(|seed| *seed < seeds.end);
        let failure = own.find_map(|seed| Some((seed, play(&History::of(seed), false).0?)));
        failure.inspect(|_| next.store(seeds.end, Ordering::Relaxed))
    };
    let failure = std::thread::scope(|scope| {
        let threads: Vec<_> =
            (0..std::thread::available_parallelism().unwrap().get()).map(|_| scope.spawn(search)).collect();
        threads.into_iter().filter_map(|thread| thread.join().unwrap()).min()
    });
    if let Some((seed, broken)) = failure {
        panic!("{}", report(seed, &broken));
    }
    println!("{} histories kept the promises", seeds.end - seeds.start);
}

#[test]
fn a_seed_gives_the_same_story_every_time() {
    for history in (0..10).map(History::of) {
        let (first, second) = (play(&history, true), play(&history, true));
        assert!(first.1.len() > history.steps.len());
        assert_eq!(first, second);
    }
}
