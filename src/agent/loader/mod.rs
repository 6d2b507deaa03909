//! Makes varnishd run the best revision that loads. Each step looks at varnishd afresh, so a crash of the child,
//! of varnishd or of the agent needs no handling of its own.

mod activate;
mod compiler;
mod files;
mod rejection;
mod retire;
mod trial;

use super::{Channels, Choice, CurrentBackends, Health, Layout, State, Wanted, guard::Trial, install};
use crate::{
    api::{
        exchange::{AGENT_LEVEL, Backends, Failure, Mode, Report, RevisionId},
        status::Problem,
    },
    varnish::admin::{Admin, Error, status},
    vcl::{self, Rendered, Source, Supply, data::Secrets},
};
use activate::Loaded;
use rejection::Rejection;
use std::{collections::HashMap, io, path::PathBuf, sync::Arc, time::Duration};
use tokio::{sync::watch, time::sleep};

/// How soon we notice a dead child, or a retry that is due.
const TICK: Duration = Duration::from_millis(500);
const RECONNECT: Duration = Duration::from_millis(50);

pub struct Loader {
    layout: Layout,
    node: String,
    wanted: watch::Receiver<Wanted>,
    backends: watch::Receiver<CurrentBackends>,
    state: watch::Sender<State>,
    health: watch::Sender<Health>,
    /// The VCL is to close connections.
    is_draining: bool,
    /// Absent if none fits this Varnish.
    vmod: Option<PathBuf>,
    renderings: HashMap<RevisionId, Rendering>,
    rejections: HashMap<RevisionId, Rejection>,
    active: Option<Loaded>,
    /// The other revision of a rollout.
    standby: Option<Loaded>,
    attempt: i64,
    trial: Option<Trial>,
    /// The admin port's secret, which keeps a hash of Secrets from telling anything.
    salt: Vec<u8>,
    files: files::VclDir,
    retired: retire::Retired,
}

#[derive(Clone, Copy, PartialEq)]
enum Purpose {
    Serve,
    StandBy,
}

struct Rendering {
    backends: Arc<Backends>,
    secrets: Result<Secrets, Problem>,
    is_draining: bool,
    result: Result<Arc<Rendered>, Problem>,
}

/// Without this, varnishd reads all of a reply that it does not cache into Transient, however slow the client, and a
/// large one would fail. Varnish has the parameter from 7.3 on.
async fn bound_passes(admin: &mut Admin) -> Result<(), Error> {
    if activate::refusal(admin.parameter("transit_buffer").await)?.is_ok_and(|[value, _]| value == "0") {
        _ = activate::refusal(admin.run(&["param.set", "transit_buffer", "1m"]).await)?;
    }
    Ok(())
}

impl Loader {
    pub fn new(layout: Layout, node: String, channels: &Channels, backends: watch::Receiver<CurrentBackends>) -> Self {
        Self {
            files: files::VclDir::new(&layout),
            retired: retire::Retired::new(&layout),
            layout,
            node,
            wanted: channels.wanted.subscribe(),
            backends,
            state: channels.state.clone(),
            health: channels.health.clone(),
            is_draining: false,
            vmod: None,
            renderings: HashMap::new(),
            rejections: HashMap::new(),
            active: None,
            standby: None,
            attempt: 0,
            trial: None,
            salt: Vec::new(),
        }
    }

    pub async fn run(mut self) {
        let mut last_error = String::new();
        loop {
            let Err(error) = self.serve_connection().await;
            (self.active, self.standby) = (None, None);
            self.state.send_if_modified(|state| {
                let report = state.report.as_ref().map(|report| Report { revision: None, ..report.clone() });
                let down = State { report, version: state.version.clone(), ..State::default() };
                std::mem::replace(state, down.clone()) != down
            });
            let starting = matches!(&error, Error::Io(error) if error.kind() == io::ErrorKind::ConnectionRefused);
            if std::mem::replace(&mut last_error, error.to_string()) != last_error {
                tracing::info!(%error, "waiting for varnishd");
            }
            sleep(if starting { RECONNECT } else { TICK }).await;
        }
    }

