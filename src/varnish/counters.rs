//! `varnishstat -j` as Prometheus metrics, under the names and labels of prometheus_varnish_exporter, so that
//! existing dashboards keep working.

use super::admin::Version;
use serde::Deserialize;
use serde_json::value::RawValue;
use std::{borrow::Cow, collections::BTreeMap, fmt::Write};

#[derive(Deserialize)]
struct Counter<'a> {
    #[serde(borrow)]
    description: Cow<'a, str>,
    flag: char,
    value: u64,
}

type Labels = Vec<(&'static str, String)>;

#[derive(Default)]
struct Exposition {
    /// The text of each family, by its name.
    families: BTreeMap<String, String>,
}

impl Exposition {
    fn add(&mut self, name: &str, help: &str, kind: &str, labels: &Labels, value: u64) {
        let escape = |text: &str| text.replace('\\', "\\\\").replace('\n', "\\n");
        let header = || format!("# HELP varnish_{name} {}\n# TYPE varnish_{name} {kind}\n", escape(help));
        let family = self.families.entry(name.to_owned()).or_insert_with(header);
        let labels: Vec<_> =
            labels.iter().map(|(label, value)| format!("{label}=\"{}\"", escape(value).replace('"', "\\\""))).collect();
        let labels = if labels.is_empty() { String::new() } else { format!("{{{}}}", labels.join(",")) };
        _ = writeln!(family, "varnish_{name}{labels} {value}");
    }
}

/// `json` is absent if varnishstat failed. Only the backends of `active_vcl` are shown, and without its name,
/// so that a reload starts no new series.
pub fn exposition(json: Option<&str>, active_vcl: &str, version: &Version) -> String {
    let counters = json.and_then(parse).unwrap_or_default();
    let mut out = Exposition::default();
    for (full_name, counter) in &counters {
        let Some((name, labels, help)) = translate(&full_name.to_lowercase(), active_vcl) else { continue };
        let kind = if matches!(counter.flag, 'c' | 'a') { "counter" } else { "gauge" };
        out.add(&name, help.unwrap_or(&counter.description), kind, &labels, counter.value);
        if name == "backend_happy" {
            out.add("backend_up", "1 if the last probe succeeded", "gauge", &labels, counter.value & 1);
        }
    }
    out.add(
        "up",
        "1 if varnishd serves and its counters could be read",
        "gauge",
        &Vec::new(),
        counters.contains_key("MAIN.uptime").into(),
    );
    if !version.number.is_empty() {
        let mut labels: Labels =
            ["major", "minor", "patch"].into_iter().zip(version.number.split('.').map(str::to_owned)).collect();
        labels.extend([("revision", version.revision.clone()), ("version", version.number.clone())]);
        out.add("version", "The version of varnishd", "gauge", &labels, 1);
    }
    out.families.into_values().collect()
}

/// Of the counters whose names end so.
pub fn sum(json: &str, suffix: &str) -> u64 {
    parse(json).iter().flatten().filter(|(name, _)| name.ends_with(suffix)).map(|(_, counter)| counter.value).sum()
}

/// The counters are at the top before Varnish 6.5.
fn parse(json: &str) -> Option<BTreeMap<String, Counter<'_>>> {
    let mut fields: BTreeMap<String, &RawValue> = serde_json::from_str(json).ok()?;
    if let Some(nested) = fields.get("counters") {
        fields = serde_json::from_str(nested.get()).ok()?;
    }
    Some(fields.into_iter().filter_map(|(name, raw)| Some((name, serde_json::from_str(raw.get()).ok()?))).collect())
}

