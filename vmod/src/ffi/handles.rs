//! Safe handles on a VCL and on a native backend.

use super::vrt::{self, Ctx, Director, Opaque};
use crate::members::Member;
use std::{
    ffi::{CStr, CString},
    net::SocketAddr,
    ptr::{null, null_mut},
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

    /// Timeouts come from varnishd's parameters, and the probe from the VCL's `probe default`, if it has one.
    pub fn new_backend(&self, member: &Member) -> Option<Backend> {
        let name = CString::new(member.name.as_str()).ok()?;
        let host = CString::new(member.address.to_string()).ok()?;
        let sockaddr = sockaddr(member.address);
        // SAFETY: `sockaddr` holds a whole sockaddr_in or sockaddr_in6, which is copied.
        let ip = unsafe { vrt::VSA_Malloc(sockaddr.as_ptr().cast(), sockaddr.len() as u32) };
        if ip.is_null() {
            return None;
        }
        let (ipv4, ipv6) = if member.address.is_ipv4() { (ip.cast_const(), null()) } else { (null(), ip.cast_const()) };
        let endpoint = vrt::Endpoint { magic: vrt::ENDPOINT_MAGIC, ipv4, ipv6, ..Default::default() };
        let mut spec = vrt::BackendSpec {
            magic: vrt::BACKEND_MAGIC,
            endpoint: &endpoint,
            vcl_name: name.as_ptr(),
            hosthdr: host.as_ptr(),
            ..Default::default()
        };
        spec.timeouts.fill(vrt::DEFAULT_TIMEOUT);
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
fn sockaddr(address: SocketAddr) -> Vec<u8> {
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
    pub(super) fn if_healthy(&self, ctx: &Ctx) -> Option<*const Director> {
        // SAFETY: we hold a reference on the backend until we are dropped; the time of change is optional.
        (unsafe { vrt::VRT_Healthy(ctx, self.0, null_mut()) } != 0).then_some(self.0)
    }
}

impl Drop for Backend {
    fn drop(&mut self) {
        // SAFETY: this gives up the reference that VRT_new_backend gave us, once. The context is not used.
        unsafe { vrt::VRT_delete_backend(null(), &mut self.0) }
    }
}
