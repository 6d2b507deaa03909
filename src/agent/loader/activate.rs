//! Loads a rendered revision and switches to it, with no request failing on the way.

use super::{Loader, compiler};
use crate::{
    api::exchange::{Backends, Mode, RevisionId},
    varnish::admin::{Admin, Error, status},
    vcl::{self, Rendered, Source},
};
use std::{collections::HashSet, net::IpAddr, sync::Arc, time::Duration};
use tokio::time::{Instant, sleep};

/// The longest wait for a new VCL's first probes.
const PROBE_PATIENCE: Duration = Duration::from_secs(3);

/// The status and text with which varnishd refused a VCL.
type Refusal = (u16, String);

pub struct Active {
    pub revision: RevisionId,
    pub source: Arc<Source>,
    pub rendered: Arc<Rendered>,
    name: String,
    /// The backends that stand for pods, each with whether we have marked it sick.
    pod_backends: Vec<(String, IpAddr, bool)>,
}

impl Active {
    /// Takes removed pods out of service now, without waiting for the compile that forgets them.
    pub async fn mark_removed(&mut self, admin: &mut Admin, backends: &Backends) -> Result<(), Error> {
        if self.pod_backends.is_empty() {
            return Ok(());
        }
        let present = addresses(backends, self.rendered.mode);
        for (backend, ip, marked) in &mut self.pod_backends {
            let removed = !present.contains(ip);
            // Again on each step, because a restart of the child forgets the marks.
            if removed || *marked {
                let pattern = format!("{}.{backend}", self.name);
                // A declaration in a file that is not included has no backend.
                _ = refusal(admin.run(&["backend.set_health", &pattern, if removed { "sick" } else { "auto" }]).await)?;
                *marked = removed;
            }
        }
        Ok(())
    }
}

/// The addresses that a rendering in this mode is given.
fn addresses(backends: &Backends, mode: Mode) -> HashSet<IpAddr> {
    let members = backends.groups.values().flat_map(|group| group.listed(mode == Mode::Generated));
    members.chain(&backends.peers).map(|member| member.ip).collect()
}

pub fn refusal<T>(reply: Result<T, Error>) -> Result<Result<T, Refusal>, Error> {
    match reply {
        Err(Error::Refused { status, text }) => Ok(Err((status, text))),
        other => other.map(Ok),
    }
}

impl Loader {
    pub(super) async fn activate(
        &mut self,
        admin: &mut Admin,
        id: &RevisionId,
        source: &Arc<Source>,
        rendered: &Arc<Rendered>,
        backends: &Backends,
    ) -> Result<Result<(), Refusal>, Error> {
        // The name says what is in it, so a restarted agent knows the active VCL without a compile.
        let stem = format!("{}-{}-", id.vcl_prefix(), &rendered.digest[..12]);
        let (runs, vcls) = (admin.child_runs().await?, admin.vcls().await?);
        let old = vcls.iter().find(|vcl| vcl.status == "active").map(|vcl| vcl.name.as_str());
        let kept = old.filter(|old| old.starts_with(&stem));
        if runs && kept.is_some() && kept == self.active.as_ref().map(|active| &*active.name) {
            return Ok(Ok(()));
        }
        // A discarded VCL keeps its name until its last request ends.
        let name = kept.map_or_else(|| format!("{stem}{:06x}", fastrand::u32(..1 << 24)), str::to_owned);
        let started = Instant::now();
        if kept.is_none() {
            if let Err(error) = self.files.hold(rendered) {
                return Ok(Err((status::CANNOT, error.to_string())));
            }
            compiler::choose(admin, rendered.follows_backends).await?;
            let entrypoint = self.layout.vcl_dir.join(&source.entrypoint);
            if let Err(refused) = refusal(admin.run(&["vcl.load", &name, &entrypoint.to_string_lossy()]).await)? {
                return Ok(Err(refused));
            }
        }

        let mut active = Active {
            revision: id.clone(),
            source: source.clone(),
            rendered: rendered.clone(),
            name,
            // An earlier agent may have left marks on a VCL that we keep.
            pod_backends: pod_backends(rendered, backends, kept.is_some()),
        };
        let has_probes = rendered.files.values().any(|file| file.windows(5).any(|word| word == b"probe"));
        if !runs && let Err(refused) = start_child(admin, &active.name).await? {
            return Ok(Err(refused));
        }
        let deadline = Instant::now() + if has_probes && kept.is_none() { PROBE_PATIENCE } else { Duration::ZERO };
        loop {
            // Pods may have gone during the compile, or while we wait.
            let latest = self.backends.borrow().clone();
            for vcl in self.active.iter_mut().filter(|_| runs).chain([&mut active]) {
                vcl.mark_removed(admin, latest.as_deref().unwrap_or(backends)).await?;
            }
            if Instant::now() >= deadline || probes_have_caught_up(admin, &active.name, old.filter(|_| runs)).await? {
                break;
            }
            sleep(Duration::from_millis(5)).await;
        }
        admin.run(&["vcl.use", &active.name]).await?;
        tracing::info!(vcl = active.name, milliseconds = started.elapsed().as_millis() as u64, "active");
        self.active = Some(active);
        Ok(Ok(()))
    }

