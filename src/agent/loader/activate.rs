//! Loads a rendered revision and switches to it, with no request failing on the way.

use super::{Loader, Purpose, compiler};
use crate::{
    agent::Choice,
    api::{
        digest,
        exchange::{Backends, Mode, RevisionId},
    },
    varnish::admin::{Admin, Error, LoadedVcl, status},
    vcl::{self, Rendered},
};
use std::{collections::HashSet, net::IpAddr, sync::Arc, time::Duration};
use tokio::time::{Instant, sleep};

/// The longest wait for a new VCL's first probes.
const PROBE_PATIENCE: Duration = Duration::from_secs(3);

/// The status and text with which varnishd refused a VCL.
type Refusal = (u16, String);

pub struct Loaded {
    pub choice: Choice,
    pub rendered: Arc<Rendered>,
    pub name: String,
    /// The backends that stand for pods, each with whether we have marked it sick.
    pod_backends: Vec<(String, IpAddr, bool)>,
}

impl Loaded {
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
    /// Makes a rendering the active VCL, or the one that stands by.
    pub(super) async fn install(
        &mut self,
        admin: &mut Admin,
        choice: &Choice,
        rendered: &Arc<Rendered>,
        backends: &Backends,
        purpose: Purpose,
    ) -> Result<Result<(), Refusal>, Error> {
        // The name says what is in it, so a restarted agent knows the loaded VCLs without a compile. It is no secret.
        let has_secrets = !choice.source.inputs.secrets.is_empty();
        let salted = has_secrets.then(|| digest([rendered.digest.as_bytes(), &self.salt]));
        let stem = format!("{}-{}-", choice.id.vcl_prefix(), &salted.as_ref().unwrap_or(&rendered.digest)[..12]);
        let (runs, vcls) = (admin.child_runs().await?, admin.vcls().await?);
        let old = vcls.iter().find(|vcl| vcl.status == "active").map(|vcl| vcl.name.as_str());
        let is_usable = |vcl: &&LoadedVcl| vcl.status != "discarded" && !self.retired.is_marked(&vcl.name);
        let kept = vcls.iter().filter(is_usable).map(|vcl| vcl.name.as_str()).find(|name| name.starts_with(&stem));
        let is_kept = |known: &Option<Loaded>| known.as_ref().is_some_and(|known| Some(&*known.name) == kept);
        match (purpose, is_kept(&self.standby)) {
            (Purpose::Serve, _) if runs && is_kept(&self.active) && kept == old => return Ok(Ok(())),
            (Purpose::Serve, true) if runs => return self.switch_back(admin).await.map(Ok),
            (Purpose::StandBy, true) => return Ok(Ok(())),
            _ => {}
        }
        // A discarded VCL keeps its name until its last request ends.
        let name = kept.map_or_else(|| format!("{stem}{:06x}", fastrand::u32(..1 << 24)), str::to_owned);
        let started = Instant::now();
        if kept.is_none() {
            if let Err(error) = self.files.hold(rendered, [&self.active, &self.standby]) {
                return Ok(Err((status::CANNOT, error.to_string())));
            }
            compiler::choose(admin, rendered.follows_backends || self.is_draining).await?;
            let entrypoint = self.layout.vcl_dir.join(&choice.source.entrypoint);
            // Warm, or varnishd would cool one that stands by through a long pause.
            let load = admin.run(&["vcl.load", &name, &entrypoint.to_string_lossy(), "warm"]).await;
            if let Err((status, text)) = refusal(load)? {
                return Ok(Err((status, text.replace(&name, &choice.id.vcl_prefix()))));
            }
        }

        let mut loaded = Loaded {
            choice: choice.clone(),
            rendered: rendered.clone(),
            name,
            // An earlier agent may have left marks on a VCL that we keep.
            pod_backends: pod_backends(rendered, backends, kept.is_some()),
        };
        if purpose == Purpose::StandBy {
            self.standby = Some(loaded);
            return Ok(Ok(()));
        }
        let has_probes = rendered.files.values().any(|file| file.windows(5).any(|word| word == b"probe"));
        if !runs {
            self.standby = None;
            if let Err((status, text)) = start_child(admin, &loaded.name).await? {
                return Ok(Err((status, text.replace(&loaded.name, &choice.id.vcl_prefix()))));
            }
        }
        let deadline = Instant::now() + if has_probes && kept.is_none() { PROBE_PATIENCE } else { Duration::ZERO };
        loop {
            // Pods may have gone during the compile, or while we wait.
            let latest = self.backends.borrow().clone();
            for vcl in self.active.iter_mut().filter(|_| runs).chain([&mut loaded]) {
                vcl.mark_removed(admin, latest.as_deref().unwrap_or(backends)).await?;
            }
            if Instant::now() >= deadline || probes_have_caught_up(admin, &loaded.name, old.filter(|_| runs)).await? {
                break;
            }
            sleep(Duration::from_millis(5)).await;
        }
        admin.run(&["vcl.use", &loaded.name]).await?;
        tracing::info!(vcl = loaded.name, milliseconds = started.elapsed().as_millis() as u64, "active");
        if let Some(before) = self.active.replace(loaded).filter(|before| runs && before.choice.id != choice.id) {
            self.standby = Some(before);
        }
        Ok(Ok(()))
    }

    /// To the VCL that stands by.
    pub(super) async fn switch_back(&mut self, admin: &mut Admin) -> Result<(), Error> {
        let Some(standby) = &self.standby else { return Ok(()) };
        let used = admin.run(&["vcl.use", &standby.name]).await;
        tracing::info!(vcl = standby.name, "active again");
        used.inspect_err(|_| self.standby = None)?;
        std::mem::swap(&mut self.active, &mut self.standby);
        // Errors that the other revision has cached would outlive it, and count against this one.
        admin.run(&["ban", "obj.status", "~", "^5"]).await.map(drop)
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
