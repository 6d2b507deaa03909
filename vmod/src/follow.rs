//! Keeps a group in step with its file. The agent wakes us over a Unix socket next to the file: that works
//! while the admin CLI is blocked by a compile, and no HTTP client can reach it.

use crate::{
    ffi::{Backend, Vcl},
    members,
    ring::Ring,
};
use std::{
    fs,
    io::{self, ErrorKind, Read},
    net::Shutdown,
    os::unix::net::UnixStream,
    path::PathBuf,
    sync::{
        Arc, Mutex, PoisonError,
        atomic::{AtomicBool, Ordering},
    },
    thread::{self, JoinHandle},
    time::{Duration, Instant},
};

/// How often we look for retired backends, and for the agent while it is away.
const TICK: Duration = Duration::from_millis(200);

pub struct Group {
    pub ring: Ring<Backend>,
    /// Varnish has told this VCL's directors that it is warm. A backend added earlier would be told twice.
    pub warm: AtomicBool,
    vcl: Vcl,
    file: PathBuf,
    retired_marker: PathBuf,
}

impl Group {
    pub fn new(vcl: Vcl, file: PathBuf) -> Self {
        let retired_marker = file.with_file_name("retired").join(vcl.name());
        Self { ring: Ring::new(), warm: AtomicBool::new(false), vcl, file, retired_marker }
    }

    pub fn load(&self) -> Result<(), String> {
        fs::read_to_string(&self.file)
            .map_err(|error| error.to_string())
            .and_then(|text| members::parse(&text))
            .and_then(|wanted| self.ring.update(&wanted, Instant::now(), |member| self.vcl.new_backend(member)))
            .map_err(|error| format!("{}: {error}", self.file.display()))
    }

    /// The agent marks a VCL some time before it discards it, so that no backend is added or deleted while
    /// Varnish cools it: not every version survives that.
    fn retired(&self) -> bool {
        self.retired_marker.exists()
    }
}

pub struct Follower {
    control: Arc<Control>,
    thread: JoinHandle<()>,
}

#[derive(Default)]
struct Control {
    stop: AtomicBool,
    socket: Mutex<Option<Arc<UnixStream>>>,
}

impl Follower {
    pub fn start(group: Arc<Group>) -> io::Result<Self> {
        let control = Arc::new(Control::default());
        let shared = control.clone();
        let thread = thread::Builder::new().name("members".into()).spawn(move || follow(&group, &shared))?;
        Ok(Self { control, thread })
    }

    pub fn stop(self) {
        self.control.stop.store(true, Ordering::SeqCst);
        if let Some(socket) = self.control.socket.lock().unwrap_or_else(PoisonError::into_inner).take() {
            let _ = socket.shutdown(Shutdown::Both);
        }
        self.thread.thread().unpark();
        // A panic has been printed by then, and must go no further.
        let _ = self.thread.join();
    }
}

fn follow(group: &Group, control: &Control) {
    let mut socket = None;
    let mut changed = true;
    let mut last_error = None;
    while !control.stop.load(Ordering::SeqCst) {
        if !group.warm.load(Ordering::SeqCst) {
            thread::park_timeout(Duration::from_millis(1));
            continue;
        }
        if socket.is_none() {
            // Connect before reading, so that no change falls between the two.
            socket = connect(group).ok().map(Arc::new);
            control.socket.lock().unwrap_or_else(PoisonError::into_inner).clone_from(&socket);
            changed = true;
        }
        if !group.retired() {
            if std::mem::take(&mut changed) {
                let error = group.load().err();
                if let Some(error) = error.as_ref().filter(|error| Some(*error) != last_error.as_ref()) {
                    eprintln!("varnish_operator: keeping the old members: {error}");
                }
                last_error = error;
            }
            group.ring.sweep(Instant::now());
        }
        match socket.as_deref().map(|mut socket| socket.read(&mut [0; 64])) {
            Some(Ok(1..)) => changed = true,
            Some(Err(error)) if matches!(error.kind(), ErrorKind::WouldBlock | ErrorKind::Interrupted) => {}
            _ => {
                socket = None;
                thread::park_timeout(TICK);
            }
        }
    }
}

fn connect(group: &Group) -> io::Result<UnixStream> {
    let socket = UnixStream::connect(group.file.with_file_name("notify"))?;
    socket.set_read_timeout(Some(TICK))?;
    Ok(socket)
}
