//! What one object would be after a write: by the API server's word where the caller may ask for it.

use super::fields;
use crate::{
    api::{Key, Kind},
    cli::shared::remote::{Error, Remote, query},
};
use http::Method;
use serde_json::{Value, json};
use std::{cell::RefCell, collections::HashMap, rc::Rc};
use tokio::sync::OnceCell;

/// Why the API server has not said.
#[derive(Clone, Debug, thiserror::Error)]
pub enum Obstacle {
    #[error("this Kubernetes does not serve the kind {0}")]
    NotServed(Kind),
    #[error("the namespace {0} does not exist")]
    NoNamespace(String),
    #[error("you may not {0}")]
    Denied(String),
    #[error("the API server could not say whether you may {0}: {1}")]
    Unanswered(String, String),
    /// It has: the write would fail.
    #[error("{0}")]
    Refused(String),
}

const APPLY: &str = "apply-patch+yaml";

type Question = (&'static str, Kind, Key);
type Answer = Rc<OnceCell<Result<bool, String>>>;

pub struct DryRun<'a> {
    pub remote: &'a Remote,
    answers: RefCell<HashMap<Question, Answer>>,
}

impl<'a> DryRun<'a> {
    pub fn new(remote: &'a Remote) -> Self {
        Self { remote, answers: RefCell::default() }
    }

    async fn ask(&self, verb: &'static str, kind: Kind, key: Key) -> Result<bool, String> {
        let attributes = json!({"verb": verb, "group": kind.resource().group, "resource": kind.plural(), "namespace": key.namespace(), "name": key.name()});
        let answer = self.answers.borrow_mut().entry((verb, kind, key)).or_default().clone();
        answer.get_or_init(|| self.remote.may(None, attributes)).await.clone()
    }

    /// First for the whole kind, which answers for most objects at once.
    async fn require(&self, verb: &'static str, kind: Kind, key: &Key) -> Result<(), Obstacle> {
        let what = format!("{verb} {} in {}", kind.plural(), key.namespace());
        let mut answer = self.ask(verb, kind, key.sibling("")).await;
        if answer == Ok(false) && verb != "create" {
            answer = self.ask(verb, kind, key.clone()).await;
        }
        answer.map_err(|why| Obstacle::Unanswered(what.clone(), why))?.then_some(()).ok_or(Obstacle::Denied(what))
    }

    pub async fn write(
        &self,
        kind: Kind,
        key: &Key,
        wanted: &Value,
        live: Option<&Value>,
        manager: &str,
    ) -> Result<Value, Obstacle> {
        let Some(live) = live else {
            self.require("create", kind, key).await?;
            return self.send(Method::POST, kind, key, ("json", manager), wanted).await;
        };
        let applied = self.apply(kind, key, wanted, manager).await?;
        let mut left = applied.clone();
        crate::manifests::remove_nulls(&mut left);
        let before = left.clone();
        fields::remove_unwanted(&mut left, live, manager, wanted);
        // Once more, so that defaults come back.
        if left == before { Ok(applied) } else { self.replace(kind, key, live, &left, manager).await }
    }

    /// It takes away only fields that an earlier apply has set.
    pub async fn apply(&self, kind: Kind, key: &Key, wanted: &Value, manager: &str) -> Result<Value, Obstacle> {
        self.require("patch", kind, key).await?;
        self.send(Method::PATCH, kind, key, (APPLY, manager), wanted).await
    }

    pub async fn replace(
        &self,
        kind: Kind,
        key: &Key,
        live: &Value,
        new: &Value,
        manager: &str,
    ) -> Result<Value, Obstacle> {
        self.require("patch", kind, key).await?;
        let mut patch = json_patch::diff(live, new);
        patch.0.retain(|step| {
            !["/status", "/metadata/managedFields", "/metadata/resourceVersion"]
                .iter()
                .any(|it| step.path().as_str().starts_with(it))
        });
        self.send(Method::PATCH, kind, key, ("json-patch+json", manager), &json!(patch)).await
    }

    async fn send(
        &self,
        method: Method,
        kind: Kind,
        key: &Key,
        (sort, manager): (&str, &str),
        body: &Value,
    ) -> Result<Value, Obstacle> {
        let path = if method == Method::POST { kind.collection_path(key.namespace()) } else { kind.path(key) };
        let force = if sort == APPLY { "&force=true" } else { "" };
        let path = format!("{path}?dryRun=All&fieldValidation=Strict&fieldManager={}{force}", query(manager));
        self.remote.send(method, &path, &format!("application/{sort}"), body).await.map_err(|error| match &error {
            Error::Refused(status) if status.code == 404 => match status.details.as_ref().map(|details| &*details.kind)
            {
                Some("namespaces") => Obstacle::NoNamespace(key.namespace().to_owned()),
                Some("roles") => Obstacle::Denied("bind a Role that does not exist yet".into()),
                _ => Obstacle::NotServed(kind),
            },
            // Such as a Role with rights that the caller lacks.
            Error::Refused(status) if status.code == 403 && status.message.contains("RBAC") => {
                Obstacle::Denied(format!("write this {kind}"))
            }
            _ => Obstacle::Refused(error.to_string()),
        })
    }
}
