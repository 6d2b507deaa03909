//! What the commands have in common: reading manifests, reaching a cluster, and printing.

pub mod files;
mod located;
pub mod offline;
pub mod output;
pub mod remote;
