//! A director over native Varnish backends, whose members and settings follow a file.
//!
//! ```text
//! agent ── replaces ──► <dir>/<group>.json   members.rs   parses and checks it
//!       ── one byte ──► <dir>/notify         follow.rs    a thread per group and warm VCL
//!                                            roster.rs    creates and retires backends
//! a fetch ── resolve ──► group.rs ─────────► lineup.rs    which members come into question
//!                                            policy.rs    the choice among them
//!                                            load.rs      what fetches have met
//!                                            fence.rs     hops that cross an invalidation
//!                                            ffi/         all `unsafe`: Varnish's ABI, and our entry points
//! ```
#![deny(unsafe_code)]

#[allow(unused_imports)]
#[path = "../../src/api/feed/mod.rs"]
mod feed;
#[cfg_attr(test, allow(dead_code))]
mod fence;
// Varnish's symbols exist only inside varnishd, so unit tests leave out what needs them.
#[cfg(not(test))]
#[allow(unsafe_code)]
mod ffi;
#[cfg(not(test))]
mod follow;
#[cfg(not(test))]
mod group;
#[cfg_attr(test, allow(dead_code))]
mod lineup;
#[cfg_attr(test, allow(dead_code))]
mod load;
mod members;
mod policy;
mod roster;
#[cfg(test)]
#[path = "../../src/seeded.rs"]
mod seeded;
#[cfg(test)]
mod tests;
