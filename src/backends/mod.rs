//! From pods and Services to member lists, and from member lists to what a cache pod needs. No I/O.

pub mod fallback;
pub mod feeds;
pub mod hosts;
pub mod parts;
mod select;
mod slices;
mod weights;

pub use select::{Selection, select};
pub use slices::from_slices;
pub use weights::weights;
