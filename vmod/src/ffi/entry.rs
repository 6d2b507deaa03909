//! What varnishd calls. Each function catches panics, which would otherwise end the child and its cache.

use super::{
    Task, Vcl,
    task::bytes,
    vrt::{self, Constant, Ctx, Director, Opaque, Private, Text},
};
use crate::{
    follow::Follower,
    group::{self, Group},
    load::{self, Fetch},
    policy,
};
use std::{
    ffi::{CStr, CString, c_int, c_uint},
    mem::MaybeUninit,
    panic::{AssertUnwindSafe, catch_unwind},
    ptr::{null, null_mut},
    sync::{Arc, atomic::Ordering},
    time::Instant,
};

include!(concat!(env!("OUT_DIR"), "/description.rs"));

/// What one VCL has of ours. Only Varnish's CLI thread touches it.
#[derive(Default)]
struct PerVcl {
    groups: Vec<Arc<Group>>,
    followers: Vec<Follower>,
    /// Held while followers run: it makes Varnish refuse their calls on a cooling VCL instead of panicking.
    reference: Opaque,
}

/// A `varnish_operator.group` in VCL.
struct Object {
    group: Arc<Group>,
    director: *const Director,
    /// Where the compiled VCL keeps its default backend; null if it cannot be found.
    default_slot: *mut *const Director,
}

pub(super) fn guarded<T>(on_panic: T, body: impl FnOnce() -> T) -> T {
    catch_unwind(AssertUnwindSafe(body)).unwrap_or(on_panic)
}

/// Runs a step of `vcl_init`; an error or a panic fails the load.
fn or_fail(ctx: &Ctx, step: impl FnOnce() -> Result<(), String>) {
    if let Err(message) = guarded(Err("internal error".into()), step) {
        let message = CString::new(message).unwrap_or_default();
        // SAFETY: the format takes exactly the one string that we pass.
        unsafe { vrt::VRT_fail(ctx, c"varnish_operator: %s".as_ptr(), message.as_ptr()) }
    }
}

unsafe extern "C" fn vcl_event(ctx: &Ctx, private: &mut Private, event: c_uint) -> c_int {
    guarded(c_int::from(event == vrt::EVENT_WARM), || {
        if event == vrt::EVENT_LOAD {
            private.pointer = Box::into_raw(Box::<PerVcl>::default()).cast();
        }
        // SAFETY: the pointer is null or ours, from the load event to the discard event.
        let Some(vcl) = (unsafe { private.pointer.cast::<PerVcl>().as_mut() }) else { return 0 };
        match event {
            vrt::EVENT_WARM => {
                let started = vcl
                    .groups
                    .iter()
                    .try_for_each(|group| Follower::start(group.clone()).map(|follower| vcl.followers.push(follower)));
                if started.is_err() {
                    vcl.followers.drain(..).for_each(Follower::stop);
                    return 1;
                }
                // SAFETY: this is the event's own context, and the description is copied.
                vcl.reference = unsafe { vrt::VRT_VCL_Prevent_Discard(ctx, NAME.as_ptr()) };
            }
            vrt::EVENT_COLD if !vcl.reference.is_null() => {
                vcl.followers.drain(..).for_each(Follower::stop);
                // SAFETY: the reference came from the warm event, and this call sets it to null.
                unsafe { vrt::VRT_VCL_Allow_Discard(&mut vcl.reference) }
            }
            vrt::EVENT_DISCARD => {
                private.pointer = null_mut();
                // SAFETY: it came from Box::into_raw above, and this is the last event.
                drop(unsafe { Box::from_raw(vcl) });
            }
            _ => {}
        }
        0
    })
}

