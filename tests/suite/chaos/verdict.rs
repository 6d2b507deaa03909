//! What must never happen, judged from the API server's audit log alone.

use super::world::{ANCHORS, SQUATTER};
use crate::support::{audit::Request, text};
use k8s_openapi::jiff::{SignedDuration, Timestamp};
use std::{collections::HashMap, fmt};

/// How long a replica may write after it has sent a renewal, with the default Lease.
const TERM: SignedDuration = SignedDuration::from_secs(4);
/// A request that had passed its last check when its process froze leaves when that runs again.
const AFTER_THAW: SignedDuration = SignedDuration::from_millis(500);

#[derive(Default)]
pub struct Verdict {
    pub violations: Vec<String>,
    /// The rest shows that the rules had something to judge.
    pub writes: usize,
    pub takeovers: usize,
    pub refused_late_writes: usize,
    pub member_lists: usize,
    pub skewed_renewals: usize,
}

impl fmt::Display for Verdict {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { writes, takeovers, refused_late_writes, member_lists, .. } = self;
        write!(
            f,
            "{writes} writes, {takeovers} takeovers, {refused_late_writes} late writes refused, {member_lists} member lists"
        )
    }
}

impl Request {
    /// The process, and when its proxy got the request.
    pub fn sender(&self) -> (&str, Timestamp) {
        let (sender, sent) = self.user_agent.split_once(' ').expect("the proxy has stamped it");
        (sender, sent.parse().unwrap())
    }

    fn describe(&self) -> String {
        format!("{} {} by {}", self.verb, self.uri, self.user_agent)
    }
}

pub fn judge(requests: &[Request], thaws: &[(String, Timestamp)]) -> Verdict {
    let mut verdict = Verdict::default();
    let is_claim =
        |request: &&Request| request.is_about_lease() && request.request_object.is_object() && request.succeeded();
    let mut claims: Vec<_> = requests.iter().filter(is_claim).collect();
    claims.sort_by_key(|claim| claim.answered);
    verdict.judge_claims(&claims);

    let writes: Vec<_> = requests.iter().filter(|request| request.is_write()).collect();
    verdict.writes = writes.len();
    verdict.judge_terms(&writes, &claims, thaws);
    verdict.judge_order(&writes);
    writes.iter().for_each(|write| verdict.judge_content(write));
    verdict
}

impl Verdict {
    /// The Lease changes hands only when it was handed over, or its holder's Term has run out.
    fn judge_claims(&mut self, claims: &[&Request]) {
        for [before, after] in claims.array_windows().filter(|[a, b]| a.sender().0 != b.sender().0) {
            self.takeovers += 1;
            let handed_over = before.request_object["spec"]["holderIdentity"] == "";
            if !handed_over && after.answered < before.sender().1 + TERM {
                self.violations
                    .push(format!("{} took the Lease in the Term of {}", after.user_agent, before.user_agent));
            }
        }
        let is_skewed = |claim: &&&Request| {
            let claimed: Result<Timestamp, _> = text(&claim.request_object["spec"]["renewTime"]).parse();
            claimed.is_ok_and(|claimed| claimed.duration_since(claim.received).abs().as_mins() > 30)
        };
        self.skewed_renewals = claims.iter().filter(is_skewed).count();
    }

    /// A write is sent only by the last replica to have claimed the Lease.
    fn judge_terms(&mut self, writes: &[&Request], claims: &[&Request], thaws: &[(String, Timestamp)]) {
        for write in writes {
            let (sender, sent) = write.sender();
            let holder =
                claims[..claims.partition_point(|claim| claim.answered <= sent)].last().map(|claim| claim.sender().0);
            let was_frozen =
                thaws.iter().any(|(frozen, thaw)| frozen == sender && (*thaw..*thaw + AFTER_THAW).contains(&sent));
            if holder != Some(sender) && !was_frozen {
                self.violations.push(format!("{} was sent in the Term of {holder:?}", write.describe()));
            }
        }
    }

    /// No write changes an object that another replica has written since it was sent. A late create can change nothing.
    fn judge_order(&mut self, writes: &[&Request]) {
        let mut successes = HashMap::<_, Vec<&Request>>::new();
        for write in writes {
            let ((sender, sent), object) = (write.sender(), &write.object_ref);
            let earlier = successes.entry((&object.resource, &object.namespace, &object.name)).or_default();
            // Of two that the API server has at once, the log does not tell which was stored first.
            let successor = earlier
                .iter()
                .rev()
                .take_while(|it| it.answered > sent)
                .find(|it| it.sender().0 != sender && it.sender().1 > sent && it.answered <= write.received);
            match successor {
                Some(_) if !write.succeeded() => self.refused_late_writes += 1,
                Some(last) if write.verb != "create" => self.violations.push(format!(
                    "{}, received at {}, overwrote {}, answered at {}",
                    write.describe(),
                    write.received,
                    last.user_agent,
                    last.answered
                )),
                _ if write.succeeded() => earlier.push(write),
                _ => {}
            }
        }
    }

    /// Users' objects and Secrets stay as they are, and a member list is whole, whether the write got through or not.
    fn judge_content(&mut self, write: &Request) {
        let (object, name) = (&write.object_ref, &*write.object_ref.name);
        let must_stay = match &*object.resource {
            "varnishclusters" => object.subresource != "status",
            "pods" => !name.starts_with("cache-varnish-"),
            "secrets" => write.verb != "create",
            _ => name.ends_with("-vcl") || name == SQUATTER,
        };
        if must_stay && write.succeeded() && !write.uri.contains("dryRun=All") {
            self.violations.push(format!("{} has changed what must stay", write.describe()));
        }
        if let Some(list) =
            write.request_object["data"]["document.json"].as_str().filter(|_| name.ends_with(".backends"))
        {
            self.member_lists += 1;
            let groups = serde_json::from_str::<serde_json::Value>(list).unwrap()["groups"].take();
            let is_whole =
                |group: &serde_json::Value| ANCHORS.iter().all(|anchor| group["members"].to_string().contains(anchor));
            if !groups.as_object().is_some_and(|groups| !groups.is_empty() && groups.values().all(is_whole)) {
                self.violations.push(format!("{} has a partial list: {list}", write.describe()));
            }
        }
    }
}

#[test]
fn a_takeover_within_a_term_a_write_outside_one_and_an_overwrite_are_noticed() {
    let request = |sender: &str, second: i64, resource: &str| {
        let (at, body) =
            (Timestamp::from_second(second).unwrap(), serde_json::json!({"spec": {"holderIdentity": sender}}));
        let mut request =
            Request { verb: "patch".into(), request_object: body, received: at, answered: at, ..Request::default() };
        (request.user_agent, request.object_ref.resource, request.response_status.code) =
            (format!("{sender} {at}"), resource.into(), 200);
        request
    };
    let violations = |takeover, write| {
        judge(&[request("a", 0, "leases"), request("b", takeover, "leases"), request("a", write, "services")], &[])
            .violations
    };
    assert_eq!(violations(5, 3), [""; 0]);
    assert!(violations(3, 2)[0].contains("took the Lease") && violations(5, 6)[0].contains("was sent in the Term"));

    let at = |second| Timestamp::from_second(second).unwrap();
    let overwrites = |received| {
        let late = Request { received: at(received), answered: at(9), ..request("a", 3, "services") };
        let successor = Request { answered: at(7), ..request("b", 6, "services") };
        judge(&[request("a", 0, "leases"), request("b", 5, "leases"), successor, late], &[]).violations.len()
    };
    assert_eq!([overwrites(8), overwrites(5)], [1, 0]);
}