/// The metric's name without `varnish_`, its labels, and its help if that is not the counter's own.
fn translate(counter: &str, active_vcl: &str) -> Option<(String, Labels, Option<&'static str>)> {
    let (section, rest) = counter.split_once('.')?;
    let (instance, field) = rest.rsplit_once('.').map_or((None, rest), |(instance, field)| (Some(instance), field));
    let labelled = |label| instance.map(|instance| (label, instance.to_owned())).into_iter().collect::<Labels>();
    let (name, labels) = match (section, field) {
        ("vbe", _) => {
            let backend = instance?.strip_prefix(active_vcl)?.strip_prefix('.')?;
            let (backend, server) =
                backend.strip_suffix(')').and_then(|name| name.rsplit_once('(')).unwrap_or((backend, "unknown"));
            (
                format!("backend_{field}"),
                vec![("backend", backend.to_owned()), ("server", server.replacen(",,", ":", 1))],
            )
        }
        ("lck", "colls") => ("lock_collisions".into(), labelled("target")),
        ("lck", "creat") => ("lock_created".into(), labelled("target")),
        ("lck", "destroy") => ("lock_destroyed".into(), labelled("target")),
        ("lck", "locks") => ("lock_operations".into(), labelled("target")),
        ("sma" | "smf", _) => (format!("{section}_{field}"), labelled("type")),
        ("main", "s_fetch") => ("main_fetch_total".into(), Vec::new()),
        ("main", "s_sess") => ("main_sessions_total".into(), Vec::new()),
        ("main", _) if let Some(kind) = field.strip_prefix("fetch_") => {
            return Some(("main_fetch".into(), vec![("type", kind.to_owned())], Some("Fetches by type")));
        }
        ("main", _) if let Some(kind) = field.strip_prefix("sess_") => {
            return Some(("main_sessions".into(), vec![("type", kind.to_owned())], Some("Sessions by type")));
        }
        ("main" | "mgt" | "mempool" | "lck", _) => (format!("{section}_{field}"), labelled("id")),
        _ => (
            format!("main_{counter}"),
            instance.map(|instance| ("id", format!("{section}.{instance}"))).into_iter().collect(),
        ),
    };
    Some((name.replace(|c: char| !c.is_ascii_alphanumeric(), "_"), labels, None))
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::prelude::*;
    use serde_json::json;

    #[test]
    fn counters_get_the_exporters_names_in_the_old_and_the_new_layout() {
        let expected = [
            ("MAIN.uptime", "varnish_main_uptime 7"),
            ("MAIN.fetch_failed", "varnish_main_fetch{type=\"failed\"} 7"),
            ("MAIN.s_sess", "varnish_main_sessions_total 7"),
            ("MAIN.sess_conn", "varnish_main_sessions{type=\"conn\"} 7"),
            ("SMA.Transient.g_bytes", "varnish_sma_g_bytes{type=\"transient\"} 7"),
            ("LCK.ban.locks", "varnish_lock_operations{target=\"ban\"} 7"),
            ("MEMPOOL.req0.live", "varnish_mempool_live{id=\"req0\"} 7"),
            ("VBE.new.web-0.req", "varnish_backend_req{backend=\"web-0\",server=\"unknown\"} 7"),
            ("VBE.new.web-0.happy", "varnish_backend_up{backend=\"web-0\",server=\"unknown\"} 1"),
            ("VBE.old.web-0.req", "varnish_up 1"),
        ];
        let counter = json!({"description": "A \"counter\"", "flag": "c", "format": "i", "value": 7});
        let mut flat = json!({"timestamp": "now"});
        expected.iter().for_each(|(name, _)| flat[name] = counter.clone());
        for layout in [json!({"version": 1, "counters": flat}), flat] {
            let text = exposition(Some(&layout.to_string()), "new", &Version::default());
            expected
                .iter()
                .for_each(|(_, line)| assert!(text.lines().any(|shown| shown == *line), "{line} is not in {text}"));
            assert_eq!(text.matches("varnish_backend_req{").count(), 1);
        }
    }

    #[test]
    fn unreadable_counters_are_varnish_up_0() {
        for json in [None, Some("{\"count")] {
            assert!(exposition(json, "", &Version::default()).ends_with("varnish_up 0\n"));
        }
    }

    proptest! {
        #![proptest_config(crate::seeded(500))]

        #[test]
        fn any_counter_gives_well_formed_lines(name in r#"(VBE\.new\.|MAIN\.|LCK\.|SMA\.|fetch_|happy|[a.(),"\\\né{}]){0,8}"#, description in r#"[a"\\\n]{0,5}"#) {
            let json = json!({name: {"description": description, "flag": "g", "value": 7}}).to_string();
            for line in exposition(Some(&json), "new", &Version::default()).lines().filter(|line| !line.starts_with("# ")) {
                let (name, rest) = line.split_at(line.find(['{', ' ']).unwrap());
                prop_assert!(name.starts_with("varnish_") && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_'));
                prop_assert!(rest.replace("\\\\", "").replace("\\\"", "").matches('"').count().is_multiple_of(2));
                prop_assert!(rest.rsplit_once(' ').unwrap().1.parse::<u64>().is_ok());
            }
        }
    }
}
