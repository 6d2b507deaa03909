//! Everything `unsafe`. We bind Varnish's VRT ABI by hand, because the strict ABI would tie each binary to one
//! patch release.

mod entry;
mod handles;
mod task;
mod vrt;

pub use handles::{Backend, Vcl};
pub use task::Task;
pub use vrt::Director;
