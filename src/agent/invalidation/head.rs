use crate::backends::feeds::FENCE_PATH;
use http::{HeaderName, request::Parts};
use percent_encoding::{AsciiSet, CONTROLS, percent_decode_str, percent_encode};
use serde::{Deserialize, Serialize};

const ESCAPED: &AsciiSet = &CONTROLS.add(b'%');
/// They are about the caller's connection, or announce a body.
const DROPPED: [&str; 8] =
    ["connection", "keep-alive", "content-length", "transfer-encoding", "te", "trailer", "expect", "upgrade"];

/// A request with no body as varnishd gets it, escaped to one line of ASCII.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Head(pub String);

impl Head {
    /// `token` is the header that has admitted it.
    pub fn of(request: &Parts, token: Option<&HeaderName>) -> Self {
        let mut bytes = format!("{} {} HTTP/1.1\r\n", request.method, request.uri).into_bytes();
        for (name, value) in
            request.headers.iter().filter(|(name, _)| !DROPPED.contains(&name.as_str()) && Some(*name) != token)
        {
            bytes.extend([name.as_ref(), &b": "[..], value.as_bytes(), b"\r\n"].concat());
        }
        // HTTP/1.0 needs none.
        if !request.headers.contains_key("host") {
            bytes.extend(b"host: \r\n");
        }
        Self(percent_encode(&bytes, ESCAPED).collect())
    }

    pub fn fence() -> Self {
        Self(format!("PURGE {FENCE_PATH} HTTP/1.1%0D%0Ahost: localhost%0D%0A"))
    }

    pub fn write_to(&self, out: &mut Vec<u8>) {
        out.extend(percent_decode_str(&self.0).chain(*b"\r\n"));
    }
}
