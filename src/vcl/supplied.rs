//! The VCL that we supply: what every pod needs, and `backends.vcl` unless the user has one.

use super::{
    Files, Supply,
    data::Data,
    declared::{as_ascii, tokens},
    render::expand,
    template::Value,
};
use crate::{
    api::{exchange::Mode, status::Problem},
    backends::feeds::{self, PEER_PROBE, PEERS_FILE},
};
use std::path::Path;

pub const BACKENDS_FILE: &str = "backends.vcl";
/// What must run before the user's subroutines, wherever their include stands. No key of a ConfigMap begins so.
const FIRST_FILE: &str = "..first.vcl";
const TIMEOUTS: [(&str, &str); 3] =
    [("Between-Bytes", "between_bytes_timeout"), ("Connect", "connect_timeout"), ("First-Byte", "first_byte_timeout")];

/// Returns how the backends come in, if `with_backends`.
pub fn add(
    files: &mut Files,
    entrypoint: &str,
    supply: &Supply<'_>,
    with_backends: bool,
) -> Result<Option<Mode>, Problem> {
    // With no declaration, the compiler has the better message.
    let syntax = include_first(files, entrypoint, 0).unwrap_or_default();
    let path = |path: &Path| Value::text(&path.to_string_lossy());
    let groups = supply.backends.groups.keys();
    let groups = groups.filter_map(|name| Some((&**name, path(&supply.members_dir.join(feeds::file_name(name)?)))));
    let data = Value::map([
        ("Vmod", path(supply.vmod.filter(|_| with_backends).unwrap_or(Path::new("")))),
        ("Draining", Value::Bool(supply.draining)),
        ("Replies", Value::list(["vcl_deliver", "vcl_synth"].map(Value::text))),
        ("InvalidationPort", Value::int32(supply.invalidation_port.into())),
        ("FencePath", Value::text(feeds::FENCE_PATH)),
        ("Groups", Value::map(groups)),
        ("Timeouts", Value::map(TIMEOUTS.map(|(header, timeout)| (header, Value::text(timeout))))),
        ("Syntax", Value::text(&syntax)),
        ("Peers", path(&supply.members_dir.join(PEERS_FILE))),
        ("ProbePath", Value::text(PEER_PROBE.0)),
        ("ProbeStatus", Value::int32(PEER_PROBE.1)),
    ]);
    let (always, retry) =
        (concat!(include_str!("imports.vcl.tmpl"), include_str!("pod.vcl.tmpl")), include_str!("retry.vcl.tmpl"));
    let (live, sharding) = (include_str!("live.vcl.tmpl"), include_str!("sharding.vcl.tmpl"));
    let expand = |name, parts: &[&str]| expand(name, parts.concat().as_bytes(), &data);
    if !with_backends {
        files.insert(FIRST_FILE.into(), expand(FIRST_FILE, &[always])?);
        return Ok(None);
    }
    let (mode, first, backends) = match supply.vmod {
        None => (Mode::Generated, vec![always, retry], generated(supply)?),
        Some(_) if supply.backends.sharding => {
            let note = format!("# With sharding, the groups are in {FIRST_FILE}.\n");
            (Mode::Live, vec![always, live, sharding, retry], note.into())
        }
        Some(_) => (Mode::Live, vec![always, retry], expand(BACKENDS_FILE, &[live])?),
    };
    files.extend([(FIRST_FILE.into(), expand(FIRST_FILE, &first)?), (BACKENDS_FILE.into(), backends)]);
    Ok(Some(mode))
}

/// Puts our include behind the VCL's first statement, on the same line so that no line number changes. Returns the
/// syntax that this statement declares.
fn include_first(files: &mut Files, name: &str, depth: usize) -> Option<String> {
    let file = files.get_mut(name).filter(|_| depth < 16)?;
    let text = as_ascii(file);
    match tokens(&text).take(3).collect::<Vec<_>>()[..] {
        ["vcl", syntax, end @ ";"] => {
            let after = end.as_ptr().addr() + 1 - text.as_ptr().addr();
            file.splice(after..after, format!(" include \"./{FIRST_FILE}\";").into_bytes());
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
    expand(BACKENDS_FILE, include_bytes!("generated.vcl.tmpl"), &Data::new(&plain, "", true).to_value())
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
        assert_eq!(files["b.vcl"], [head, &b" include \"./..first.vcl\"; # c"[..]].concat());
        files.insert("b.vcl".into(), b"include \"a.vcl\";".to_vec());
        assert_eq!(include_first(&mut files, "a.vcl", 0), None);
    }
}
