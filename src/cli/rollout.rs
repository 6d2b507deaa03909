use super::shared::{output::Output, remote::Connection};
use crate::{
    api::{
        Kind,
        exchange::{Plan, RevisionId},
        names,
        vcl::Request,
    },
    reconcile::grant,
};
use anyhow::{Context, anyhow, bail};
use serde_json::json;
use std::time::Duration;
use tokio::time::{Instant, sleep};

const PATIENCE: Duration = Duration::from_secs(15);

#[derive(clap::Args)]
pub struct Rollout {
    /// The cluster
    name: String,
    /// As `status` lists them, or its first characters; if absent, the one under way, and for undo the one before
    revision: Option<String>,
    #[command(flatten)]
    connection: Connection,
    #[command(flatten)]
    output: Output,
}

impl Rollout {
    pub fn execute(self, request: Request) -> anyhow::Result<()> {
        self.connection.run(async |remote| {
            let (key, annotation) = (remote.key(&self.name), request.annotation());
            let plan_key = remote.key(&names::plan(&self.name));
            let (cluster, plan) = tokio::join!(remote.cluster(&self.name), remote.document::<Plan>(&plan_key));
            let mut plan = cluster.map(|_| plan)?.with_context(|| format!("cannot read the ConfigMap {plan_key}"))?;
            let id = self.choose(request, &plan)?;
            grant(&mut plan, request, &id).map_err(|why| anyhow!("revision {id}: {why}"))?;
            let patch = json!({"metadata": {"annotations": {annotation: id}}});
            remote
                .send(http::Method::PATCH, &Kind::VarnishCluster.path(&key), "application/merge-patch+json", &patch)
                .await?;

            let deadline = Instant::now() + PATIENCE;
            while !remote.cluster(&self.name).await?["metadata"]["annotations"][annotation].is_null() {
                if Instant::now() > deadline {
                    bail!("no operator has acted on it yet; the request stays, as the annotation {annotation}");
                }
                sleep(Duration::from_millis(20)).await;
            }
            // The operator takes off an abort that came too late as well.
            if request == Request::Abort
                && remote.document::<Plan>(&plan_key).await.is_some_and(|it| it.stable.as_ref() == Some(&id))
            {
                bail!("revision {id} had reached all pods by then; undo goes back to the one before");
            }
            let what = if request == Request::Abort { "is taken off all pods" } else { "goes to all pods" };
            self.output
                .show(&json!({"cluster": key.to_string(), "revision": id}), || format!("{key}: revision {id} {what}\n"))
        })
    }

    fn choose(&self, request: Request, plan: &Plan) -> anyhow::Result<RevisionId> {
        let Some(start) = &self.revision else {
            return match (request, &plan.candidate) {
                (Request::Undo, Some(_)) => plan.stable.clone().context("there is no good revision to go back to"),
                (Request::Undo, None) => plan.earlier.first().cloned().context("there is no earlier revision"),
                (_, candidate) => {
                    candidate.as_ref().map(|it| it.revision.clone()).context("no revision is being rolled out")
                }
            };
        };
        match plan.revisions.iter().filter(|revision| revision.id.0.starts_with(start)).collect::<Vec<_>>()[..] {
            [only] => Ok(only.id.clone()),
            [] => bail!("no revision begins with {start}; `status` lists them"),
            _ => bail!("several revisions begin with {start}"),
        }
    }
}
