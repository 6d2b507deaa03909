//! Keeps varnishd's certificates those of the Secrets. One that it refuses leaves the earlier one in place.

use super::{CurrentSettings, Health, Layout, replace_file, secrets::Found};
use crate::{
    api::{digest, exchange::Report, status::Problem},
    varnish::admin::{Admin, Error},
};
use futures::future::OptionFuture;
use std::{collections::BTreeSet, time::Duration};
use tokio::{sync::watch, time::sleep};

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
        if wanted.is_some() && named.iter().all(|(_, name, _)| found.contains_key(*name)) {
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
    let listed = commit(admin, &[vec!["tls.cert.rollback"], vec!["tls.cert.list"]]).await?.unwrap_or_default();
    let loaded: BTreeSet<_> = listed.split_whitespace().filter(|word| word.starts_with("secret-")).collect();
    let stem = |listener: &str, name: &str| format!("secret-{}-", digest([listener, name]));
    let is_wanted = |id: &str| named.iter().any(|(listener, name, _)| id.starts_with(&stem(listener, name)));
    // They go with the first change, since a new Secret may have the same host names.
    let mut unwanted: Vec<_> = loaded.iter().copied().filter(|id| !is_wanted(id)).collect();
    let mut first_problem = None;
    for (listener, name, is_default) in named {
        let keys = found[*name].as_ref().map_err(|why| (*why).to_owned());
        let pair = keys.and_then(|keys| {
            keys.get("tls.key").zip(keys.get("tls.crt")).ok_or_else(|| "lacks tls.crt or tls.key".into())
        });
        let outcome = match pair.map(|(key, certificate)| [&key.0[..], b"\n", &certificate.0].concat()) {
            Err(why) => Err(why),
            Ok(pem) => {
                let stem = stem(listener, name);
                let id = format!("{stem}{}", digest([&pem[..], &[u8::from(*is_default)]]));
                if loaded.contains(&*id) {
                    continue;
                }
                let old: Vec<_> =
                    loaded.iter().filter(|old| old.starts_with(&stem)).chain(&unwanted).copied().collect();
                let flags: Vec<_> = ["-f", listener].into_iter().chain(is_default.then_some("-d")).collect();
                let outcome = replace(layout, admin, &old, Some((&id, &pem, &flags))).await?;
                outcome.inspect(|()| unwanted.clear()).map_err(|why| format!("is refused by varnishd: {why}"))
            }
        };
        first_problem = first_problem
            .or(outcome.err().map(|why| Problem::new("CertificateRejected", format!("Secret {name} {why}"))));
    }
    if first_problem.is_none() && !unwanted.is_empty() {
        _ = replace(layout, admin, &unwanted, None).await?;
    }
    Ok(first_problem)
}

/// `new` is a name, the key with its certificate, and flags. Each has a file, which a restarted child reads again.
async fn replace(
    layout: &Layout,
    admin: &mut Admin,
    old: &[&str],
    new: Option<(&str, &[u8], &[&str])>,
) -> Result<Result<(), String>, Error> {
    let path = |id: &str| layout.members_dir().join(format!("{id}.pem"));
    let file = new.map(|(id, ..)| path(id).display().to_string()).unwrap_or_default();
    let mut commands: Vec<_> = old.iter().map(|old| vec!["tls.cert.discard", old]).collect();
    if let Some((id, pem, flags)) = new {
        replace_file(&path(id), pem)?;
        commands.push([&["tls.cert.load", id, &file], flags].concat());
    }
    let outcome = commit(admin, &commands).await?;
    let unused = if outcome.is_ok() { old.to_vec() } else { Vec::from_iter(new.map(|(id, ..)| id)) };
    unused.into_iter().for_each(|id| _ = std::fs::remove_file(path(id)));
    Ok(outcome.map(drop))
}

/// All of them, or none; with their output. Only a child takes certificates, and with none varnishd may not say so.
async fn commit(admin: &mut Admin, commands: &[Vec<&str>]) -> Result<Result<String, String>, Error> {
    let (child, mut outcome) = (admin.child().await?, Ok(String::new()));
    for command in commands.iter().chain([&vec!["tls.cert.commit"]]).filter(|_| child.is_some()) {
        match admin.run(command).await {
            Ok(text) => outcome = outcome.map(|before| before + &text),
            Err(Error::Refused { text, .. }) => {
                outcome = admin.run(&["tls.cert.rollback"]).await.map(|_| Err(text))?;
                break;
            }
            Err(other) => return Err(other),
        }
    }
    if child.is_some() && admin.child().await? == child {
        Ok(outcome)
    } else {
        Err(std::io::Error::other("no child runs").into())
    }
}
