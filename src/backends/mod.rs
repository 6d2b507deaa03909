//! From pods to member lists, and from member lists to what a cache pod needs. No I/O.

pub mod fallback;
pub mod parts;
mod select;
mod weights;

pub use select::{Selection, select};
pub use weights::weights;