    async fn serve_connection(&mut self) -> Result<std::convert::Infallible, Error> {
        // Read each time: the Secret may have been rotated.
        self.salt = std::fs::read(&self.layout.secret_file)?;
        let mut admin = Admin::connect(self.layout.admin, &self.salt).await?;
        self.vmod = install::find_vmod(&self.layout.run_dir, &admin.version);
        self.renderings.clear();
        if self.layout.bounds_transient {
            bound_passes(&mut admin).await?;
        }
        let mut health = self.health.subscribe();
        self.health.send_if_modified(|health| std::mem::take(&mut health.has_stopped));
        loop {
            self.is_draining = health.borrow_and_update().is_draining;
            match self.step(&mut admin).await {
                // The child died under a command. varnishd restarts it, and the next step looks again.
                Err(error @ Error::Refused { .. }) => tracing::warn!(%error, "a command failed"),
                other => other?,
            }
            let follows_backends =
                self.active.as_ref().is_none_or(|active| active.rendered.follows_backends) || self.renderings.len() > 1;
            tokio::select! {
                                        Ok(()) = self.wanted.changed() => {}
            Ok(()) = health.changed() => {}
                                        Ok(()) = self.backends.changed(), if follows_backends => {}
                                        Some(Ok(())) = async { Some(self.trial.as_mut()?.standing.changed().await) } => {}
                        () = admin.closed() => {}
                                        () = sleep(TICK) => {}
                                    }
        }
    }

    async fn step(&mut self, admin: &mut Admin) -> Result<(), Error> {
        let (wanted, backends) = (self.wanted.borrow_and_update().clone(), self.backends.borrow_and_update().clone());
        let Some(backends) = backends.filter(|_| !wanted.revisions.is_empty()) else {
            return self.observe(admin, None).await;
        };
        self.follow_rollout(&wanted);
        self.tell_guard(admin).await?;
        for loaded in self.active.iter_mut().chain(&mut self.standby) {
            loaded.mark_removed(admin, &backends).await?;
        }
        let mut choices = self.in_order(&wanted);
        // If nothing that we should run loads, what runs now still gets fresh backends.
        choices.extend(self.active.as_ref().map(|active| active.choice.clone()));
        self.renderings.retain(|id, _| choices.iter().any(|choice| choice.id == *id));
        self.rejections.retain(|id, _| choices.iter().any(|choice| choice.id == *id));

        let mut failure = None;
        for choice in &choices {
            let Err(problem) = self.try_revision(admin, choice, &backends, Purpose::Serve).await? else { break };
            let may_pass = choice.secrets.is_err() || self.rejections.get(&choice.id).is_some_and(Rejection::may_pass);
            failure.get_or_insert(Failure { revision: choice.id.clone(), problem, may_pass });
            // Stale backends are a smaller step back than another VCL.
            let has_it = |loaded: &Option<Loaded>| loaded.as_ref().is_some_and(|loaded| loaded.choice.id == choice.id);
            if (has_it(&self.active) || has_it(&self.standby)) && admin.child_runs().await? {
                if !has_it(&self.active) {
                    self.switch_back(admin).await?;
                }
                break;
            }
        }
        self.tell_guard(admin).await?;
        self.keep_standby(admin, &wanted, &backends).await?;
        // `std.fileread` reads them while the VCL runs.
        if let Some(Err(error)) = self.active.as_ref().map(|it| self.files.hold(&it.rendered, [&self.standby, &None])) {
            tracing::warn!(%error, "cannot restore the files of the active VCL");
        }
        self.observe(admin, Some(failure)).await
    }

    /// The inner error is the revision's fault; the outer one is not.
    async fn try_revision(
        &mut self,
        admin: &mut Admin,
        choice: &Choice,
        backends: &Arc<Backends>,
        purpose: Purpose,
    ) -> Result<Result<(), Problem>, Error> {
        let (id, has_cache) = (&choice.id, self.state.borrow().serving);
        loop {
            let rendered = match self.render(choice, backends).await {
                Ok(rendered) => rendered,
                Err(problem) => return Ok(Err(problem)),
            };
            if let Some(rejection) =
                self.rejections.get(id).filter(|rejection| rejection.stands(&rendered.digest, has_cache))
            {
                return Ok(Err(rejection.problem.clone()));
            }
            let is_untried =
                self.active.as_ref().is_some_and(|active| active.choice.id != *id) && self.standby.is_none();
            let (status, text) = match self.install(admin, choice, &rendered, backends, purpose).await {
                Ok(Ok(())) => {
                    self.rejections.remove(id);
                    return Ok(Ok(()));
                }
                Ok(Err(refusal)) => refusal,
                // It may have taken the whole container down, as by the memory that its compile needs.
                Err(error @ Error::Io(_)) if is_untried => {
                    self.reject(id, status::CHILD_DIED, ["", ""], &rendered);
                    return Err(error);
                }
                Err(error) => return Err(error),
            };
            if rendered.mode == Mode::Live && !self.vmod_loads(admin).await? {
                tracing::warn!("the vmod does not load in this Varnish; generating backends.vcl instead");
                self.vmod = None;
                self.renderings.clear();
                continue;
            }
            let words = vcl::without_noise(&text);
            let explain = move |source: &Source, supply: &Supply<'_>| Ok(vcl::explain(&words, source, supply));
            let shown = self.with_supply(choice, backends, explain).await.unwrap_or_default();
            return Ok(Err(self.reject(id, status, [&text, &shown], &rendered)));
        }
    }

