//! The manual's reference pages, from the code.

use crate::{agent, api::crd, telemetry::metrics};
use clap::CommandFactory;
use serde_json::Value;

#[derive(Clone, Copy, clap::ValueEnum)]
pub enum Page {
    Api,
    Commands,
    Metrics,
}

impl Page {
    pub fn text(self) -> String {
        let text = match self {
            Self::Api => api(),
            Self::Commands => commands(),
            Self::Metrics => metrics(),
        };
        format!("<!-- Written by `make generate`. -->\n{text}")
    }
}

fn api() -> String {
    let (schema, mut text) = (crd::schema(), "# The VarnishCluster\n\nA field in bold is required.\n".to_owned());
    for part in ["spec", "status"] {
        text += &format!("\n## {part}\n\n| Field | Type | Default | |\n|---|---|---|---|\n");
        fields(&schema["properties"][part], "", &mut text);
    }
    text
}

fn fields(schema: &Value, prefix: &str, text: &mut String) {
    for (name, field) in schema["properties"].as_object().into_iter().flatten() {
        let (inner, list) = field.get("items").map_or((field, ""), |items| (items, "[]"));
        let choices =
            inner["enum"].as_array().map(|all| all.iter().filter_map(Value::as_str).collect::<Vec<_>>().join(", "));
        let sort = choices.unwrap_or_else(|| inner["type"].as_str().unwrap_or("integer or string").to_owned());
        let bold = if schema["required"].as_array().is_some_and(|required| required.contains(&name.as_str().into())) {
            "**"
        } else {
            ""
        };
        let default = field
            .get("default")
            .filter(|it| !it.is_object() && !it.is_null())
            .map(|it| format!("`{it}`"))
            .unwrap_or_default();
        let description = field["description"].as_str().unwrap_or_default().replace('\n', " ").replace('|', "\\|");
        *text += &format!("| {bold}`{prefix}{name}{list}`{bold} | {sort} | {default} | {description} |\n");
        // Kubernetes' own types have no descriptions here, and a named group has the fields of the default one.
        let is_ours =
            inner["properties"].as_object().into_iter().flatten().any(|(_, it)| it.get("description").is_some());
        if is_ours && (prefix, &**name, inner["properties"].get("selector").is_some()) != ("", "backends", true) {
            fields(inner, &format!("{prefix}{name}{list}."), text);
        }
    }
}

fn commands() -> String {
    let mut root = super::Command::command().term_width(110);
    root.build();
    let shown = root.get_subcommands_mut().filter(|command| !command.is_hide_set() && command.get_name() != "help");
    let describe = |command: &mut clap::Command| {
        let help = command
            .clone()
            .term_width(110)
            .mut_args(|argument| argument.hide_env_values(true))
            .render_help()
            .to_string();
        format!(
            "\n## {}\n\n```text\n{}\n```\n",
            command.get_name(),
            help.lines().map(str::trim_end).collect::<Vec<_>>().join("\n")
        )
    };
    "# Commands\n".to_owned() + &shown.map(describe).collect::<String>()
}

fn metrics() -> String {
    let rows = |register: fn()| {
        register();
        let row = |desc: prometheus::core::Desc| {
            format!("| `{}` | {} | {} |\n", desc.fq_name, desc.variable_labels.join(", "), desc.help)
        };
        "| Name | Labels | |\n|---|---|---|\n".to_owned()
            + &metrics::take_descriptions().into_iter().map(row).collect::<String>()
    };
    format!(
        "# Metrics\n\nBoth programs also have the usual `process_*` metrics, and `process_tasks`.\n\n## The operator, on port 8329\n\n{}\n\
         ## The agent, on port 8235\n\n{}\n## Varnish, on port 9131\n\nEvery counter of `varnishstat`, under the names of \
         prometheus_varnish_exporter: `varnish_main_*`, `varnish_backend_*`,\n`varnish_sma_*` and so on, with `varnish_up` and \
         `varnish_version`. The label `backend` holds no VCL name, so a reload\nstarts no new series.\n",
        rows(|| _ = std::sync::LazyLock::force(&metrics::METRICS)),
        rows(agent::register_metrics),
    )
}