unsafe extern "C" fn init(ctx: &Ctx, slot: &mut *mut Object, name: Text, private: &mut Private, path: Text) {
    or_fail(ctx, || {
        if path.is_null() {
            return Err("the group needs the path of its members file".into());
        }
        // SAFETY: a VCL string that is not null ends in NUL. `fini` deletes every backend, after the cold
        // event has stopped the follower. The private pointer was set by the load event, which comes first.
        let (path, vcl, per_vcl) =
            unsafe { (CStr::from_ptr(path), Vcl::of(ctx), &mut *private.pointer.cast::<PerVcl>()) };
        let group = Arc::new(Group::new(vcl, path.to_string_lossy().as_ref().into()));
        group.load()?;
        let shared = Arc::into_raw(group.clone()).cast();
        // SAFETY: the methods are static, `destroy` frees `shared`, and the format takes the one string passed.
        let director = unsafe { vrt::VRT_AddDirector(ctx, &METHODS.0, shared, c"%s".as_ptr(), name) };
        per_vcl.groups.push(group.clone());
        let default_slot = default_slot(std::ptr::from_mut(slot).cast_const().cast());
        *slot = Box::into_raw(Box::new(Object { group, director, default_slot }));
        Ok(())
    });
}

/// Finds `VCL_conf.default_director` of the compiled VCL that `address` lies in.
fn default_slot(address: Opaque) -> *mut *const Director {
    let mut info = MaybeUninit::<libc::Dl_info>::uninit();
    // SAFETY: `info` is read only after dladdr has filled it. RTLD_NOLOAD only finds what varnishd has open, and
    // varnishd keeps it open until after `fini`. The magic number proves the type of the symbol.
    unsafe {
        if libc::dladdr(address, info.as_mut_ptr()) == 0 {
            return null_mut();
        }
        let library = libc::dlopen(info.assume_init().dli_fname, libc::RTLD_NOW | libc::RTLD_NOLOAD);
        if library.is_null() {
            return null_mut();
        }
        let conf = libc::dlsym(library, c"VCL_conf".as_ptr()).cast::<vrt::Conf>().as_ref();
        libc::dlclose(library);
        conf.filter(|conf| conf.magic == vrt::CONF_MAGIC).map_or(null_mut(), |conf| conf.default_director)
    }
}

/// Puts the director in the place of `backend default none`. VCL has no word for that, and setting
/// `req.backend_hint` instead would depend on the order of subroutines and leave `default` itself empty.
unsafe extern "C" fn make_default(ctx: &Ctx, object: &Object) {
    or_fail(ctx, || {
        // SAFETY: the slot is null or a variable of the compiled VCL, which serves no request during vcl_init.
        match unsafe { object.default_slot.as_mut() } {
            Some(slot) if slot.is_null() => *slot = object.director,
            _ => return Err("make_default() needs `backend default none;`, and works once, in vcl_init".into()),
        }
        Ok(())
    });
}

unsafe extern "C" fn backend(_: &Ctx, object: &Object) -> *const Director {
    object.director
}

unsafe extern "C" fn owns(ctx: &Ctx, object: &Object, key: Text) -> c_uint {
    // SAFETY: a VCL string is null or ends in NUL, and outlives this call.
    let key = unsafe { bytes(key) };
    guarded(true, || object.group.owns(&Task(ctx), key.unwrap_or_default())).into()
}

unsafe extern "C" fn admit(ctx: &Ctx, object: &Object, client: Text) -> c_uint {
    // SAFETY: as in `owns`.
    let client = unsafe { bytes(client) };
    guarded(false, || object.group.admit(&Task(ctx), client.unwrap_or_default())).into()
}

unsafe extern "C" fn is_hopping(_: &Ctx, key: Text) -> c_uint {
    // SAFETY: as in `owns`.
    let key = unsafe { bytes(key) };
    guarded(true, || load::is_hopping(policy::hash(key.unwrap_or_default()))).into()
}

unsafe extern "C" fn fence(_: &Ctx) {
    guarded((), || crate::fence::FENCE.pass());
}

unsafe extern "C" fn hop_lands(ctx: &Ctx) -> c_uint {
    with_fetch(ctx, Fetch::land)
}

/// Between two tries. False outside a fetch.
fn with_fetch(ctx: &Ctx, step: impl FnOnce(&mut Fetch) -> bool) -> c_uint {
    let task = Task(ctx);
    let step = |fetch: &mut Fetch| {
        group::restore_host(&task, fetch);
        step(fetch)
    };
    guarded(false, || task.fetch().is_some_and(|fetch| step(&mut fetch.borrow_mut()))).into()
}