    /// Tells a fault of the user's VCL from a vmod that does not fit, as with another C library.
    pub(super) async fn vmod_loads(&self, admin: &mut Admin) -> Result<bool, Error> {
        let Some(vmod) = &self.vmod else { return Ok(false) };
        if self.active.as_ref().is_some_and(|active| active.rendered.mode == Mode::Live) {
            return Ok(true);
        }
        // A full disk or a killed compiler fails every VCL, and says nothing of the vmod.
        Ok(loads(admin, &vcl::vmod_probe(Some(vmod))).await? || !loads(admin, &vcl::vmod_probe(None)).await?)
    }
}

async fn loads(admin: &mut Admin, text: &str) -> Result<bool, Error> {
    // Named like a revision, so that it is discarded like one.
    let name = format!("{}-{:06x}", RevisionId("probe".into()).vcl_prefix(), fastrand::u32(..1 << 24));
    let compiles = refusal(admin.run(&["vcl.inline", &name, text]).await)?.is_ok();
    if !compiles || admin.child_runs().await? {
        return Ok(compiles);
    }
    // Only a child opens the library.
    let loads = start_child(admin, &name).await?.is_ok();
    _ = refusal(admin.run(&["stop"]).await)?;
    Ok(loads)
}

async fn start_child(admin: &mut Admin, vcl: &str) -> Result<Result<(), Refusal>, Error> {
    admin.run(&["vcl.use", vcl]).await?;
    // A starting child loads every VCL, and one whose vcl_init fails would stop it.
    for other in admin.vcls().await?.iter().filter(|other| other.name != vcl) {
        _ = refusal(admin.run(&["vcl.discard", &other.name]).await)?;
    }
    let started = refusal(admin.run(&["start"]).await)?;
    Ok(if admin.child_runs().await? { Ok(()) } else { started.map(drop) })
}

fn pod_backends(rendered: &Rendered, backends: &Backends, marked: bool) -> Vec<(String, IpAddr, bool)> {
    if !rendered.follows_backends {
        return Vec::new();
    }
    let pods = addresses(backends, rendered.mode);
    let declared = rendered.files.values().flat_map(|file| vcl::declared_backends(&String::from_utf8_lossy(file)));
    declared.filter(|(_, ip)| pods.contains(ip)).map(|(name, ip)| (name, ip, marked)).collect()
}

/// A probed backend starts sick in each new VCL, and requests would fail until its first answer.
async fn probes_have_caught_up(admin: &mut Admin, new: &str, old: Option<&str>) -> Result<bool, Error> {
    let before = match old {
        Some(old) => admin.probed_health(old).await?,
        None => Default::default(),
    };
    let after = admin.probed_health(new).await?;
    let behind = after.iter().any(|(backend, healthy)| !healthy && before.get(backend) == Some(&true));
    Ok(!behind && (after.is_empty() || after.values().any(|healthy| *healthy)))
}
