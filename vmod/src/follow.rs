//! Keeps a group in step with its file. The agent wakes us over a Unix socket next to the file: that works
//! while the admin CLI is blocked by a compile, and no HTTP client can reach it.

use crate::group::Group;
use std::{
    io::{self, ErrorKind, Read},
    net::Shutdown,
    os::unix::net::UnixStream,
    sync::{
        Arc, Mutex, PoisonError,
        atomic::{AtomicBool, Ordering},
    },
    thread::{self, JoinHandle},
    time::{Duration, Instant},
};

/// How often we look for retired backends, and for the agent while it is away.
const TICK: Duration = Duration::from_millis(200);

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
            group.roster.sweep(Instant::now());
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