/// An error after this is not the member's.
unsafe extern "C" fn fetch_answered(ctx: &Ctx) {
    with_fetch(ctx, |fetch| {
        fetch.answered();
        true
    });
}

/// Counts a failure against the member that was tried last, and says whether its group allows a retry.
unsafe extern "C" fn fetch_failed(ctx: &Ctx) -> c_uint {
    with_fetch(ctx, |fetch| fetch.fail(Instant::now()))
}

/// Forgets the tries so far.
unsafe extern "C" fn start_fetch(ctx: &Ctx, for_peer: c_uint) {
    with_fetch(ctx, |fetch| {
        fetch.start_over();
        fetch.for_peer = for_peer != 0;
        true
    });
}

unsafe extern "C" fn fetch_is_for_peer(ctx: &Ctx) -> c_uint {
    with_fetch(ctx, |fetch| fetch.for_peer)
}

unsafe extern "C" fn fini(slot: &mut *mut Object) {
    guarded((), || {
        // SAFETY: Varnish calls this once, and only for an object that `init` has stored. The default slot is as
        // in `make_default`, and the director is the one that `init` added.
        unsafe {
            let mut object = Box::from_raw(std::mem::take(slot));
            if let Some(default) = object.default_slot.as_mut().filter(|default| **default == object.director) {
                *default = null();
            }
            object.group.roster.clear();
            vrt::VRT_DelDirector(&mut object.director);
        }
    });
}

/// # Safety
/// `director` must be one that `init` added and that is not yet destroyed, as in each of its methods.
unsafe fn group_of<'a>(director: *const Director) -> &'a Group {
    // SAFETY: the private pointer is the Arc that `init` leaked.
    unsafe { &*(*director).private.cast() }
}

unsafe extern "C" fn healthy(ctx: *const Ctx, director: *const Director, _changed: *mut f64) -> c_uint {
    // SAFETY: Varnish passes a live context and our own director.
    let (ctx, group) = unsafe { (&*ctx, group_of(director)) };
    guarded(false, || group.is_healthy(&Task(ctx))).into()
}

unsafe extern "C" fn resolve(ctx: *const Ctx, director: *const Director) -> *const Director {
    // SAFETY: Varnish passes a live context and our own director.
    let (ctx, group) = unsafe { (&*ctx, group_of(director)) };
    guarded(None, || group.resolve(&Task(ctx))).unwrap_or(null())
}

unsafe extern "C" fn director_event(director: *const Director, event: c_uint) {
    if matches!(event, vrt::EVENT_WARM | vrt::EVENT_COLD) {
        // SAFETY: Varnish passes our own director.
        unsafe { group_of(director) }.warm.store(event == vrt::EVENT_WARM, Ordering::SeqCst);
    }
}

unsafe extern "C" fn destroy(director: *const Director) {
    // SAFETY: this is the director's last call, so the Arc that `init` leaked is released once.
    guarded((), || drop(unsafe { Arc::from_raw((*director).private.cast::<Group>()) }));
}

static METHODS: Constant<vrt::Methods> = Constant(vrt::Methods {
    magic: vrt::METHODS_MAGIC,
    kind: NAME.as_ptr(),
    http1pipe: null(),
    healthy,
    resolve,
    gethdrs_getip_finish: [null(); 3],
    event: director_event,
    #[cfg(not(vrt15))]
    release: null(),
    destroy,
    panic_list: [null(); 2],
});

#[unsafe(export_name = "Vmod_varnish_operator_Data")]
static DATA: Constant<vrt::VmodData> = Constant(vrt::VmodData {
    vrt_major: VRT_MAJOR,
    vrt_minor: 0,
    file_id: FILE_ID.as_ptr(),
    name: NAME.as_ptr(),
    func_name: FUNCTIONS.as_ptr(),
    func: (&raw const TABLE).cast(),
    func_len: size_of_val(&TABLE) as c_int,
    proto: if cfg!(vrt15) { PROTOTYPES.as_ptr() } else { null() },
    json: JSON.as_ptr(),
    abi: NAME.as_ptr(),
    vcs: VERSION.as_ptr(),
    version: VERSION.as_ptr(),
});
