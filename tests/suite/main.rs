//! Every test that runs real programs, in one binary. Each module but `cli` needs what `make test-MODULE` sets
//! up, and fails without it.

#[macro_use]
mod support;

mod api;
mod chaos;
mod cli;
mod e2e;
mod go_operator;
mod varnish;
