//! A round-robin director over native Varnish backends, whose members follow a file.
//!
//! ```text
//! agent ── replaces ──► <dir>/<group>      members.rs   parses it
//!       ── one byte ──► <dir>/notify       follow.rs    a thread per group and warm VCL
//!                                          ring.rs      creates, picks and retires backends
//!                                          ffi/         all `unsafe`: Varnish's ABI, and our entry points
//! ```
#![deny(unsafe_code)]

// Varnish's symbols exist only inside varnishd, so unit tests leave out what needs them.
#[cfg(not(test))]
#[allow(unsafe_code)]
mod ffi;
#[cfg(not(test))]
mod follow;
mod members;
mod ring;
#[cfg(test)]
#[path = "../../src/seeded.rs"]
mod seeded;
