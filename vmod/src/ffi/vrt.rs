//! Declarations from `vrt.h`, `vcl.h` and `vsa.h` of Varnish 7.1 (`vrt15`), 7.7, 8.0 and 9.0.

use std::ffi::{c_char, c_int, c_long, c_uint, c_void};

pub type Opaque = *const c_void;
pub type Text = *const c_char;

pub const CTX_MAGIC: c_uint = 0x6bb8_f0db;
pub const ENDPOINT_MAGIC: c_uint = 0xcc41_9347;
pub const BACKEND_MAGIC: c_uint = 0x4799_ce6c;
pub const METHODS_MAGIC: c_uint = 0x4ec0_c4bb;
pub const PROBE_MAGIC: c_uint = 0x8499_8490;
pub const PRIVATE_METHODS_MAGIC: c_uint = 0xcea5_ff99;
pub const CONF_MAGIC: c_uint = 0x7406_c509;

pub const EVENT_LOAD: c_uint = 0;
pub const EVENT_WARM: c_uint = 1;
pub const EVENT_COLD: c_uint = 2;
pub const EVENT_DISCARD: c_uint = 3;

pub const HEADER_OF_REQ: c_uint = 0;
pub const HEADER_OF_BEREQ: c_uint = 4;

pub const TLS_ENABLE: c_uint = 1;
pub const TLS_NO_VERIFY: c_uint = 4;
pub const TLS_VERIFY_HOST: c_uint = 8;

/// "Use the runtime parameter".
pub const DEFAULT_TIMEOUT: f64 = if cfg!(vrt15) { 0.0 } else { -1.0 };

#[repr(C)]
#[derive(Default)]
pub struct Ctx {
    pub magic: c_uint,
    pub syntax_version_method: [c_uint; 3],
    pub handling_msg_vsl: [Opaque; 3],
    pub vcl: Opaque,
    pub ws_sp: [Opaque; 2],
    pub req: Opaque,
    pub client_headers: [Opaque; 3],
    pub bo: Opaque,
    pub backend_headers: [Opaque; 2],
    pub now: f64,
    pub specific_called: [Opaque; 2],
}

#[repr(C)]
#[derive(Default)]
pub struct Endpoint {
    pub magic: c_uint,
    pub ipv4: Opaque,
    pub ipv6: Opaque,
    pub uds_path: Text,
    pub preamble: Opaque,
    // From 9.0; older versions do not read this far.
    pub sslflags: c_uint,
    pub hosthdr: Text,
}

#[repr(C)]
#[derive(Default)]
pub struct BackendSpec {
    pub magic: c_uint,
    pub endpoint: *const Endpoint,
    pub vcl_name: Text,
    pub hosthdr: Text,
    #[cfg(not(vrt15))]
    pub authority: Text,
    pub timeouts: [f64; if cfg!(vrt15) { 3 } else { 4 }],
    pub limits: [c_uint; if cfg!(vrt15) { 2 } else { 3 }],
    pub probe: *const Probe,
}

/// A zero stands for Varnish's default.
#[repr(C)]
#[derive(Default)]
pub struct Probe {
    pub magic: c_uint,
    pub url: Text,
    pub request: Text,
    pub timeout: f64,
    pub interval: f64,
    pub expected_status: c_uint,
    pub window: c_uint,
    pub threshold: c_uint,
    pub initial: c_uint,
    // 7.1 does not read this far.
    pub expects_close: c_uint,
}

#[repr(C)]
pub struct Header {
    pub of: c_uint,
    /// A byte with the length of the rest, the name, and a colon.
    pub name: Text,
}

/// The start of `struct director`; only ever behind a pointer.
#[repr(C)]
pub struct Director {
    pub magic: c_uint,
    pub private: Opaque,
}

#[repr(C)]
pub struct Methods {
    pub magic: c_uint,
    pub kind: Text,
    pub http1pipe: Opaque,
    pub healthy: unsafe extern "C" fn(*const Ctx, *const Director, *mut f64) -> c_uint,
    pub resolve: unsafe extern "C" fn(*const Ctx, *const Director) -> *const Director,
    pub gethdrs_getip_finish: [Opaque; 3],
    pub event: unsafe extern "C" fn(*const Director, c_uint),
    #[cfg(not(vrt15))]
    pub release: Opaque,
    pub destroy: unsafe extern "C" fn(*const Director),
    pub panic_list: [Opaque; 2],
}

#[repr(C)]
pub struct Private {
    pub pointer: *mut c_void,
    pub length: c_long,
    pub methods: *const PrivateMethods,
}

#[repr(C)]
pub struct PrivateMethods {
    pub magic: c_uint,
    pub kind: Text,
    pub fini: unsafe extern "C" fn(*const Ctx, *mut c_void),
}

#[repr(transparent)]
pub struct Constant<T>(pub T);
// SAFETY: we use it only for tables that nobody writes to, of pointers to functions and constant strings.
unsafe impl<T> Sync for Constant<T> {}

/// The start of `struct VCL_conf`, which every compiled VCL exports; only ever behind a pointer.
#[repr(C)]
pub struct Conf {
    pub magic: c_uint,
    pub syntax: c_uint,
    pub default_director: *mut *const Director,
}

#[repr(C)]
pub struct VmodData {
    pub vrt_major: c_uint,
    pub vrt_minor: c_uint,
    pub file_id: Text,
    pub name: Text,
    pub func_name: Text,
    pub func: Opaque,
    pub func_len: c_int,
    pub proto: Text,
    pub json: Text,
    pub abi: Text,
    // From 7.7; 7.1 does not read this far.
    pub vcs: Text,
    pub version: Text,
}

unsafe extern "C" {
    pub fn VRT_new_backend(
        ctx: *const Ctx,
        spec: *const BackendSpec,
        #[cfg(not(vrt15))] via: *const Director,
    ) -> *const Director;
    pub fn VRT_delete_backend(ctx: *const Ctx, backend: *mut *const Director);
    pub fn VRT_Healthy(ctx: *const Ctx, backend: *const Director, changed: *mut f64) -> c_uint;
    pub fn VRT_AddDirector(
        ctx: *const Ctx,
        methods: *const Methods,
        private: Opaque,
        fmt: Text,
        ...
    ) -> *const Director;
    pub fn VRT_DelDirector(director: *mut *const Director);
    pub fn VRT_VCL_Prevent_Discard(ctx: *const Ctx, description: Text) -> Opaque;
    pub fn VRT_VCL_Allow_Discard(reference: *mut Opaque);
    pub fn VRT_priv_task(ctx: *const Ctx, id: Opaque) -> *mut Private;
    pub fn VRT_GetHdr(ctx: *const Ctx, header: *const Header) -> Text;
    pub fn VRT_SetHdr(ctx: *const Ctx, header: *const Header, value: Text, more: Opaque);
    pub fn VRT_r_req_url(ctx: *const Ctx) -> Text;
    pub fn VRT_r_bereq_url(ctx: *const Ctx) -> Text;
    pub fn VRT_r_client_ip(ctx: *const Ctx) -> *mut c_void;
    pub fn VSA_Build(into: *mut c_void, sockaddr: Opaque, length: c_uint) -> Opaque;
    pub fn VRT_fail(ctx: *const Ctx, fmt: Text, ...);
    pub fn VCL_Name(vcl: Opaque) -> Text;
    pub fn VSA_Malloc(sockaddr: Opaque, length: c_uint) -> *mut c_void;
}
