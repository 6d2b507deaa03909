//! The webhook's self-signed certificate. The API server trusts the one before it too, so a replica that is late to
//! see a new one is no fault.

use crate::{
    api::{Key, Kind},
    telemetry::clock,
    watch::{
        Object, parse_or_default,
        stream::{self, Event, Target},
    },
    write::{self, Writer},
};
use k8s_openapi::{ByteString, jiff::Timestamp};
use kube::Client;
use rcgen::{CertificateParams, KeyPair, date_time_ymd};
use serde_json::{Value, json};
use std::{collections::BTreeMap, sync::Arc, time::Duration};
use tokio::{sync::watch, time::timeout};
use tokio_rustls::{
    TlsAcceptor,
    rustls::{
        ServerConfig,
        crypto::ring,
        pki_types::{CertificateDer, PrivateKeyDer, pem::PemObject},
    },
};

const DAY: Duration = Duration::from_secs(86_400);
const VALID_DAYS: u32 = 365;
const RENEWAL_DAYS: u32 = 90;
/// A key of the Secret: when to renew.
const RENEW_AT: &str = "renew-at";

pub struct Certificates {
    /// Of the Service and the Secret.
    key: Key,
    secret: watch::Sender<Option<Object>>,
    configuration: watch::Sender<Option<Object>>,
}

type Data = BTreeMap<String, ByteString>;

#[expect(deprecated, reason = "ring is what the Kubernetes client uses, and needs no C++ toolchain")]
fn server_config(data: &Data) -> Option<ServerConfig> {
    let (certificate, key) = (
        CertificateDer::from_pem_slice(&data.get("tls.crt")?.0),
        PrivateKeyDer::from_pem_slice(&data.get("tls.key")?.0),
    );
    let builder =
        ServerConfig::builder_with_provider(ring::default_provider().into()).with_safe_default_protocol_versions();
    builder.ok()?.with_no_client_auth().with_single_cert(vec![certificate.ok()?], key.ok()?).ok()
}

/// The chart makes these, and the operator fills them.
pub fn objects(service: &Key) -> [(Kind, Key); 2] {
    let configuration = Key::new("", &format!("{}.{}", service.name(), service.namespace()));
    [(Kind::Secret, service.clone()), (Kind::ValidatingWebhookConfiguration, configuration)]
}

impl Certificates {
    pub fn follow(client: &Client, key: Key) -> Self {
        let follow = |kind, key: &Key| {
            let (sender, target) = (watch::Sender::default(), Target::new(kind, key.namespace()).named(key.name()));
            let latest = sender.clone();
            tokio::spawn(stream::follow(client.clone(), target, Arc::default(), move |event| match event {
                Event::Listed(object) | Event::Changed(object) => _ = latest.send_replace(Some(object)),
                Event::Deleted(_) => _ = latest.send_replace(None),
                _ => {}
            }));
            sender
        };
        let [secret, configuration] = objects(&key).map(|(kind, key)| follow(kind, &key));
        Self { secret, configuration, key }
    }

    pub(super) fn acceptor(&self) -> Option<TlsAcceptor> {
        Some(Arc::new(server_config(&parse_or_default(&self.secret.borrow().as_ref()?.data))?).into())
    }

    /// The leader's part.
    pub async fn keep_valid(&self, writer: &Writer) {
        let (mut secret, mut configuration) = (self.secret.subscribe(), self.configuration.subscribe());
        loop {
            let both = secret.borrow_and_update().clone().zip(configuration.borrow_and_update().clone());
            let mended = async {
                if let Some((secret, configuration)) = &both {
                    self.mend(writer, secret, configuration).await
                } else {
                    Ok(())
                }
            };
            let failed = mended
                .await
                .inspect_err(|error| tracing::warn!(%error, "cannot keep the webhook's certificate"))
                .is_err();
            let changed = futures::future::select(Box::pin(secret.changed()), Box::pin(configuration.changed()));
            _ = timeout(Duration::from_secs(if failed { 5 } else { 3600 }), changed).await;
        }
    }

    async fn mend(&self, writer: &Writer, secret: &Object, configuration: &Object) -> write::Result {
        let data: Data = parse_or_default(&secret.data);
        let renewal = data.get(RENEW_AT).and_then(|time| str::from_utf8(&time.0).ok()?.parse::<Timestamp>().ok());
        if server_config(&data).is_none() || renewal.is_none_or(|time| time < clock::now()) {
            let mut new = self.issue().map_err(|error| write::Error::Transient(error.to_string()))?;
            new.extend(data.get("tls.crt").map(|old| ("previous.crt".to_owned(), old.clone())));
            tracing::info!("making a certificate for the webhook");
            return writer.patch(Kind::Secret, &self.key, secret.version(), json!({"data": new})).await.map(drop);
        }
        let trusted = ["tls.crt", "previous.crt"]
            .iter()
            .filter_map(|name| data.get(*name))
            .flat_map(|pem| pem.0.iter().copied().chain(*b"\n"));
        let (bundle, before) =
            (json!(ByteString(trusted.collect())), parse_or_default::<Vec<Value>>(&configuration.webhooks));
        let mut webhooks = before.clone();
        webhooks.iter_mut().for_each(|webhook| webhook["clientConfig"]["caBundle"] = bundle.clone());
        if webhooks != before {
            writer
                .patch(
                    Kind::ValidatingWebhookConfiguration,
                    &configuration.key(),
                    configuration.version(),
                    json!({"webhooks": webhooks}),
                )
                .await?;
        }
        Ok(())
    }

    fn issue(&self) -> Result<Data, rcgen::Error> {
        let (now, key) = (clock::now(), KeyPair::generate()?);
        let mut params = CertificateParams::new([format!("{}.{}.svc", self.key.name(), self.key.namespace())])?;
        let today = date_time_ymd(1970, 1, 1) + Duration::from_secs(now.as_second().unsigned_abs());
        (params.not_before, params.not_after) = (today - DAY, today + DAY * VALID_DAYS);
        let entries = [
            ("tls.crt", params.self_signed(&key)?.pem()),
            ("tls.key", key.serialize_pem()),
            (RENEW_AT, format!("{:.0}", now + DAY * RENEWAL_DAYS)),
        ];
        Ok(entries.map(|(name, text)| (name.to_owned(), ByteString(text.into()))).into())
    }
}
