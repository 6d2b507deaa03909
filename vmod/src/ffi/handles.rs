//! Safe handles on a VCL and on a native backend.

use super::vrt::{self, Ctx, Director, Opaque};
use crate::feed::{Feed, Span, Target};
use std::{
    ffi::{CStr, CString},
    net::SocketAddr,
    ptr::null,
};

pub struct Vcl(Opaque);

// SAFETY: the calls that we make with a VCL take Varnish's own locks, and are meant for any thread.
unsafe impl Send for Vcl {}
// SAFETY: as above.
unsafe impl Sync for Vcl {}

impl Vcl {
    /// # Safety
    /// The handle, and each backend made from it, must be last used before the VCL's `vcl_fini` ends.
    pub(super) unsafe fn of(ctx: &Ctx) -> Self {
        Self(ctx.vcl)
    }

    pub fn name(&self) -> String {
        // SAFETY: a loaded VCL has a name, which lives as long as it does.
        unsafe { CStr::from_ptr(vrt::VCL_Name(self.0)) }.to_string_lossy().into_owned()
    }

    /// What `feed` leaves open comes from varnishd's parameters, and from the VCL's `probe default`.
    pub fn new_backend(&self, member: &Target, feed: &Feed) -> Option<Backend> {
        let (connection, address) = (&feed.tuning.connection, member.address.to_string());
        let own_host = if member.host.is_empty() { &address } else { &member.host };
        let host = connection.host_header.as_ref().unwrap_or(own_host);
        let server_name = connection.tls.as_ref().and_then(|tls| tls.server_name.as_deref());
        let server_name = server_name.unwrap_or_else(|| host.rsplit_once(':').map_or(host, |(name, _port)| name));
        let path = connection.probe.as_ref().and_then(|probe| probe.path.as_deref()).unwrap_or("/");
        let [name, host, server_name, path] = [&member.name, host, server_name, path].map(CString::new);
        let (name, host, server_name, path) = (name.ok()?, host.ok()?, server_name.ok()?, path.ok()?);
        let seconds = |span| Span::duration(span).map(|duration| duration.as_secs_f64());
        let probe = connection.probe.as_ref().map(|probe| vrt::Probe {
            magic: vrt::PROBE_MAGIC,
            url: path.as_ptr(),
            timeout: seconds(&probe.timeout).unwrap_or_default(),
            interval: seconds(&probe.interval).unwrap_or_default(),
            expected_status: probe.expected_status.unwrap_or_default() as _,
            window: 3,
            threshold: 2,
            // A member starts healthy, or each reload would fail requests. A peer must answer before it gets the token.
            initial: if feed.peers.is_some() { 1 } else { 2 },
            expects_close: 1,
            ..Default::default()
        });

        let sockaddr = sockaddr(member.address);
        // SAFETY: `sockaddr` holds a whole sockaddr_in or sockaddr_in6, which is copied.
        let ip = unsafe { vrt::VSA_Malloc(sockaddr.as_ptr().cast(), sockaddr.len() as u32) };
        if ip.is_null() {
            return None;
        }
        let (ipv4, ipv6) = if member.address.is_ipv4() { (ip.cast_const(), null()) } else { (null(), ip.cast_const()) };
        let mut endpoint = vrt::Endpoint { magic: vrt::ENDPOINT_MAGIC, ipv4, ipv6, ..Default::default() };
        if let Some(tls) = &connection.tls {
            let check = if tls.insecure_skip_verify == Some(true) { vrt::TLS_NO_VERIFY } else { vrt::TLS_VERIFY_HOST };
            (endpoint.sslflags, endpoint.hosthdr) = (vrt::TLS_ENABLE | check, server_name.as_ptr());
        }
        let mut spec = vrt::BackendSpec {
            magic: vrt::BACKEND_MAGIC,
            endpoint: &endpoint,
            vcl_name: name.as_ptr(),
            hosthdr: host.as_ptr(),
            probe: probe.as_ref().map_or(null(), std::ptr::from_ref),
            ..Default::default()
        };
        spec.timeouts.fill(vrt::DEFAULT_TIMEOUT);
        let timeouts = [&connection.connect_timeout, &connection.first_byte_timeout, &connection.between_bytes_timeout];
        spec.timeouts[..3].copy_from_slice(&timeouts.map(|span| seconds(span).unwrap_or(vrt::DEFAULT_TIMEOUT)));
        spec.limits[0] = connection.max_connections.unwrap_or_default() as _;
        let ctx = Ctx { magic: vrt::CTX_MAGIC, vcl: self.0, ..Default::default() };
        // SAFETY: Varnish reads only the VCL from the context and copies all of `spec`; `ip` came from malloc.
        let director = unsafe {
            let director = vrt::VRT_new_backend(
                &ctx,
                &spec,
                #[cfg(not(vrt15))]
                null(),
            );
            libc::free(ip);
            director
        };
        (!director.is_null()).then(|| Backend(director))
    }
}

/// Linux's `sockaddr_in` or `sockaddr_in6`.
pub(super) fn sockaddr(address: SocketAddr) -> Vec<u8> {
    let port = address.port().to_be_bytes();
    let family = |family: i32| (family as libc::sa_family_t).to_ne_bytes();
    match address {
        SocketAddr::V4(v4) => [&family(libc::AF_INET)[..], &port, &v4.ip().octets(), &[0; 8]].concat(),
        SocketAddr::V6(v6) => [&family(libc::AF_INET6)[..], &port, &[0; 4], &v6.ip().octets(), &[0; 4]].concat(),
    }
}

pub struct Backend(*const Director);

// SAFETY: Varnish shares backends among its worker threads and locks them itself.
unsafe impl Send for Backend {}
// SAFETY: as above.
unsafe impl Sync for Backend {}

impl Backend {
    pub fn director(&self) -> *const Director {
        self.0
    }
}

impl Drop for Backend {
    fn drop(&mut self) {
        // SAFETY: this gives up the reference that VRT_new_backend gave us, once. The context is not used.
        unsafe { vrt::VRT_delete_backend(null(), &mut self.0) }
    }
}
