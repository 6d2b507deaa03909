//! `diff`. It writes nothing: every request is a read, a question or a dry run.

mod change;
pub(super) mod children;
mod dry_run;
mod fields;

use super::shared::{
    files::{Document, Files},
    offline::{self, Images},
    output::{Output, RED, YELLOW, paint},
    remote::{Connection, Remote},
};
use crate::{
    api::{Cluster, Key, Kind, advice, crd, schema},
    manifests::{overlay, remove_nulls},
    vcl::{BUILTIN_ENTRYPOINT, Source},
};
use change::Change;
use children::State;
use dry_run::{DryRun, Obstacle};
use futures::future::join_all;
use k8s_openapi::ByteString;
use serde::Serialize;
use serde_json::{Value, json};
use std::{
    collections::{BTreeSet, HashMap},
    process::ExitCode,
};

/// kubectl's. 1 means that there are differences.
const TROUBLE: u8 = 2;

#[derive(clap::Args)]
pub struct Diff {
    #[command(flatten)]
    files: Files,
    /// Under which name you will apply the files; if absent, that of whoever has applied each object before
    #[arg(long, value_name = "NAME")]
    field_manager: Option<String>,
    #[command(flatten)]
    connection: Connection,
    #[command(flatten)]
    output: Output,
    #[command(flatten)]
    images: Images,
}

#[derive(Default, Serialize)]
pub struct Outcome {
    changes: Vec<Change>,
    /// On pods and caches.
    effects: Vec<String>,
    errors: Vec<String>,
}

impl Outcome {
    fn error(message: String) -> Self {
        Self { errors: vec![message], ..Self::default() }
    }

    fn add(&mut self, other: Self) {
        self.changes.extend(other.changes);
        self.effects.extend(other.effects);
        self.errors.extend(other.errors);
    }
}

/// One of the user's objects.
struct Applied {
    before: Option<Value>,
    after: Value,
    obstacle: Option<Obstacle>,
}

impl Diff {
    pub fn execute(self) -> ExitCode {
        let shown = self.connection.run(async |remote| {
            let outcome = self.compare(&remote, &self.files.read(&remote.namespace)?).await?;
            self.output.show(&outcome, || {
                let effects = outcome.effects.iter().map(|effect| paint(YELLOW, &format!("# {effect}")) + "\n");
                outcome.changes.iter().map(Change::text).chain(effects).collect()
            })?;
            outcome.errors.iter().for_each(|error| anstream::eprintln!("{}", paint(RED, &format!("error: {error}"))));
            Ok(if outcome.errors.is_empty() { u8::from(!outcome.changes.is_empty()) } else { TROUBLE })
        });
        shown.inspect_err(|error| eprintln!("error: {error:#}")).unwrap_or(TROUBLE).into()
    }

    async fn compare(&self, remote: &Remote, documents: &[Document]) -> anyhow::Result<Outcome> {
        let (dry_run, mut outcome, mut applied) = (DryRun::new(remote), Outcome::default(), HashMap::new());
        let kind_of =
            |it: &Document| [Kind::VarnishCluster, Kind::ConfigMap, Kind::Secret].into_iter().find(|kind| it.is(*kind));
        let ours: Vec<_> = documents.iter().filter_map(|document| Some((kind_of(document)?, document))).collect();
        let place = |document: &Document| format!("{}:{}", document.file.name, document.line(&["kind"]));
        let unserved = |it: &Document| Some(format!("{}: this kind is not served: {}", place(it), it.wrong_kind()?));
        outcome.errors.extend(documents.iter().filter_map(unserved));
        anyhow::ensure!(
            !(ours.is_empty() && outcome.errors.is_empty()),
            "there is no VarnishCluster, ConfigMap or Secret in these files"
        );
        let mut clusters = Vec::new();
        for ((kind, document), result) in
            ours.iter().zip(join_all(ours.iter().map(|(kind, it)| self.apply(&dry_run, *kind, it))).await)
        {
            let place = place(document);
            let Ok(object) = result.map_err(|why| outcome.errors.push(format!("{place}: {why}"))) else { continue };
            outcome
                .errors
                .extend(object.obstacle.iter().filter(|it| is_unmet(it, documents)).map(|it| format!("{place}: {it}")));
            let key =
                Key::new(document.key().namespace(), object.after["metadata"]["name"].as_str().unwrap_or_default());
            let change = Change::of_object(*kind, &key, object.before.as_ref(), Some(&object.after));
            outcome
                .changes
                .extend(change.map(|it| Change { local: object.obstacle.as_ref().map(ToString::to_string), ..it }));
            if *kind == Kind::VarnishCluster { clusters.push(object) } else { _ = applied.insert((*kind, key), object) }
        }

        // Those that are not in the files, but use what is.
        for namespace in applied.keys().map(|(_, key)| key.namespace()).collect::<BTreeSet<_>>() {
            let listed = remote.list(Kind::VarnishCluster, namespace, "").await;
            outcome.effects.extend(
                listed.as_ref().err().map(|why| format!("other clusters in {namespace} may change too: {why}")),
            );
            let given: BTreeSet<_> = clusters.iter().map(|given| given.after["metadata"]["uid"].to_string()).collect();
            let others =
                listed.into_iter().flatten().filter(|live| !given.contains(&live["metadata"]["uid"].to_string()));
            clusters.extend(others.map(|live| Applied { before: Some(live.clone()), after: live, obstacle: None }));
        }
        join_all(clusters.iter().map(|it| self.consequences(&dry_run, it, &applied)))
            .await
            .into_iter()
            .for_each(|it| outcome.add(it));
        Ok(outcome)
    }

