//! Makes varnishd run the best revision that loads. Each step looks at varnishd afresh, so a crash of the child,
//! of varnishd or of the agent needs no handling of its own.

mod activate;
mod compiler;
mod files;
mod rejection;
mod retire;

use super::{CurrentBackends, Layout, State, Wanted, install};
use crate::{
    api::{
        exchange::{Backends, Failure, Mode, Report, RevisionId},
        status::Problem,
    },
    varnish::admin::{Admin, Error},
    vcl::{self, Rendered, Source, Supply},
};
use activate::Active;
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
    /// Absent if none fits this Varnish.
    vmod: Option<PathBuf>,
    renderings: HashMap<RevisionId, Rendering>,
    rejections: HashMap<RevisionId, Rejection>,
    active: Option<Active>,
    files: files::VclDir,
    retired: retire::Retired,
}

struct Rendering {
    backends: Arc<Backends>,
    result: Result<Arc<Rendered>, Problem>,
}

impl Loader {
    pub fn new(
        layout: Layout,
        node: String,
        wanted: watch::Receiver<Wanted>,
        backends: watch::Receiver<CurrentBackends>,
        state: watch::Sender<State>,
    ) -> Self {
        Self {
            files: files::VclDir::new(&layout),
            retired: retire::Retired::new(&layout),
            layout,
            node,
            wanted,
            backends,
            state,
            vmod: None,
            renderings: HashMap::new(),
            rejections: HashMap::new(),
            active: None,
        }
    }

    pub async fn run(mut self) {
        let mut last_error = String::new();
        loop {
            let Err(error) = self.serve_connection().await;
            self.active = None;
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
        let mut admin = Admin::connect(self.layout.admin, &std::fs::read(&self.layout.secret_file)?).await?;
        self.vmod = install::find_vmod(&self.layout.run_dir, &admin.version);
        self.renderings.clear();
        loop {
            match self.step(&mut admin).await {
                // The child died under a command. varnishd restarts it, and the next step looks again.
                Err(error @ Error::Refused { .. }) => tracing::warn!(%error, "a command failed"),
                other => other?,
            }
            let follows_backends =
                self.active.as_ref().is_none_or(|active| active.rendered.follows_backends) || self.renderings.len() > 1;
            tokio::select! {
                Ok(()) = self.wanted.changed() => {}
                Ok(()) = self.backends.changed(), if follows_backends => {}
                () = admin.closed() => {}
                () = sleep(TICK) => {}
            }
        }
    }

    async fn step(&mut self, admin: &mut Admin) -> Result<(), Error> {
        let (wanted, backends) = (self.wanted.borrow_and_update().clone(), self.backends.borrow_and_update().clone());
        let Some(backends) = backends.filter(|_| !wanted.is_empty()) else { return self.observe(admin, None).await };
        if let Some(active) = &mut self.active {
            active.mark_removed(admin, &backends).await?;
        }
        // If nothing that we should run loads, what runs now still gets fresh backends.
        let running = self.active.as_ref().map(|active| (active.revision.clone(), active.source.clone()));
        let choices: Wanted = wanted.into_iter().chain(running).collect();
        self.renderings.retain(|id, _| choices.iter().any(|(choice, _)| choice == id));
        self.rejections.retain(|id, _| choices.iter().any(|(choice, _)| choice == id));

        let mut failure = None;
        for (id, source) in &choices {
            let Err(problem) = self.try_revision(admin, id, source, &backends).await? else { break };
            failure.get_or_insert(Failure { revision: id.clone(), problem });
            // Stale backends are a smaller step back than an older VCL.
            if self.active.as_ref().is_some_and(|active| active.revision == *id) && admin.child_runs().await? {
                break;
            }
        }
        // `std.fileread` reads them while the VCL runs.
        if let Some(Err(error)) = self.active.as_ref().map(|active| self.files.hold(&active.rendered)) {
            tracing::warn!(%error, "cannot restore the files of the active VCL");
        }
        self.observe(admin, Some(failure)).await
    }

    /// The inner error is the revision's fault; the outer one is not.
    async fn try_revision(
        &mut self,
        admin: &mut Admin,
        id: &RevisionId,
        source: &Arc<Source>,
        backends: &Arc<Backends>,
    ) -> Result<Result<(), Problem>, Error> {
        let has_cache = self.state.borrow().serving;
        loop {
            let rendered = match self.render(id, source, backends).await {
                Ok(rendered) => rendered,
                Err(problem) => return Ok(Err(problem)),
            };
            if let Some(rejection) =
                self.rejections.get(id).filter(|rejection| rejection.stands(&rendered.digest, has_cache))
            {
                return Ok(Err(rejection.problem.clone()));
            }
            let (status, text) = match self.activate(admin, id, source, &rendered, backends).await? {
                Ok(()) => {
                    self.rejections.remove(id);
                    return Ok(Ok(()));
                }
                Err(refusal) => refusal,
            };
            if rendered.mode == Mode::Live && !self.vmod_loads(admin).await? {
                tracing::warn!("the vmod does not load in this Varnish; generating backends.vcl instead");
                self.vmod = None;
                self.renderings.clear();
                continue;
            }
            let rejection = Rejection::new(status, &text, &rendered.digest, self.rejections.get(id));
            tracing::error!(revision = %id, "the VCL does not load: {}", rejection.problem.message);
            let problem = rejection.problem.clone();
            self.rejections.insert(id.clone(), rejection);
            return Ok(Err(problem));
        }
    }

    async fn render(
        &mut self,
        id: &RevisionId,
        source: &Arc<Source>,
        backends: &Arc<Backends>,
    ) -> Result<Arc<Rendered>, Problem> {
        let still_right = |known: &&Rendering| {
            Arc::ptr_eq(&known.backends, backends)
                || (known.backends.has_outline_of(backends)
                    && known.result.as_ref().is_ok_and(|it| !it.follows_backends))
        };
        if let Some(known) = self.renderings.get(id).filter(still_right) {
            return known.result.clone();
        }
        let (source, shared, node) = (source.clone(), backends.clone(), self.node.clone());
        let (vmod, members_dir) = (self.vmod.clone(), self.layout.members_dir());
        let render = move || {
            vcl::render(
                &source,
                &Supply { backends: &shared, own_node: &node, vmod: vmod.as_deref(), members_dir: &members_dir },
            )
        };
        let result = tokio::task::spawn_blocking(render).await;
        let result = result.unwrap_or_else(|error| Err(Problem::new("ReloadError", error.to_string()))).map(Arc::new);
        self.renderings.insert(id.clone(), Rendering { backends: backends.clone(), result: result.clone() });
        result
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
            ..Report::default()
        });
        let state = State { serving, active_vcl, version: admin.version.clone(), report };
        self.state.send_if_modified(|old| std::mem::replace(old, state.clone()) != state);
        self.retired.sweep(admin, &vcls).await
    }
}
