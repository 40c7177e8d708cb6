//! What the unit tests share.

use proptest::test_runner::{Config, RngSeed};

/// Quick and repeatable. `PROPTEST_CASES` makes a long fuzzing run of the same tests.
pub(crate) fn seeded() -> Config {
    Config { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() }
}
