use schemars::{JsonSchema, Schema, SchemaGenerator, transform::RecursiveTransform, transform::Transform};
use serde::{Deserialize, Serialize};
use serde_json::Value;
use std::{borrow::Cow, marker::PhantomData};

/// A Kubernetes type that we pass on without looking inside: `T`'s schema, the user's own JSON.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(transparent, bound = "")]
pub struct Embedded<T>(pub Value, #[serde(skip)] PhantomData<T>);

impl<T: JsonSchema> JsonSchema for Embedded<T> {
    fn schema_name() -> Cow<'static, str> {
        T::schema_name()
    }

    fn inline_schema() -> bool {
        true
    }

    fn json_schema(generator: &mut SchemaGenerator) -> Schema {
        let mut schema = T::json_schema(generator);
        // With Kubernetes' descriptions the CRD is too large for a client-side `kubectl apply`.
        RecursiveTransform(|schema: &mut Schema| _ = schema.remove("description")).transform(&mut schema);
        schema
    }
}

/// An object that the API server stores as it is given.
pub(super) fn free_form(_: &mut SchemaGenerator) -> Schema {
    schemars::json_schema!({"type": "object", "x-kubernetes-preserve-unknown-fields": true})
}
