//! What the layers and the benchmark share.

use serde_json::Value;
use std::{
    path::{Path, PathBuf},
    process::Command,
    time::Duration,
};

pub const DEADLINE: Duration = Duration::from_secs(90);

/// Evaluates `$value` until `$test` accepts it, and gives that value.
macro_rules! eventually {
    ($value:expr, |$seen:ident| $test:expr) => {{
        let deadline = std::time::Instant::now() + $crate::support::DEADLINE;
        loop {
            let value = $value;
            let $seen = &value;
            if $test {
                break value;
            }
            assert!(
                std::time::Instant::now() < deadline,
                "never came true: {}\nlast seen: {value:#?}",
                stringify!($test)
            );
            tokio::time::sleep(std::time::Duration::from_millis(50)).await;
        }
    }};
    ($value:expr, $expected:expr) => {
        eventually!($value.clone(), |seen| *seen == $expected)
    };
}

pub mod audit;
pub mod command;
mod deployment;
pub mod http;
pub mod kube;
pub mod pods;

pub fn setting(name: &str) -> String {
    std::env::var(name).unwrap_or_else(|_| panic!("{name} is not set: run this layer through make"))
}

pub fn signal(process: u32, name: &str) {
    let sent = Command::new("kill").args([format!("-{name}"), process.to_string()]).status();
    assert!(sent.unwrap().success());
}

/// Below the range that the kernel hands out, so that no connection takes it before its server does.
pub fn free_port() -> u16 {
    use std::sync::atomic::{AtomicU16, Ordering};
    static NEXT: AtomicU16 = AtomicU16::new(11_000);
    std::iter::repeat_with(|| NEXT.fetch_add(1, Ordering::Relaxed))
        .find(|port| std::net::TcpListener::bind(("0.0.0.0", *port)).is_ok())
        .unwrap()
}

/// `base` with a JSON merge patch applied.
pub fn merged(mut base: Value, patch: Value) -> Value {
    let (Some(fields), Value::Object(changes)) = (base.as_object_mut(), &patch) else { return patch };
    for (name, change) in changes {
        let old = fields.remove(name).unwrap_or_default();
        fields.extend((!change.is_null()).then(|| (name.clone(), merged(old, change.clone()))));
    }
    base
}

pub fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

pub fn items(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

/// The sum of the samples whose line begins with `prefix`, in Prometheus' text format.
pub fn metric(exposition: &str, prefix: &str) -> f64 {
    exposition
        .lines()
        .filter(|line| line.starts_with(prefix))
        .map(|line| line.rsplit_once(' ').unwrap().1.parse::<f64>().unwrap())
        .sum()
}

/// A self-signed certificate and its key. `unit` tells it from others.
pub fn certificate(host: &str, unit: &str) -> [String; 2] {
    let mut openssl = Command::new("openssl");
    openssl.args("req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -keyout /dev/stdout -subj".split(' '));
    let output =
        openssl.arg(format!("/OU={unit}/CN={host}")).args(["-addext", &format!("subjectAltName=DNS:{host}")]).output();
    let both = String::from_utf8(output.unwrap().stdout).unwrap();
    let (key, certificate) = both.split_at(both.find("-----BEGIN CERTIFICATE").unwrap());
    [certificate.to_owned(), key.to_owned()]
}

/// The unit of the certificate that `address` shows for `host`; empty if it shows none.
pub async fn served_certificate(address: &str, host: &str) -> String {
    let mut openssl = tokio::process::Command::new("openssl");
    openssl
        .args(["s_client", "-connect", address, "-servername", host, "-nameopt", "compat"])
        .stdin(std::process::Stdio::null());
    let shown = String::from_utf8_lossy(&openssl.output().await.unwrap().stdout).into_owned();
    shown.split_once("subject=/OU=").and_then(|(_, rest)| rest.split_once('/')).unwrap_or_default().0.to_owned()
}

/// A script that runs a program of the Varnish under test, through `VARNISH_RUNNER` if that is set.
pub fn varnish_program(dir: &Path, program: &str) -> PathBuf {
    let program = PathBuf::from(setting("VARNISHD")).parent().unwrap().with_file_name(program);
    let script = dir.join(program.file_name().unwrap());
    let text = format!(
        "#!/bin/sh\nexec {} {} \"$@\"\n",
        std::env::var("VARNISH_RUNNER").unwrap_or_default(),
        program.display()
    );
    // Not written by this process, whose other threads' children could inherit the open file and make it busy.
    assert!(
        Command::new("sh")
            .args(["-c", "printf %s \"$1\" >\"$0\" && chmod +x \"$0\""])
            .arg(&script)
            .arg(text)
            .status()
            .unwrap()
            .success()
    );
    script
}
