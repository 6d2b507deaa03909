//! Reads a group's file. One bad member refuses it whole: a partial list would send all traffic to a few.

use crate::feed::{Feed, MAX_MEMBERS, Target};

/// Varnish's own limit on the name of a backend.
const MAX_NAME: usize = 127;

pub fn parse(text: &str) -> Result<Feed, String> {
    let feed: Feed = serde_json::from_str(text).map_err(|error| error.to_string())?;
    if feed.members.len() > MAX_MEMBERS {
        return Err(format!("more than {MAX_MEMBERS} members"));
    }
    if let Some(member) = feed.members.iter().find(|member| !is_valid(member)) {
        return Err(format!("the member {:?} has a bad name, host or weight", member.name));
    }
    let connection = &feed.tuning.connection;
    let path = connection.probe.as_ref().and_then(|probe| probe.path.as_ref());
    let server_name = connection.tls.as_ref().and_then(|tls| tls.server_name.as_ref());
    let bad_word =
        [connection.host_header.as_ref(), path, server_name].into_iter().flatten().find(|text| !is_word(text));
    let mut names = feed.tuning.hash_header.iter().chain(feed.peers.as_ref().map(|peers| &peers.token));
    match bad_word.or_else(move || names.find(|name| !is_name(name))) {
        Some(text) => Err(format!("{text:?} cannot go into a request")),
        None => Ok(feed),
    }
}

fn is_valid(member: &Target) -> bool {
    is_name(&member.name) && is_word(&member.host) && (1e-9..1e18).contains(&member.weight)
}

fn is_name(text: &str) -> bool {
    (1..=MAX_NAME).contains(&text.len())
        && text.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_".contains(&byte))
}

fn is_word(text: &str) -> bool {
    text.bytes().all(|byte| byte.is_ascii_graphic())
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::prelude::*;
    use serde_json::{Value, json};

    fn file(tuning: Value, members: Vec<Value>) -> String {
        json!({"tuning": tuning, "members": members}).to_string()
    }

    fn member(name: &str, address: &str, weight: f64) -> Value {
        json!({"name": name, "address": address, "weight": weight})
    }

    #[test]
    fn one_bad_member_or_setting_refuses_the_file() {
        let good = member("a", "[fd00::1]:80", 1.0);
        assert_eq!(parse(&file(json!({}), vec![good.clone()])).unwrap().members.len(), 1);
        for bad in [member("b%s", "10.0.0.2:80", 1.0), member("b", "host:80", 1.0), member("b", "10.0.0.2:80", 0.0)] {
            assert!(parse(&file(json!({}), vec![good.clone(), bad])).is_err());
        }
        for tuning in
            [json!({"hostHeader": "a\r\nb: c"}), json!({"probe": {"path": "/ a"}}), json!({"hashHeader": "a:"})]
        {
            assert!(parse(&file(tuning, Vec::new())).unwrap_err().ends_with("cannot go into a request"));
        }
        assert!(parse(&file(json!({}), vec![good; MAX_MEMBERS + 1])).unwrap_err().contains("more than"));
    }

    proptest! {
        #![proptest_config(crate::seeded::seeded(500))]

        #[test]
        fn any_file_is_refused_or_read_whole(names in prop::collection::vec("a|b-1|é|%s|", 0..4), cut in 0..3_usize) {
            let text = file(json!({}), names.iter().map(|name| member(name, "10.0.0.1:80", 1.0)).collect());
            let is_sound = cut == 0 && names.iter().all(|name| name == "a" || name == "b-1");
            let read = parse(&text[..text.len() - cut]).ok();
            let read = read.map(|feed| feed.members.into_iter().map(|member| member.name).collect());
            prop_assert_eq!(read, is_sound.then_some(names));
        }
    }
}
