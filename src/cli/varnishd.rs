use crate::{api::names, varnish::admin::Version};
use anyhow::Context;
use std::{os::unix::process::CommandExt, process::Command};

/// One with no TLS would not start with such a listener, and the site would be down. The agent reports it.
pub fn execute(mut arguments: Vec<String>) -> anyhow::Result<()> {
    let banner = Command::new("varnishd").arg("-V").output().context("cannot run varnishd")?;
    if !Version::of_banner(&String::from_utf8_lossy(&[banner.stdout, banner.stderr].concat())).has_tls() {
        while let Some(at) =
            arguments.windows(2).position(|pair| pair[0] == "-a" && pair[1].ends_with(names::HTTPS_SUFFIX))
        {
            arguments.drain(at..at + 2);
        }
    }
    Err(Command::new("varnishd").args(arguments).exec()).context("cannot run varnishd")
}
