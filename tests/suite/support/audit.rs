//! The API server's audit log: what an operator has asked for, by another's account than its own.

use k8s_openapi::jiff::Timestamp;
use serde::Deserialize;
use serde_json::Value;
use std::{
    fs::File,
    io::{BufRead, BufReader},
    path::Path,
};

#[derive(Debug, Default, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Request {
    pub verb: String,
    #[serde(rename = "requestURI")]
    pub uri: String,
    pub user_agent: String,
    pub object_ref: Target,
    pub response_status: Status,
    /// Only where the audit policy asks for it.
    pub request_object: Value,
    #[serde(rename = "requestReceivedTimestamp")]
    pub received: Timestamp,
    #[serde(rename = "stageTimestamp")]
    pub answered: Timestamp,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub struct Target {
    pub resource: String,
    pub namespace: String,
    pub name: String,
    pub subresource: String,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub struct Status {
    pub code: u16,
}

impl Request {
    pub fn is_about_lease(&self) -> bool {
        self.object_ref.resource == "leases"
    }

    /// But for those of the Lease.
    pub fn is_write(&self) -> bool {
        ["create", "update", "patch", "delete"].contains(&&*self.verb) && !self.is_about_lease()
    }

    pub fn succeeded(&self) -> bool {
        (200..300).contains(&self.response_status.code)
    }
}

pub struct AuditLog {
    file: BufReader<File>,
    line: String,
}

impl AuditLog {
    pub fn open(path: impl AsRef<Path>) -> Self {
        Self { file: BufReader::new(File::open(path).unwrap()), line: String::new() }
    }

    /// The requests that have ended since the last call.
    pub fn news(&mut self) -> Vec<Request> {
        let mut requests = Vec::new();
        // The last line may be half written.
        while self.file.read_line(&mut self.line).unwrap() > 0 && self.line.ends_with('\n') {
            requests.push(serde_json::from_str(&std::mem::take(&mut self.line)).unwrap());
        }
        requests
    }
}
