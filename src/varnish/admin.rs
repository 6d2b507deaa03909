//! A client for varnishd's admin CLI. Replies are judged by their status, never by their wording.

use serde_json::Value;
use std::{collections::HashMap, io, net::SocketAddr, time::Duration};
use tokio::{
    io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt},
    net::TcpStream,
    time::timeout,
};

/// Every connection blocks while any of them compiles, and a large VCL under a CPU limit takes long.
const TIMEOUT: Duration = Duration::from_secs(300);
const MAX_REPLY: usize = 32 << 20;

pub mod status {
    pub const PARAMETER: u16 = 106;
    pub const AUTHENTICATE: u16 = 107;
    pub const OK: u16 = 200;
    /// Cut at `cli_limit`.
    pub const TRUNCATED: u16 = 201;
    pub const CANNOT: u16 = 300;
    pub const CHILD_DIED: u16 = 400;
}

#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// The connection is of no further use.
    #[error(transparent)]
    Io(#[from] io::Error),
    #[error("varnishd answered {status}: {text}")]
    Refused { status: u16, text: String },
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Version {
    /// Such as `9.0.2`.
    pub number: String,
    pub revision: String,
}

impl Version {
    /// From a line such as `varnish-9.0.2 revision dc27a2d`, or `varnish-plus-6.0.13r6 revision …`.
    pub fn of_banner(banner: &str) -> Self {
        let (product, revision) = banner.lines().find_map(|line| line.split_once(" revision ")).unwrap_or_default();
        Self {
            number: product.trim_start_matches(|c: char| !c.is_ascii_digit()).to_owned(),
            revision: revision.trim().to_owned(),
        }
    }

    pub fn has_tls(&self) -> bool {
        self.number.split('.').next().and_then(|major| major.parse::<u32>().ok()).is_some_and(|major| major >= 9)
    }

    /// Such as `9.0`.
    pub fn series(&self) -> String {
        self.number.split('.').take(2).collect::<Vec<_>>().join(".")
    }
}

#[derive(Debug, serde::Deserialize)]
pub struct LoadedVcl {
    pub name: String,
    /// `active`, `available` or `discarded`.
    pub status: String,
}

pub struct Admin<Stream = TcpStream> {
    stream: Stream,
    pub version: Version,
}

impl<Stream: AsyncRead + AsyncWrite + Unpin> Admin<Stream> {
    pub async fn over(stream: Stream, secret: &[u8]) -> Result<Self, Error> {
        let mut admin = Self { stream, version: Version::default() };
        let banner = match admin.reply().await {
            Err(Error::Refused { status: status::AUTHENTICATE, text }) => {
                let challenge = text.lines().next().unwrap_or_default().as_bytes();
                let proof =
                    ring::digest::digest(&ring::digest::SHA256, &[challenge, b"\n", secret, challenge, b"\n"].concat());
                admin.run(&["auth", &hex::encode(proof)]).await?
            }
            greeting => greeting?,
        };
        admin.version = Version::of_banner(&banner);
        Ok(admin)
    }

    pub async fn run(&mut self, words: &[&str]) -> Result<String, Error> {
        let line = words.iter().map(|word| quote(word)).collect::<Vec<_>>().join(" ") + "\n";
        self.stream.write_all(line.as_bytes()).await?;
        self.reply().await
    }

    async fn reply(&mut self) -> Result<String, Error> {
        let read = async {
            let mut header = [0; 13];
            self.stream.read_exact(&mut header).await?;
            let (status, length) = parse_header(&header).ok_or_else(|| io::Error::other("not a reply of varnishd"))?;
            let mut body = vec![0; length + 1];
            self.stream.read_exact(&mut body).await?;
            io::Result::Ok((status, String::from_utf8_lossy(&body[..length]).into_owned()))
        };
        match timeout(TIMEOUT, read).await.map_err(io::Error::from)?? {
            (status::OK | status::TRUNCATED, text) => Ok(text),
            (status, text) => Err(Error::Refused { status, text }),
        }
    }
}

impl Admin {
    pub async fn connect(address: SocketAddr, secret: &[u8]) -> Result<Self, Error> {
        let stream = TcpStream::connect(address).await?;
        stream.set_nodelay(true)?;
        Self::over(stream, secret).await
    }

    /// Returns when varnishd hangs up. It says nothing unasked.
    pub async fn closed(&self) {
        _ = self.stream.peek(&mut [0]).await;
    }

    /// What follows the version, the command and the time in a reply to `-j`.
    async fn run_json(&mut self, words: &[&str]) -> Result<Vec<Value>, Error> {
        let reply: Vec<Value> = serde_json::from_str(&self.run(words).await?).map_err(io::Error::from)?;
        Ok(reply.into_iter().skip(3).collect())
    }

    pub async fn child_runs(&mut self) -> Result<bool, Error> {
        Ok(self.run_json(&["status", "-j"]).await?.first().is_some_and(|state| state == "running"))
    }

    /// Its process ID. None while it does not run, and on a Varnish that does not tell.
    pub async fn child(&mut self) -> Result<Option<u64>, Error> {
        match self.run_json(&["pid", "-j"]).await {
            Err(Error::Refused { .. }) => Ok(None),
            pids => Ok(pids?.first().and_then(|pids| pids["worker"].as_u64())),
        }
    }

    pub async fn vcls(&mut self) -> Result<Vec<LoadedVcl>, Error> {
        Ok(serde_json::from_value(self.run_json(&["vcl.list", "-j"]).await?.into()).map_err(io::Error::from)?)
    }

    /// A parameter's value, and its default.
    pub async fn parameter(&mut self, name: &str) -> Result<[String; 2], Error> {
        let shown = self.run_json(&["param.show", "-j", name]).await?;
        Ok(["value", "default"].map(|field| {
            shown
                .first()
                .map(|shown| shown[field].as_str().map_or_else(|| shown[field].to_string(), Into::into))
                .unwrap_or_default()
        }))
    }

    /// Whether each backend of `vcl` is healthy, leaving out those that were marked sick by hand.
    pub async fn probed_health(&mut self, vcl: &str) -> Result<HashMap<String, bool>, Error> {
        // The JSON of this command differs between versions; the table's words do not.
        let table = self.run(&["backend.list", &format!("{vcl}.*")]).await?;
        let row = |line: &str| {
            let mut columns = line.split_whitespace();
            let name = columns.next()?.strip_prefix(vcl)?.strip_prefix('.')?;
            let marked = columns.next()? == "sick";
            (!marked).then(|| (name.to_owned(), !columns.any(|word| word.eq_ignore_ascii_case("sick"))))
        };
        Ok(table.lines().filter_map(row).collect())
    }
}

/// `200 19      \n`
fn parse_header(header: &[u8]) -> Option<(u16, usize)> {
    let (status, length) = str::from_utf8(header).ok()?.split_once(' ')?;
    Some((status.parse().ok()?, length.trim().parse().ok().filter(|length| *length <= MAX_REPLY)?))
}

/// Makes any text one argument, with quotes only where it must: Varnish 7.1 refuses two quoted words in a row.
fn quote(word: &str) -> String {
    if !word.is_empty() && word.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"._-=!~^/".contains(&byte)) {
        return word.to_owned();
    }
    format!("\"{}\"", word.replace('\\', "\\\\").replace('"', "\\\"").replace('\n', "\\n").replace('\r', "\\r"))
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::prelude::*;

    #[test]
    fn text_stays_one_argument() {
        assert_eq!(
            [quote("vcl.use"), quote(""), quote("<<"), quote("a \"b\"\\\nstop")],
            ["vcl.use", "\"\"", "\"<<\"", r#""a \"b\"\\\nstop""#]
        );
    }

    #[test]
    fn a_header_that_is_not_varnishs_or_is_too_large_is_refused() {
        assert_eq!(parse_header(b"200 19      \n"), Some((200, 19)));
        assert_eq!([parse_header(b"HTTP/1.1 400 "), parse_header(b"200 99999999\n")], [None, None]);
    }

    #[test]
    fn the_version_comes_from_the_banner() {
        let version = Version::of_banner("Linux,6.1,x86_64\nvarnish-9.0.2 revision dc27\n");
        assert_eq!((&*version.number, &*version.series(), &*version.revision), ("9.0.2", "9.0", "dc27"));
    }

    proptest! {
        #![proptest_config(crate::seeded(500))]

        #[test]
        fn any_header_is_refused_or_within_the_limit(header in "[0-9 +\né-]{0,13}", noise: [u8; 13]) {
            for header in [header.as_bytes(), &noise] {
                prop_assert!(parse_header(header).is_none_or(|(_, length)| length <= MAX_REPLY));
            }
        }

        #[test]
        fn any_banner_gives_a_number_or_none(banner in "(varnish-| revision |[0-9.\né-]){0,12}") {
            let version = Version::of_banner(&banner);
            prop_assert!(version.number.chars().take(1).all(|c| c.is_ascii_digit()));
            prop_assert!(version.number.starts_with(&version.series()));
        }

        #[test]
        fn any_text_is_one_word_on_one_line(word in r#"[a"\\ \n\r\t<é]{0,12}"#) {
            let quoted = quote(&word);
            // The escapes that we use mean the same in JSON.
            let read = serde_json::from_str(&quoted.replace('\t', "\\t")).unwrap_or(quoted.clone());
            prop_assert!(read == word && !quoted.contains(['\n', '\r']));
        }
    }
}
