//! Keeps varnishd's certificates those of the Secrets. One that it refuses leaves the earlier one in place.

use super::{CurrentSettings, Health, Layout, replace_file, secrets::Found};
use crate::{
    api::{digest, exchange::Report, status::Problem},
    varnish::admin::{Admin, Error},
};
use futures::future::OptionFuture;
use std::time::Duration;
use tokio::{sync::watch, time::sleep};

const REJECTED: &str = "CertificateRejected";

pub async fn follow(
    layout: &Layout,
    mut settings: watch::Receiver<CurrentSettings>,
    mut secrets: watch::Receiver<Found>,
    health: &watch::Sender<Health>,
) {
    loop {
        let (wanted, found) = (settings.borrow_and_update().clone(), secrets.borrow_and_update().clone());
        let named = wanted.iter().flat_map(|settings| &settings.certificates);
        let named: Vec<_> = named
            .flat_map(|(listener, names)| names.iter().enumerate().map(move |(at, name)| (listener, name, at == 0)))
            .collect();
        let mut admin = None;
        if named.iter().all(|(_, name, _)| found.contains_key(*name)) {
            let problem = match named[..] {
                [] => Ok(None),
                _ => async { load_all(layout, admin.insert(layout.admin().await?), &named, &found).await }.await,
            };
            let Ok(problem) = problem else {
                sleep(Duration::from_millis(100)).await;
                continue;
            };
            Health::tell(health, Report::CERTIFICATES, problem);
            health.send_if_modified(|health| !std::mem::replace(&mut health.has_certificates, true));
        }
        tokio::select! {
            Ok(()) = settings.changed() => {}
            Ok(()) = secrets.changed() => {}
            Some(()) = OptionFuture::from(admin.as_ref().map(Admin::closed)) => {}
            else => return,
        }
    }
}

/// Each entry is a listener, a Secret, and whether that is the listener's default.
async fn load_all(
    layout: &Layout,
    admin: &mut Admin,
    named: &[(&String, &String, bool)],
    found: &Found,
) -> Result<Option<Problem>, Error> {
    if !admin.version.has_tls() {
        let message =
            format!("Varnish {} has no TLS, which takes 9.0 or later; the other listeners serve", admin.version.number);
        return Ok(Some(Problem::new("TLSNotSupported", message)));
    }
    // What an earlier try has left staged.
_ = admin.run(&["tls.cert.rollback"]).await;
let listed = admin.run(&["tls.cert.list"]).await?;
    let mut loaded: Vec<_> = listed.split_whitespace().filter(|word| word.starts_with("secret-")).collect();
    loaded.sort_unstable();
    loaded.dedup();
    let stem = |listener: &str, name: &str| format!("secret-{}-", digest([listener, name]));
    // First, since the next Secret may have the same host names.
    let is_wanted = |id: &str| named.iter().any(|(listener, name, _)| id.starts_with(&stem(listener, name)));
    let mut unwanted: Vec<_> = loaded.iter().copied().filter(|id| !is_wanted(id)).collect();
    let mut first_problem = None;
    for (listener, name, is_default) in named {
        let keys = found[*name].as_ref().map(|keys| keys.get("tls.crt").zip(keys.get("tls.key")));
        let pem = keys
            .map_err(|why| (*why).to_owned())
            .and_then(|pair| pair.ok_or_else(|| "lacks tls.crt or tls.key".into()));
        let outcome = match pem.map(|(certificate, key)| [&key.0[..], b"\n", &certificate.0].concat()) {
            Err(why) => Err(why),
            Ok(pem) => {
                let (stem, path) = (stem(listener, name), layout.members_dir().join("certificate.pem"));
                let id = format!("{stem}{}", digest([&pem[..], &[u8::from(*is_default)]]));
                if loaded.contains(&&*id) {
                    continue;
                }
                let replaced = loaded.iter().filter(|old| old.starts_with(&stem)).chain(&unwanted);
                let mut commands: Vec<_> = replaced.map(|old| vec!["tls.cert.discard", old]).collect();
                let file = path.to_string_lossy();
                commands.push(
                    ["tls.cert.load", &id, &file, "-f", listener]
                        .into_iter()
                        .chain(is_default.then_some("-d"))
                        .collect(),
                );
                replace_file(&path, &pem)?;
                let outcome = commit(admin, &commands).await;
                // VCL can read files.
                std::fs::remove_file(&path)?;
                outcome?.inspect(|()| unwanted.clear()).map_err(|why| format!("is refused by varnishd: {why}"))
            }
        };
        first_problem =
            first_problem.or(outcome.err().map(|why| Problem::new(REJECTED, format!("Secret {name} {why}"))));
    }
    if first_problem.is_none() && !unwanted.is_empty() {
        _ = commit(admin, &unwanted.into_iter().map(|old| vec!["tls.cert.discard", old]).collect::<Vec<_>>()).await?;
    }
    Ok(first_problem)
}

/// All of them, or none.
async fn commit(admin: &mut Admin, commands: &[Vec<&str>]) -> Result<Result<(), String>, Error> {
    for command in commands.iter().chain([&vec!["tls.cert.commit"]]) {
        match admin.run(command).await {
            // Only a child takes certificates, so with none the refusal says nothing of them.
Err(error @ Error::Refused { .. }) if !admin.child_runs().await? => return Err(error),
Err(Error::Refused { text, .. }) => return admin.run(&["tls.cert.rollback"]).await.map(|_| Err(text)),
            other => drop(other?),
        }
    }
    Ok(Ok(()))
}
