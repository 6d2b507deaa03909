//! Values and Secrets in templates.

use super::{
    loading::is_cached,
    origin::Origin,
    pod::{CachePod, live_vcl, vcl},
};
use serde_json::json;
use varnish_operator::vcl::{Source, data::Secrets};

fn with_secret(rest: &str) -> Source {
    let mut source = vcl(&[("main.vcl.tmpl", &format!("vcl 4.1;\ninclude \"backends.vcl\";\n{rest}\n"))]);
    source.inputs.secrets.insert("api".into(), "keys".into());
    source
}

fn secrets(value: &str) -> Secrets {
    serde_json::from_value(json!({"api": {"token": value}})).unwrap()
}

#[tokio::test]
async fn any_text_reaches_vcl_as_it_is_and_a_rotation_keeps_the_cache() {
    let (a, pod) = (Origin::start("a").await, CachePod::start(&[]));
    let source = with_secret(
        "sub vcl_recv { if (req.url == \"/token\") { return (synth(200)); } } \
         sub vcl_synth { set resp.body = {{ .Secrets.api.token | quote }} + \"|\"; return (deliver); }",
    );
    pod.set_origins(&[&a]);
    for (number, text) in
        ["plain", "", "\"}; return (fail); {\"", "\"", "a\r\n\tb\\n %41 ??/ é # /* C{ }C\"\"\"\"}"].iter().enumerate()
    {
        pod.want_with(&[&source], None, &secrets(text));
        eventually!(pod.site.get("/token").await.body, format!("{text}|"));
        assert_eq!(is_cached(&pod).await, number > 0);
    }
}

#[tokio::test]
async fn no_error_shows_a_secret() {
    let a = Origin::start("a").await;
    let pod = CachePod::serving(&live_vcl(""), &[&a]).await;
    for (rest, explanation) in [
        ("sub vcl_recv { set req.http.a = \"{{ .Secrets.api.token }}\" typo; }", "main.vcl.tmpl:3"),
        ("sub vcl_recv { set req.http.a = {{ .Secrets.api.token | upper }}; }", "Symbol not found"),
        ("{{ index .Secrets.api .Secrets.api.token | len }}", "main.vcl.tmpl:3"),
        ("import std; sub vcl_init { std.log(\"\" + std.ip({{ quote .Secrets.api.token }})); }", "Failed init"),
    ] {
        let bad = with_secret(rest);
        pod.want_with(&[&bad], None, &secrets("zebra-quux7"));
        let message = pod.rejects(&bad).await.message;
        let shown = (message.clone() + &pod.log()).to_lowercase();
        assert!(message.contains(explanation) && !shown.contains("zebr") && !shown.contains("uux7"), "{shown}");
    }
}
