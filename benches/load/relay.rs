//! Puts the API server further away. It passes TLS through, so each client keeps its own protocol, and it runs on
//! threads, whose sleep is finer than tokio's millisecond.

use std::{
    io::{self, Read, Write},
    net::{Shutdown, SocketAddr, TcpListener, TcpStream},
    sync::mpsc,
    thread,
    time::{Duration, Instant},
};

/// Returns the address at which all that is sent reaches `server` after `delay`.
pub fn start(server: SocketAddr, delay: Duration) -> SocketAddr {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = listener.local_addr().unwrap();
    thread::spawn(move || listener.incoming().flatten().for_each(|near| _ = relay(near, server, delay)));
    address
}

fn relay(mut near: TcpStream, server: SocketAddr, delay: Duration) -> io::Result<()> {
    let mut far = TcpStream::connect(server)?;
    near.set_nodelay(true).and(far.set_nodelay(true))?;
    let (mut from_near, mut from_far) = (near.try_clone()?, far.try_clone()?);
    let (sender, in_transit) = mpsc::channel();
    thread::spawn(move || {
        let mut buffer = vec![0; 64 << 10];
        while let Ok(length @ 1..) = from_near.read(&mut buffer) {
            _ = sender.send((Instant::now() + delay, buffer[..length].to_vec()));
        }
    });
    thread::spawn(move || {
        for (due, bytes) in in_transit {
            thread::sleep(due.saturating_duration_since(Instant::now()));
            _ = far.write_all(&bytes);
        }
        far.shutdown(Shutdown::Both)
    });
    thread::spawn(move || {
        _ = io::copy(&mut from_far, &mut near);
        near.shutdown(Shutdown::Both)
    });
    Ok(())
}
