//! From a ConfigMap's files to the files that varnishd compiles. No I/O.
//!
//! The operator checks and publishes a [`Source`]; the agent turns it into a [`Rendered`] for its own pod.

pub mod data;
mod declared;
mod explain;
mod reads;
mod render;
pub mod samples;
mod source;
mod supplied;
pub mod template;

pub use declared::declared_backends;
pub use explain::{explain, is_failed_lookup, without_noise};
pub use reads::is_copy;
pub use render::{Rendered, Supply, render, vmod_probe};
pub use source::{BUILTIN_ENTRYPOINT, Files, INVALID_CONFIG_MAP, Source, parse_template, without_bom};
