//! A safe handle on the request or fetch that Varnish calls us for.

use super::{
    Backend,
    entry::guarded,
    handles::sockaddr,
    vrt::{self, Constant, Ctx, Text},
};
use crate::load::Fetch;
use std::{
    cell::RefCell,
    ffi::{CStr, CString, c_void},
    net::IpAddr,
    ptr::{null, null_mut},
};

/// Only entry points make one, from the context that Varnish has passed them.
pub struct Task<'a>(pub(super) &'a Ctx);

/// # Safety
/// `text` must be null, or end in NUL and live for `'a`.
pub(super) unsafe fn bytes<'a>(text: Text) -> Option<&'a [u8]> {
    // SAFETY: the caller's promise.
    (!text.is_null()).then(|| unsafe { CStr::from_ptr(text) }.to_bytes())
}

fn header_name(name: &str) -> Option<CString> {
    let length = i8::try_from(name.len() + 1).ok()?;
    CString::new([&[length as u8], name.as_bytes(), b":"].concat()).ok()
}

impl Task<'_> {
    fn in_fetch(&self) -> bool {
        !self.0.bo.is_null()
    }

    /// False in `vcl_init` and under the admin CLI.
    fn has_request(&self) -> bool {
        self.in_fetch() || !self.0.req.is_null()
    }

    pub fn is_healthy(&self, backend: &Backend) -> bool {
        // SAFETY: a `Backend` holds a reference on its director; the time of change is optional.
        unsafe { vrt::VRT_Healthy(self.0, backend.director(), null_mut()) != 0 }
    }

    /// Of `bereq` in a fetch, else of `req`.
    pub fn url(&self) -> &[u8] {
        let read = if self.in_fetch() { vrt::VRT_r_bereq_url } else { vrt::VRT_r_req_url };
        // SAFETY: that request exists, and its text lives as long as the task.
        self.has_request().then(|| unsafe { bytes(read(self.0)) }).flatten().unwrap_or_default()
    }

    /// Of `bereq` in a fetch, else of `req`.
    pub fn header(&self, name: &str) -> Option<&[u8]> {
        let name = header_name(name).filter(|_| self.has_request())?;
        let of = if self.in_fetch() { vrt::HEADER_OF_BEREQ } else { vrt::HEADER_OF_REQ };
        // SAFETY: as in `url`; the name is in Varnish's form.
        unsafe { bytes(vrt::VRT_GetHdr(self.0, &vrt::Header { of, name: name.as_ptr() })) }
    }

    /// Returns whether it was set: Varnish drops a header for which it has no room.
    pub fn set_fetch_header(&self, name: &str, value: &[u8]) -> bool {
        if let (true, Some(name), Ok(value)) = (self.in_fetch(), header_name(name), CString::new(value)) {
            let header = vrt::Header { of: vrt::HEADER_OF_BEREQ, name: name.as_ptr() };
            // SAFETY: a fetch has a `bereq`, both texts are copied, and the last argument is optional.
            unsafe { vrt::VRT_SetHdr(self.0, &header, value.as_ptr(), null()) }
        }
        !self.in_fetch() || self.header(name) == Some(value)
    }

    /// For the rest of the connection. VCL has no word for that, and the PROXY protocol would cost a connection per hop.
    pub fn set_client_ip(&self, ip: IpAddr) {
        let sockaddr = sockaddr((ip, 0).into());
        if self.has_request() && !self.in_fetch() {
            // SAFETY: a session keeps the address in its own workspace, with room for either family. Only a peer gets
            // here: it speaks HTTP/1 and starts no background fetch, so no other thread reads the address meanwhile.
            unsafe { vrt::VSA_Build(vrt::VRT_r_client_ip(self.0), sockaddr.as_ptr().cast(), sockaddr.len() as u32) };
        }
    }

    /// None outside a fetch, or if its workspace is full.
    pub fn fetch(&self) -> Option<&RefCell<Fetch>> {
        let methods = &raw const FETCH_METHODS.0;
        // SAFETY: task storage starts zeroed, belongs to one thread, and outlives the fetch's retries. Under this id it
        // holds nothing but our box, which `drop_fetch` frees when the task ends.
        unsafe {
            let private = self.in_fetch().then(|| vrt::VRT_priv_task(self.0, methods.cast()).as_mut())??;
            if private.pointer.is_null() {
                (private.pointer, private.methods) = (Box::into_raw(Box::<RefCell<Fetch>>::default()).cast(), methods);
            }
            Some(&*private.pointer.cast())
        }
    }
}

static FETCH_METHODS: Constant<vrt::PrivateMethods> =
    Constant(vrt::PrivateMethods { magic: vrt::PRIVATE_METHODS_MAGIC, kind: c"fetch".as_ptr(), fini: drop_fetch });

unsafe extern "C" fn drop_fetch(_: *const Ctx, fetch: *mut c_void) {
    // SAFETY: Varnish calls this once, with the box that `Task::fetch` has stored.
    guarded((), || drop(unsafe { Box::from_raw(fetch.cast::<RefCell<Fetch>>()) }));
}
