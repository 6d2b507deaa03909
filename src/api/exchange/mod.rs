//! What operator and pods tell each other through ConfigMaps: JSON documents with a format version.
//!
//! Agents outlive operator upgrades. So readers ignore fields that they do not know, and [`FORMAT`] changes only
//! when an old reader would get something wrong. A reader keeps what it has when it meets another format.

mod backends;
mod plan;
mod report;
mod settings;

pub use backends::{Backends, DEFAULT_GROUP, Group, Host, MAX_PARTS, Member, Policy, usual_port};
pub use plan::{Candidate, Halt, Plan, Progress, REVISION_SLOTS, Revision, RevisionId, Source};
pub use report::{AGENT_LEVEL, Failure, Judgement, Lookup, Mode, Outcome, Presence, Report, Tally};
pub use settings::Settings;

use serde::{Deserialize, Serialize, de::DeserializeOwned};

pub const FORMAT: u32 = 1;
/// The ConfigMap key of a plan or a backends part. Reports have the pod's UID as their key.
pub const DOCUMENT: &str = "document.json";

#[derive(Debug, thiserror::Error)]
pub enum DecodeError {
    #[error("it has format {0}, and this version reads format {FORMAT}")]
    Format(u32),
    #[error("it does not parse: {0}")]
    Syntax(#[from] serde_json::Error),
}

pub fn encode<T: Serialize>(document: &T) -> String {
    #[derive(Serialize)]
    struct Versioned<'a, T> {
        format: u32,
        #[serde(flatten)]
        document: &'a T,
    }
    serde_json::to_string(&Versioned { format: FORMAT, document }).expect("documents have only string keys")
}

pub fn decode<T: DeserializeOwned>(text: &str) -> Result<T, DecodeError> {
    #[derive(Deserialize)]
    struct Version {
        format: u32,
    }
    match serde_json::from_str::<Version>(text)?.format {
        FORMAT => Ok(serde_json::from_str(text)?),
        other => Err(DecodeError::Format(other)),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::prelude::*;
    use serde_json::Value;

    fn opens_whole<T: Serialize + DeserializeOwned>(stored: &str) {
        let again = encode(&decode::<T>(stored).unwrap());
        assert_eq!(serde_json::from_str::<Value>(&again).unwrap(), serde_json::from_str::<Value>(stored).unwrap());
    }

    #[test]
    fn documents_of_format_1_open_whole() {
        opens_whole::<Plan>(include_str!("../../../tests/data/format-1/plan.json"));
        opens_whole::<Plan>(include_str!("../../../tests/data/format-1/plan-in-rollout.json"));
        opens_whole::<Backends>(include_str!("../../../tests/data/format-1/backends.json"));
        opens_whole::<Report>(include_str!("../../../tests/data/format-1/report-in-rollout.json"));
        opens_whole::<Report>(include_str!("../../../tests/data/format-1/report.json"));
    }

    #[test]
    fn unknown_fields_pass_and_an_unknown_format_does_not() {
        assert_eq!(decode::<Plan>(r#"{"format": 1, "later": true}"#).unwrap(), Plan::default());
        assert!(matches!(decode::<Plan>(r#"{"format": 2, "stable": 7}"#), Err(DecodeError::Format(2))));
    }

    proptest! {
        #![proptest_config(crate::seeded(500))]

        #[test]
        fn any_damage_to_a_document_is_an_error_or_another_document(at: prop::sample::Index, cut in 0..9_usize, junk in r#"[0-9"{}\[\],:-]{0,3}"#) {
            let mut text = include_str!("../../../tests/data/format-1/backends.json").to_owned();
            let at = at.index(text.len() - cut);
            text.replace_range(at..at + cut, &junk);
            if let Ok(backends) = decode::<Backends>(&text) {
                prop_assert_eq!(decode::<Backends>(&encode(&backends)).unwrap(), backends);
            }
        }
    }
}
