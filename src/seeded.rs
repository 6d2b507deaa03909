//! The configuration of property tests, which the vmod shares.

use proptest::test_runner::{Config, RngSeed};

/// Property tests run from a fixed seed, so that CI is repeatable. `PROPTEST_RNG_SEED` tries another, and
/// `FUZZ_FACTOR` that many times the cases.
pub fn seeded(cases: u32) -> Config {
    let cases = cases * std::env::var("FUZZ_FACTOR").map_or(1, |factor| factor.parse().unwrap());
    let config = Config { cases, failure_persistence: None, ..Config::default() };
    Config { rng_seed: if config.rng_seed == RngSeed::Random { RngSeed::Fixed(1) } else { config.rng_seed }, ..config }
}