    fn reject(&mut self, id: &RevisionId, status: u16, text: [&str; 2], rendered: &Rendered) -> Problem {
        let rejection = Rejection::new(status, text, &rendered.digest, self.rejections.get(id));
        let problem = rejection.problem.clone();
        tracing::error!(revision = %id, "the VCL does not load: {}", problem.message);
        self.rejections.insert(id.clone(), rejection);
        problem
    }

    async fn render(&mut self, choice: &Choice, backends: &Arc<Backends>) -> Result<Arc<Rendered>, Problem> {
        let still_right = |known: &&Rendering| {
            let has_no_members = || known.result.as_ref().is_ok_and(|it| !it.follows_backends);
            (&known.secrets, known.is_draining) == (&choice.secrets, self.is_draining)
                && (Arc::ptr_eq(&known.backends, backends)
                    || (known.backends.has_outline_of(backends) && has_no_members()))
        };
        if let Some(known) = self.renderings.get(&choice.id).filter(still_right) {
            return known.result.clone();
        }
        let result = self.with_supply(choice, backends, vcl::render).await.map(Arc::new);
        let rendering = Rendering {
            backends: backends.clone(),
            secrets: choice.secrets.clone(),
            is_draining: self.is_draining,
            result: result.clone(),
        };
        self.renderings.insert(choice.id.clone(), rendering);
        result
    }

    /// On another thread: a template may take a second.
    fn with_supply<T: Send + 'static, F: FnOnce(&Source, &Supply<'_>) -> Result<T, Problem> + Send + 'static>(
        &self,
        choice: &Choice,
        backends: &Arc<Backends>,
        work: F,
    ) -> impl Future<Output = Result<T, Problem>> + use<T, F> {
        let (choice, backends, node) = (choice.clone(), backends.clone(), self.node.clone());
        let (vmod, layout, draining) = (self.vmod.clone(), self.layout.clone(), self.is_draining);
        let task = tokio::task::spawn_blocking(move || {
            let (members_dir, vcl_dir, secrets) = (&layout.members_dir(), &layout.vcl_dir, &choice.secrets?);
            let supply = Supply {
                backends: &backends,
                own_node: &node,
                vmod: vmod.as_deref(),
                members_dir,
                vcl_dir,
                secrets,
                invalidation_port: layout.invalidation.port(),
                draining,
            };
            work(&choice.source, &supply)
        });
        async {
            task.await
                .unwrap_or_else(|_| Err(Problem::new("ReloadError", "the agent failed while it rendered the VCL")))
        }
    }

    /// Publishes the state, and discards old VCLs. `outcome` is absent while we do not know what to run.
    async fn observe(&mut self, admin: &mut Admin, outcome: Option<Option<Failure>>) -> Result<(), Error> {
        let (runs, vcls) = (admin.child_runs().await?, admin.vcls().await?);
        let active_vcl = vcls.iter().find(|vcl| vcl.status == "active").map(|vcl| vcl.name.clone()).unwrap_or_default();
        let revision = RevisionId::of_vcl(&active_vcl).filter(|_| runs);
        let serving = revision.is_some();
        let report = outcome.map(|failure| Report {
            revision,
            mode: self.active.as_ref().map_or(Mode::Other, |active| active.rendered.mode),
            varnish_version: admin.version.number.clone(),
            failure,
            level: AGENT_LEVEL,
            attempt: self.attempt,
            judgement: self.trial.as_ref().and_then(|trial| trial.standing.borrow().judgement),
            ..Report::default()
        });
        // Until we know what to run, any of them may be the one that stands by.
        let may_retire = report.is_some();
        let state = State { serving, active_vcl, version: admin.version.clone(), report };
        self.state.send_if_modified(|old| std::mem::replace(old, state.clone()) != state);
        let standby = self.standby.as_ref().map(|standby| &*standby.name);
        if may_retire { self.retired.sweep(admin, &vcls, standby).await } else { Ok(()) }
    }
}
