//! Everything `unsafe`. We bind Varnish's VRT ABI by hand, because the strict ABI would tie each binary to one
//! patch release.

mod entry;
mod handles;
mod vrt;

pub use handles::{Backend, Vcl};
