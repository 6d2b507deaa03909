//! The `backends.vcl` that we supply unless the user has one.

use super::{Files, Supply, data::Data, declared::tokens, render::expand, source::invalid, template::Value};
use crate::{
    api::{exchange::Mode, status::Problem},
    backends::feeds::{self, PEER_PROBE, PEERS_FILE},
};
use std::path::Path;

pub const BACKENDS_FILE: &str = "backends.vcl";
/// No key of a ConfigMap begins with two dots.
const SHARDING_FILE: &str = "..sharding.vcl";
const RETRY: &[u8] = include_bytes!("retry.vcl");

pub fn add(files: &mut Files, entrypoint: &str, supply: &Supply<'_>) -> Result<Mode, Problem> {
    let Some(vmod) = supply.vmod else {
        files.insert(BACKENDS_FILE.into(), generated(supply)?);
        return Ok(Mode::Generated);
    };
    let path = |path: &Path| Value::text(&path.to_string_lossy());
    let groups = supply.backends.groups.keys();
    let groups = groups.filter_map(|name| Some((&**name, path(&supply.members_dir.join(feeds::file_name(name)?)))));
    let mut data = vec![("Vmod", path(vmod)), ("Groups", Value::map(groups))];
    let live = expand(BACKENDS_FILE, include_bytes!("live.vcl.tmpl"), &Value::map(data.clone()))?;
    let errors = [include_bytes!("live-retry.vcl"), RETRY].concat();
    if !supply.backends.sharding {
        files.insert(BACKENDS_FILE.into(), [live, errors].concat());
        return Ok(Mode::Live);
    }

    // Our subroutines must run before the user's, wherever the include stands.
    let syntax = include_first(files, entrypoint, 0)
        .ok_or_else(|| invalid(format!("{entrypoint} must begin with `vcl 4.1;`")))?;
    data.extend([
        ("Syntax", Value::text(&syntax)),
        ("Peers", path(&supply.members_dir.join(PEERS_FILE))),
        ("ProbePath", Value::text(PEER_PROBE.0)),
        ("ProbeStatus", Value::int32(PEER_PROBE.1)),
    ]);
    let sharding = expand(SHARDING_FILE, include_bytes!("sharding.vcl.tmpl"), &Value::map(data))?;
    files.insert(SHARDING_FILE.into(), [live, sharding, errors].concat());
    files.insert(BACKENDS_FILE.into(), format!("# With sharding, the groups are in {SHARDING_FILE}.\n").into());
    Ok(Mode::Live)
}

/// Puts our include behind the VCL's first statement, on the same line so that no line number changes. Returns the
/// syntax that this statement declares.
fn include_first(files: &mut Files, name: &str, depth: usize) -> Option<String> {
    let file = files.get_mut(name).filter(|_| depth < 16)?;
    // Comments may be in any encoding, and this keeps every byte in its place.
    let text: String = file.iter().map(|byte| if byte.is_ascii() { char::from(*byte) } else { '?' }).collect();
    match tokens(&text).take(3).collect::<Vec<_>>()[..] {
        ["vcl", syntax, end @ ";"] => {
            let after = end.as_ptr().addr() + 1 - text.as_ptr().addr();
            file.splice(after..after, format!(" include \"./{SHARDING_FILE}\";").into_bytes());
            Some(syntax.to_owned())
        }
        ["include", path, ";"] => include_first(files, path.trim_matches('"').rsplit('/').next()?, depth + 1),
        _ => None,
    }
}

fn generated(supply: &Supply<'_>) -> Result<Vec<u8>, Problem> {
    let mut plain = supply.backends.clone();
    plain.groups.retain(|name, _| feeds::file_name(name).is_some());
    for group in plain.groups.values_mut() {
        // What asks for TLS gets no plain text.
        if group.policy.as_ref().is_some_and(|policy| policy.tuning.connection.tls.is_some()) {
            group.members.clear();
        }
    }
    let groups = expand(BACKENDS_FILE, include_bytes!("generated.vcl.tmpl"), &Data::new(&plain, "", true).to_value())?;
    Ok([&groups, RETRY].concat())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_include_goes_behind_the_declaration_in_whichever_file_has_it() {
        let head = b"# caf\xe9; vcl 4.1;\r\n/* ; */ vcl  4.0 ;";
        let mut files = Files::from([
            ("a.vcl".into(), b"include \"./b.vcl\";".to_vec()),
            ("b.vcl".into(), [head, &b" # c"[..]].concat()),
        ]);
        assert_eq!(include_first(&mut files, "a.vcl", 0).as_deref(), Some("4.0"));
        assert_eq!(files["b.vcl"], [head, &b" include \"./..sharding.vcl\"; # c"[..]].concat());
        files.insert("b.vcl".into(), b"include \"a.vcl\";".to_vec());
        assert_eq!(include_first(&mut files, "a.vcl", 0), None);
    }
}
