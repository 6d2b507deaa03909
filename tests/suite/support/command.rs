//! Our commands, as a user runs them.

use std::{
    io::Write,
    process::{Command, Stdio},
};

#[derive(Debug)]
pub struct Ran {
    pub code: i32,
    pub out: String,
    pub err: String,
}

impl Ran {
    pub fn json(&self) -> serde_json::Value {
        serde_json::from_str(&self.out).unwrap_or_else(|error| panic!("{error}: {self:?}"))
    }

    /// The lines of a diff that add or remove something, without their indentation.
    pub fn changed_lines(&self) -> Vec<String> {
        let lines = self
            .out
            .lines()
            .filter(|line| line.starts_with(['+', '-']) && !line.starts_with("+++ ") && !line.starts_with("--- "));
        lines.map(|line| format!("{}{}", &line[..1], line[1..].trim())).collect()
    }

    #[track_caller]
    pub fn expect(self, code: i32, words: &[&str]) -> Self {
        let missing = words.iter().find(|word| !self.out.contains(**word) && !self.err.contains(**word));
        assert!(
            self.code == code && missing.is_none(),
            "code {}, and {missing:?} is not in:\n{}{}",
            self.code,
            self.out,
            self.err
        );
        self
    }
}

pub fn command(arguments: &[&str]) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_varnish-operator"));
    // Never the developer's own cluster.
    command.args(arguments).env("KUBECONFIG", std::env::var("TEST_KUBECONFIG").unwrap_or("/nonexistent".into()));
    command
}

pub fn run(command: &mut Command, input: impl AsRef<[u8]>) -> Ran {
    let mut process = command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    _ = process.stdin.take().unwrap().write_all(input.as_ref());
    let output = process.wait_with_output().unwrap();
    let [out, err] = [output.stdout, output.stderr].map(|bytes| String::from_utf8(bytes).unwrap());
    Ran { code: output.status.code().unwrap(), out, err }
}

impl super::kube::Kube {
    /// In this namespace.
    pub async fn ours(&self, arguments: &[&str], input: impl ToString) -> Ran {
        let (mut command, input) = (command(&[&["-n", &self.namespace], arguments].concat()), input.to_string());
        tokio::task::spawn_blocking(move || run(&mut command, input)).await.unwrap()
    }

    /// The error is what it printed.
    pub async fn try_kubectl(&self, arguments: &[&str]) -> Result<String, String> {
        let ran = self.kubectl_with(arguments, "").await;
        if ran.code == 0 { Ok(ran.out) } else { Err(ran.out + &ran.err) }
    }

    pub async fn kubectl(&self, arguments: &[&str]) -> String {
        self.try_kubectl(arguments).await.unwrap()
    }

    pub async fn kubectl_with(&self, arguments: &[&str], input: impl ToString) -> Ran {
        self.tool("kubectl", arguments, input).await
    }

    pub async fn tool(&self, program: &str, arguments: &[&str], input: impl ToString) -> Ran {
        let (mut command, input) = (Command::new(program), input.to_string());
        command.env("KUBECONFIG", super::setting("TEST_KUBECONFIG")).args(["-n", &self.namespace]).args(arguments);
        tokio::task::spawn_blocking(move || run(&mut command, input)).await.unwrap()
    }
}
