//! Properties of the planner, over generated histories of the simulated cluster.

mod garbage;
mod history;
mod world;

use proptest::test_runner::{Config, RngSeed};

/// Set `PROPTEST_CASES` and `PROPTEST_RNG_SEED` to search further.
fn seeded(cases: u32) -> Config {
    let from_environment = Config { failure_persistence: None, ..Config::default() };
    if std::env::var_os("PROPTEST_CASES").is_some() {
        return from_environment;
    }
    Config { cases, rng_seed: RngSeed::Fixed(1), ..from_environment }
}
