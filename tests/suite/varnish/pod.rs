//! What a cache pod holds: a real varnishd, and all of the agent that needs no Kubernetes.

use super::origin::Origin;
use crate::support::{free_port, http::Site, setting, varnish_program};
use std::{
    fs,
    os::unix::{fs::PermissionsExt, process::CommandExt},
    process::{Child, Command, Stdio},
    sync::Arc,
};
use tokio::sync::watch;
use tokio_util::task::AbortOnDropHandle;
use varnish_operator::{
    agent::{self, Channels, Choice, Identity, Layout, State, Wanted, dns},
    api::{
        Key,
        exchange::{Backends, DEFAULT_GROUP, Group, Member, Presence, Report},
        status::Problem,
        vcl::Guard,
    },
    varnish::admin::Admin,
    vcl::{Source, data::Secrets},
};

const SECRET: &[u8] = b"not text: \xff\x00\n";

pub struct CachePod {
    pub site: Site,
    /// As its peers know it.
    pub member: Member,
    pub resolved: watch::Sender<dns::Resolved>,
    pub layout: Layout,
    pub state: watch::Sender<State>,
    pub channels: Channels,
    pub peers_address: std::net::SocketAddr,
    agent: Option<AbortOnDropHandle<()>>,
    pub varnishd: Child,
    /// For the next start.
    pub command: Command,
    dir: tempfile::TempDir,
}

pub fn vcl(files: &[(&str, &str)]) -> Source {
    Source {
        entrypoint: "main.vcl".into(),
        inputs: Default::default(),
        files: files.iter().map(|(name, text)| ((*name).into(), text.as_bytes().into())).collect(),
    }
}

/// On the live path, with `rest` after the include.
pub fn live_vcl(rest: &str) -> Source {
    vcl(&[("main.vcl", &format!("vcl 4.1;\ninclude \"backends.vcl\";\n{rest}\n"))])
}

/// `settings` are those of a group in the spec.
pub fn group(origins: &[&Origin], settings: serde_json::Value) -> Group {
    let policy = serde_json::from_value(serde_json::json!({"tuning": settings})).unwrap();
    Group { members: origins.iter().map(|origin| origin.member.clone()).collect(), policy: Some(policy) }
}

pub fn groups<const N: usize>(groups: [(&str, Group); N]) -> Backends {
    Backends { groups: groups.map(|(name, group)| (name.to_owned(), group)).into(), ..Backends::default() }
}

impl CachePod {
    /// Serving `source` from `origins`.
    pub async fn serving(source: &Source, origins: &[&Origin]) -> Self {
        let pod = Self::start(&[]);
        pod.set_origins(origins);
        pod.run(source).await;
        pod
    }

    /// With nothing published yet.
    pub fn start(arguments: &[&str]) -> Self {
        let mut pod = Self::without_agent(arguments);
        pod.set_settings(serde_json::json!({}));
        pod.set_roster([&pod]);
        pod.start_agent();
        pod
    }

    pub fn without_agent(arguments: &[&str]) -> Self {
        let dir = tempfile::tempdir_in("/tmp").unwrap();
        let (root, port) = (dir.path(), free_port());
        fs::set_permissions(root, fs::Permissions::from_mode(0o755)).unwrap();
        let layout = Layout {
            admin: ([127, 0, 0, 1], free_port()).into(),
            http: ([127, 0, 0, 1], port).into(),
            invalidation: ([127, 0, 0, 1], free_port()).into(),
            callers_port: free_port(),
            log_bytes: 64 << 10,
            bounds_transient: true,
            token_file: root.join("token"),
            secret_file: root.join("secret"),
            vcl_dir: root.join("etc"),
            work_dir: root.join("work"),
            run_dir: root.to_owned(),
            programs: root.to_owned(),
        };
        for program in ["bin/varnishstat", "bin/varnishlog"] {
            varnish_program(root, program);
        }
        fs::write(&layout.secret_file, SECRET).unwrap();
        fs::create_dir(&layout.vcl_dir).unwrap();
        assert!(
            Command::new("cp")
                .arg("-r")
                .arg(setting("VARNISH_OPERATOR_DIST") + "/vmods")
                .arg(root)
                .status()
                .unwrap()
                .success()
        );

        let mut command = Command::new(varnish_program(root, "sbin/varnishd"));
        command.args(["-F", "-j", "none", "-f", "", "-p", "thread_pool_min=10", "-p", "cli_limit=16m", "-l", "2m"]);
        command.args(["-a", &format!("127.0.0.1:{port}"), "-T", &layout.admin.to_string()]);
        command.args(["-a", &format!("invalidate={}", layout.invalidation)]);
        command.args(["-p", &format!("vcl_path={}", layout.vcl_dir.display())]);
        command.arg("-n").arg(&layout.work_dir).arg("-S").arg(&layout.secret_file).args(arguments);
        command.process_group(0).stdout(Stdio::null()).stderr(fs::File::create(root.join("log")).unwrap());
        Self {
            site: Site::new(format!("127.0.0.1:{port}")),
            member: Member::new(format!("cache-{port}"), ([127, 0, 0, 1], port).into()),
            resolved: watch::Sender::default(),
            layout,
            state: watch::Sender::default(),
            channels: Channels::default(),
            peers_address: ([127, 0, 0, 1], free_port()).into(),
            agent: None,
            varnishd: command.spawn().unwrap(),
            command,
            dir,
        }
    }

