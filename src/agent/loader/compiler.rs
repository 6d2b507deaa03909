//! The C compiler takes 95% of a VCL load. Where every backend change costs a load, it runs unoptimized:
//! compiled VCL is little more than calls into varnishd, so requests gain nothing from `-O2`.

use super::activate::refusal;
use crate::varnish::admin::{Admin, Error};

/// Leaves a `cc_command` of the user's alone.
pub async fn choose(admin: &mut Admin, fast: bool) -> Result<(), Error> {
    let [current, default] = admin.parameter("cc_command").await?;
    let unoptimized = unoptimized(&default);
    let (wanted, other) = if fast { (&unoptimized, &default) } else { (&default, &unoptimized) };
    if current == *other {
        // The user may have made the parameter read-only.
        _ = refusal(admin.run(&["param.set", "cc_command", wanted]).await)?;
    }
    Ok(())
}

fn unoptimized(command: &str) -> String {
    // _FORTIFY_SOURCE without optimization is a warning, and some builds make warnings errors.
    let kept = command
        .split_whitespace()
        .filter(|word| !word.starts_with("-O") && *word != "-g" && !word.contains("_FORTIFY_SOURCE"));
    kept.chain(["-O0", "-pipe"]).collect::<Vec<_>>().join(" ")
}
