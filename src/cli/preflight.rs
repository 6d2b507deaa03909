use super::{
    diff::children::surroundings,
    shared::{
        offline::{self, Images},
        output::{GREEN, Output, RED, YELLOW, paint},
        remote::{Connection, Remote, query},
    },
};
use crate::{
    api::{Key, Kind, advice, crd, names, spec::UpdateType},
    manifests::workload,
    reconcile::Wanted,
};
use futures::future::join_all;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use std::process::ExitCode;

const OLDEST_MINOR: u32 = 30;
/// The chart grants these.
const RULES: &str = include_str!("../../deploy/chart/rules.yaml");

#[derive(clap::Args)]
pub struct Preflight {
    /// The operator's, as NAMESPACE/NAME; if absent, that of each installation that is found
    #[arg(long, value_name = "ACCOUNT")]
    service_account: Option<String>,
    #[command(flatten)]
    connection: Connection,
    #[command(flatten)]
    output: Output,
    #[command(flatten)]
    images: Images,
}

#[derive(Serialize)]
struct Line {
    /// `ok`, `note` or `fail`.
    result: &'static str,
    subject: &'static str,
    message: String,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Rule {
    api_groups: [String; 1],
    resources: Vec<String>,
    verbs: Vec<String>,
}

type Found = anyhow::Result<Vec<(&'static str, String)>>;

impl Preflight {
    pub fn execute(self) -> anyhow::Result<ExitCode> {
        self.connection.run(async |remote| {
            let version = remote.at("/version").await?.unwrap_or_default();
            let (crd, rights, takeover) =
                tokio::join!(definition(&remote), self.rights(&remote), self.takeover(&remote));
            let mut lines = Vec::new();
            for (subject, found) in
                [("Kubernetes", kubernetes(&version)), ("CRD", crd), ("Permissions", rights), ("Takeover", takeover)]
            {
                let found = found.unwrap_or_else(|error| vec![("fail", format!("cannot be checked: {error:#}"))]);
                lines.extend(found.into_iter().map(|(result, message)| Line { result, subject, message }));
            }
            self.output.show(&lines, || {
                let colour = |result| {
                    [("ok", GREEN), ("note", YELLOW)].into_iter().find(|it| it.0 == result).map_or(RED, |it| it.1)
                };
                lines
                    .iter()
                    .map(|it| {
                        format!(
                            "{} {}: {}\n",
                            paint(colour(it.result), &format!("{:4}", it.result)),
                            it.subject,
                            it.message
                        )
                    })
                    .collect()
            })?;
            Ok(if lines.iter().any(|line| line.result == "fail") { ExitCode::FAILURE } else { ExitCode::SUCCESS })
        })
    }

    async fn rights(&self, remote: &Remote) -> Found {
        let selector = query("app.kubernetes.io/name=varnish-operator");
        let found = remote.items(&format!("/apis/apps/v1/deployments?labelSelector={selector}")).await?;
        let describe = |deployment: &Value| {
            let (pod, namespace) =
                (&deployment["spec"]["template"]["spec"], deployment["metadata"]["namespace"].as_str()?);
            Some((format!("{namespace}/{}", pod["serviceAccountName"].as_str()?), pod["containers"][0]["env"].clone()))
        };
        let mut installations: Vec<_> = found.iter().filter_map(describe).collect();
        if let Some(account) = &self.service_account {
            let env = installations.into_iter().find(|(used, _)| used == account).map_or(json!([]), |(_, env)| env);
            installations = vec![(account.clone(), env)];
        }
        let (rules, mut lines) = (serde_saphyr::from_str::<Vec<Rule>>(RULES)?, Vec::new());
        for (account, env) in &installations {
            let (home, name) =
                account.split_once('/').ok_or_else(|| anyhow::anyhow!("give the account as NAMESPACE/NAME"))?;
            let setting =
                |name: &str| env.as_array()?.iter().rfind(|variable| variable["name"] == name)?["value"].as_str();
            let mut needs = Vec::new();
            for namespace in setting("WATCH_NAMESPACES").unwrap_or_default().split(',') {
                for Rule { api_groups: [group], resources, verbs } in &rules {
                    needs.extend(
                        resources.iter().flat_map(|resource| {
                            verbs.iter().map(move |verb| [&**verb, group, resource, namespace, ""])
                        }),
                    );
                }
            }
            let lease = setting("LEASE_NAME").unwrap_or(crate::leader::LEASE_NAME);
            needs.extend(
                ["get", "watch", "patch", "create"].map(|verb| [verb, "coordination.k8s.io", "leases", home, lease]),
            );
            needs.extend(
                ["list", "watch"]
                    .map(|verb| [verb, "", "nodes", "", ""])
                    .into_iter()
                    .filter(|_| setting("WATCH_NODES") != Some("false")),
            );
            let webhook = setting("WEBHOOKS_NAME").filter(|_| setting("WEBHOOKS_ENABLED") == Some("true"));
            let own = webhook.map(|name| crate::webhook::objects(&Key::new(home, name)));
            for (kind, key) in own.iter().flatten() {
                let group = if *kind == Kind::Secret { "" } else { "admissionregistration.k8s.io" };
                needs.extend(
                    ["list", "watch", "patch"].map(|verb| [verb, group, kind.plural(), key.namespace(), key.name()]),
                );
            }
            let user = format!("system:serviceaccount:{home}:{name}");
            let groups = [
                "system:authenticated".into(),
                "system:serviceaccounts".into(),
                format!("system:serviceaccounts:{home}"),
            ];
            let ask = |[verb, group, resource, namespace, name]: &[&str; 5]| {
                let (resource, subresource) = resource.split_once('/').unwrap_or((resource, ""));
                let attributes = json!({"verb": verb, "group": group, "resource": resource, "subresource": subresource, "namespace": namespace, "name": name});
                remote.may(Some((&user, &groups)), attributes)
            };
            let answers = join_all(needs.iter().map(ask))
                .await
                .into_iter()
                .collect::<Result<Vec<_>, _>>()
                .map_err(anyhow::Error::msg)?;
            let lacking: Vec<_> = needs
                .iter()
                .zip(answers)
                .filter(|(_, may)| !may)
                .map(|([verb, _, resource, namespace, _], _)| {
                    format!("{verb} {resource}{}{namespace}", if namespace.is_empty() { "" } else { " in " })
                })
                .collect();
            lines.push(match lacking[..] {
                [] => ("ok", format!("{account} has all {} that the operator needs", needs.len())),
                _ => ("fail", format!("{account} may not {}; upgrade the chart", lacking.join(", "))),
            });
        }
        lines.extend(
            installations
                .is_empty()
                .then(|| ("note", "the operator is not installed yet; its chart grants what it needs".into())),
        );
        Ok(lines)
    }

    async fn takeover(&self, remote: &Remote) -> Found {
        let mut lines = Vec::new();
        for sort in ["mutating", "validating"] {
            let all =
                remote.items(&format!("/apis/admissionregistration.k8s.io/v1/{sort}webhookconfigurations")).await?;
            let blocks = |hook: &Value| {
                hook["failurePolicy"] == "Fail" && hook["rules"].to_string().contains(Kind::VarnishCluster.plural())
            };
            for found in all.iter().filter(|it| it["webhooks"].as_array().is_some_and(|hooks| hooks.iter().any(blocks)))
            {
                let name = found["metadata"]["name"].as_str().unwrap_or_default();
                lines.push(("note", format!("the {sort} webhook {name} refuses every change once its server is gone; if it is the Go operator's, delete it then")));
            }
        }
        let selector = format!("{}={}", names::COMPONENT, names::component::VARNISH);
        let sets = remote.list(Kind::StatefulSet, "", &selector).await?;
        let theirs: Vec<_> = sets.iter().filter(|set| workload::is_legacy(set)).map(|set| &set["metadata"]).collect();
        let is_theirs =
            |cluster: &&Value| theirs.iter().any(|set| set["labels"][names::UID] == cluster["metadata"]["uid"]);
        let clusters = remote.list(Kind::VarnishCluster, "", "").await?;
        lines.extend(
            join_all(clusters.iter().filter(is_theirs).map(|cluster| self.adoption(remote, cluster)))
                .await
                .into_iter()
                .flatten(),
        );
        lines.extend(theirs.is_empty().then(|| ("ok", "no cluster has the Go operator's pod template".into())));
        Ok(lines)
    }

    async fn adoption(&self, remote: &Remote, stored: &Value) -> Vec<(&'static str, String)> {
        let (record, cluster) = match offline::record(stored) {
            Ok(parsed) => parsed,
            Err(cause) => {
                return vec![("fail", format!("{}: {cause}; it would be left as it is", stored["metadata"]["name"]))];
            }
        };
        let (cache, platform) = surroundings(remote, &[&cluster], self.images.platform()).await;
        let wanted = Wanted::of(&cache, &platform, &record, &cluster, false);
        let (manifests, mut created, mut updated) = (wanted.manifests(&cluster), Vec::new(), Vec::new());
        for (manifest, live) in
            manifests.iter().zip(join_all(manifests.iter().map(|it| remote.get(it.kind, &it.key))).await)
        {
            if matches!(live, Ok(None)) { &mut created } else { &mut updated }.push(format!(
                "{} {}",
                manifest.kind,
                manifest.key.name()
            ));
        }
        let renewal = match cluster.spec.update_strategy.r#type {
            UpdateType::OnDelete => "delete them".to_owned(),
            _ => format!("annotate the cluster with {}", names::RESTART),
        };
        let image = Some(&cluster.spec.varnish.image)
            .filter(|image| !image.is_empty())
            .unwrap_or(&wanted.workload.default_image);
        let notes = [
            format!("no pod restarts until you {renewal}; new pods run {image}, and may no longer read all Secrets"),
            format!("adopts {}", updated.join(", ")),
            format!("creates {}, and its published ConfigMaps", created.join(", ")),
        ];
        let released = cluster.spec.vcl.iter().map(|vcl| {
            format!("the ConfigMap {} becomes yours, and no longer goes with the cluster", vcl.config_map_name)
        });
        let all = notes
            .into_iter()
            .chain(released)
            .chain(advice::warnings(&cluster).into_iter().map(|problem| problem.message));
        all.map(|note| ("note", format!("{}: {note}", cluster.key))).collect()
    }
}

fn kubernetes(version: &Value) -> Found {
    // Some vendors add a sign to it.
    let minor: u32 = version["minor"].as_str().unwrap_or_default().trim_end_matches('+').parse()?;
    let name = version["gitVersion"].as_str().unwrap_or_default();
    Ok(vec![if minor >= OLDEST_MINOR {
        ("ok", name.into())
    } else {
        ("fail", format!("{name} is older than 1.{OLDEST_MINOR}"))
    }])
}

async fn definition(remote: &Remote) -> Found {
    let Some(installed) =
        remote.at(&format!("/apis/apiextensions.k8s.io/v1/customresourcedefinitions/{}", crd::NAME)).await?
    else {
        return Ok(vec![("note", "it is not installed yet; the chart brings it".into())]);
    };
    let version = Kind::VarnishCluster.resource().version;
    let served = installed["spec"]["versions"]
        .as_array()
        .into_iter()
        .flatten()
        .find(|it| it["name"] == version && it["served"] == true);
    Ok(vec![match served.map(|served| crd::first_missing_in(&served["schema"]["openAPIV3Schema"])) {
        None => ("fail", format!("it does not serve {version}; run: {}", crd::UPGRADE)),
        Some(Some(field)) => {
            ("fail", format!("it is the Go operator's or an older one, and lacks {field}; run: {}", crd::UPGRADE))
        }
        Some(None) if installed["status"]["storedVersions"] != json!([version]) => (
            "fail",
            format!("it has stored {}, and this release knows only {version}", installed["status"]["storedVersions"]),
        ),
        Some(None) => ("ok", format!("{version}, with every field of this release")),
    }])
}