    pub fn start_agent(&mut self) {
        (self.channels.state, self.channels.health) = Default::default();
        (self.state, self.resolved) = (self.channels.state.clone(), self.channels.resolved.clone());
        let (layout, channels, name) = (self.layout.clone(), self.channels.clone(), self.member.name.clone());
        let identity = Identity {
            cluster: Key::new("", ""),
            pod_name: name.clone(),
            pod_uid: name,
            node: "here".into(),
            address: self.peers_address,
        };
        let agent = async move { agent::look_after_varnish(&layout, &identity, &channels).await.unwrap() };
        self.agent = Some(AbortOnDropHandle::new(tokio::spawn(agent)));
    }

    pub fn set_settings(&self, settings: serde_json::Value) {
        self.channels.settings.send_replace(Some(Arc::new(serde_json::from_value(settings).unwrap())));
    }

    /// As the reports would. Its UID is its name.
    pub fn set_roster<'a>(&self, pods: impl IntoIterator<Item = &'a Self>) {
        let entry = |pod: &Self| {
            let name = pod.member.name.clone();
            (name.clone(), Presence { name, address: pod.peers_address, started: 0, stopped: false })
        };
        self.channels.roster.send_replace(Some(pods.into_iter().map(entry).collect()));
    }

    pub fn readiness(&self) -> Result<(), String> {
        self.channels.health.borrow().readiness(&self.state.borrow())
    }

    pub async fn ready(&self) {
        eventually!(self.readiness().err(), None);
    }

    pub fn problems(&self) -> Vec<Problem> {
        self.channels.health.borrow().problems.values().cloned().collect()
    }

    pub async fn stop_agent(&mut self) {
        let agent = self.agent.take().unwrap();
        agent.abort();
        _ = agent.await;
        // The tasks of its connections end a moment later.
        tokio::task::yield_now().await;
    }

    pub fn set_origins(&self, origins: &[&Origin]) {
        self.set_members(origins.iter().map(|origin| origin.member.clone()).collect());
    }

    pub fn set_members(&self, members: Vec<Member>) {
        let groups = [(DEFAULT_GROUP.into(), Group { members, policy: None })].into();
        self.publish(Backends { groups, ..Backends::default() });
    }

    pub fn publish(&self, backends: Backends) {
        self.channels.published.send_replace(Some(Arc::new(backends)));
    }

    /// The best first.
    pub fn want(&self, sources: &[&Source]) {
        self.want_with(sources, None, &Secrets::new());
    }

    /// Each call with a guard is another attempt.
    pub fn want_with(&self, sources: &[&Source], guard: Option<Guard>, secrets: &Secrets) {
        let choice = |source: &&Source| Choice {
            id: source.id(),
            source: Arc::new((*source).clone()),
            secrets: Ok(secrets.clone()),
        };
        let attempt = guard.map_or(0, |_| fastrand::i64(1..));
        self.channels.wanted.send_replace(Wanted { revisions: sources.iter().map(choice).collect(), attempt, guard });
    }

    pub async fn run(&self, source: &Source) {
        self.want(&[source]);
        self.runs(source).await;
    }

    pub async fn runs(&self, source: &Source) -> Report {
        eventually!(self.report(), |report| report.revision == Some(source.id()))
    }

    pub async fn rejects(&self, source: &Source) -> Problem {
        eventually!(self.report().failure, |failure| failure
            .as_ref()
            .is_some_and(|failure| failure.revision == source.id()))
        .unwrap()
        .problem
    }

    pub fn report(&self) -> Report {
        self.state.borrow().report.clone().unwrap_or_default()
    }

    pub fn active_vcl(&self) -> String {
        self.state.borrow().active_vcl.clone()
    }

    pub async fn admin(&self) -> Admin {
        eventually!(Admin::connect(self.layout.admin, SECRET).await.map(drop), |connected| connected.is_ok()).unwrap();
        Admin::connect(self.layout.admin, SECRET).await.unwrap()
    }

    /// The VCLs that are not yet discarded.
    pub async fn loaded(&self) -> usize {
        self.admin().await.vcls().await.unwrap().iter().filter(|vcl| vcl.status != "discarded").count()
    }

    pub async fn child(&self) -> String {
        let pids = self.admin().await.run(&["pid"]).await.unwrap();
        pids.lines().find_map(|line| line.strip_prefix("Worker:")).unwrap_or_default().trim().to_owned()
    }

    pub async fn kill_child(&self) {
        assert!(Command::new("kill").args(["-KILL", &self.child().await]).status().unwrap().success());
    }

    pub async fn restart_varnishd(&mut self) {
        self.stop_varnishd();
        eventually!(self.state.borrow().serving, false);
        self.varnishd = self.command.spawn().unwrap();
    }

    fn stop_varnishd(&mut self) {
        // The whole group, as the end of a container would. After SIGTERM, Varnish 8 and 9 linger for a minute.
        _ = Command::new("kill").args(["-KILL", "--", &format!("-{}", self.varnishd.id())]).output();
        _ = self.varnishd.wait();
    }

    pub fn log(&self) -> String {
        fs::read_to_string(self.dir.path().join("log")).unwrap()
    }
}

impl Drop for CachePod {
    fn drop(&mut self) {
        if std::thread::panicking() {
            eprintln!("{:?}\nvarnishd said:\n{}", *self.state.borrow(), self.log());
        }
        self.stop_varnishd();
    }
}