    async fn apply(&self, dry_run: &DryRun<'_>, kind: Kind, document: &Document) -> Result<Applied, String> {
        let (key, mut wanted) = (document.key(), document.value.clone());
        if !wanted["metadata"].is_object() {
            return Err("it has no metadata".into());
        }
        // What `kubectl get` has left in it.
        if let Some(it) = wanted["metadata"].as_object_mut() {
            it.retain(|name, _| !["managedFields", "resourceVersion", "uid"].contains(&&**name))
        }
        // A message about a Secret may quote it, and an apply does not own what `stringData` has set.
        if let Some(Value::Object(plain)) =
            wanted.as_object_mut().filter(|_| kind == Kind::Secret).and_then(|it| it.remove("stringData"))
        {
            for (name, value) in plain {
                let text = value.as_str().ok_or_else(|| format!("stringData.{name} must be a string"))?;
                overlay::merge(&mut wanted, &json!({"data": {name: ByteString(text.into())}}));
            }
        }
        let before = dry_run.remote.get(kind, &key).await.map_err(|error| error.to_string())?;
        let manager =
            self.field_manager.as_deref().or(before.as_ref().and_then(fields::usual_manager)).unwrap_or("kubectl");
        match dry_run.write(kind, &key, &wanted, before.as_ref(), manager).await {
            Ok(after) => Ok(Applied { before, after, obstacle: None }),
            Err(Obstacle::Refused(_)) if kind == Kind::Secret => {
                Err(format!("the API server refuses the Secret {key}"))
            }
            Err(Obstacle::Refused(why)) => Err(why),
            Err(obstacle) => {
                let mut after = before.clone().unwrap_or_else(|| offline::as_stored(&wanted));
                before.as_ref().inspect(|live| fields::remove_unwanted(&mut after, live, manager, &wanted));
                json_patch::merge(&mut after, &wanted);
                remove_nulls(&mut after);
                let after = if kind == Kind::VarnishCluster { schema::with_defaults(&after) } else { after };
                Ok(Applied { before, after, obstacle: Some(obstacle) })
            }
        }
    }

    async fn consequences(
        &self,
        dry_run: &DryRun<'_>,
        object: &Applied,
        applied: &HashMap<(Kind, Key), Applied>,
    ) -> Outcome {
        let is_changed = object.before.as_ref() != Some(&object.after);
        let (before, after): (Option<State>, _) = match offline::record(&object.after) {
            Ok(after) => (object.before.as_ref().and_then(|before| offline::record(before).ok()), after),
            Err(cause) => return if is_changed { Outcome::error(cause) } else { Outcome::default() },
        };
        let (cluster, mut outcome) = (&after.1, Outcome::default());
        if before.as_ref().is_none_or(|(_, before)| before != cluster) {
            outcome.errors.extend(
                advice::errors(cluster).into_iter().map(|problem| format!("{}: {}", cluster.key, problem.message)),
            );
            let local = object.obstacle.as_ref().filter(|it| matches!(it, Obstacle::NoNamespace(_)));
            outcome.add(children::objects(dry_run, self.images.platform(), before.as_ref(), &after, local).await);
        }
        let has_changed = |kind, name: &str| {
            applied.get(&(kind, cluster.key.sibling(name))).is_some_and(|it| {
                it.before.as_ref().map(|it| [&it["data"], &it["binaryData"]])
                    != Some([&it.after["data"], &it.after["binaryData"]])
            })
        };
        let rotated = cluster.read_secrets().filter(|name| before.is_some() && has_changed(Kind::Secret, name));
        outcome.effects.extend(
            rotated.map(|name| format!("{}: all pods take the Secret {name} at once; the cache stays", cluster.key)),
        );

        let earlier = before.as_ref().map(|(_, before)| before);
        if earlier.is_some_and(|it| it.spec.vcl == cluster.spec.vcl)
            && !cluster.spec.vcl.as_ref().is_some_and(|it| has_changed(Kind::ConfigMap, &it.config_map_name))
        {
            return outcome;
        }
        let source = async |cluster: &Cluster, side: fn(&Applied) -> Option<&Value>| {
            let Some(vcl) = &cluster.spec.vcl else { return Ok(Source::builtin(BUILTIN_ENTRYPOINT)) };
            let key = cluster.key.sibling(&vcl.config_map_name);
            let config_map = match applied.get(&(Kind::ConfigMap, key.clone())) {
                Some(given) => side(given).cloned(),
                None => dry_run.remote.get(Kind::ConfigMap, &key).await.map_err(|error| error.to_string())?,
            };
            Source::of_json(
                &vcl.entrypoint_file_name,
                vcl.inputs.clone(),
                &config_map.ok_or(format!("there is no ConfigMap {key}"))?,
            )
        };
        let old = futures::future::OptionFuture::from(earlier.map(|it| source(it, |it| it.before.as_ref())))
            .await
            .and_then(Result::ok);
        match source(cluster, |it| Some(&it.after)).await {
            Ok(new) if old.as_ref() != Some(&new) => {
                outcome.add(children::vcl(dry_run.remote, cluster, old.as_ref(), &new).await)
            }
            Ok(_) => {}
            Err(why) => outcome.effects.push(format!("{}: its VCL cannot be shown: {why}", cluster.key)),
        }
        outcome
    }
}

/// Whether an apply would fail for it too. It does not if the files bring what is missing.
fn is_unmet(obstacle: &Obstacle, documents: &[Document]) -> bool {
    let lacks =
        |kind: &str, name: &str| !documents.iter().any(|it| it.value["kind"] == kind && it.key().name() == name);
    match obstacle {
        Obstacle::NotServed(_) => lacks("CustomResourceDefinition", crd::NAME),
        Obstacle::NoNamespace(name) => lacks("Namespace", name),
        _ => false,
    }
}
