//! Describes the vmod to the VCL compiler of one Varnish series, named by `VARNISH_SERIES`.

use std::{env, fs, path::Path};

const NAME: &str = "varnish_operator";
const FUNCTIONS: &str = "Vmod_varnish_operator_Func";

/// The result's type, the name in VCL and in entry.rs, and the type of the argument if there is one.
struct Function(&'static str, &'static str, Option<&'static str>);

const METHODS: &[Function] = &[
    Function("BACKEND", "backend", None),
    Function("VOID", "make_default", None),
    Function("BOOL", "owns", Some("STRING")),
    Function("BOOL", "admit", Some("STRING")),
];
const FREE: &[Function] = &[
    Function("VOID", "fetch_answered", None),
    Function("BOOL", "fetch_failed", None),
    Function("VOID", "start_fetch", Some("BOOL")),
    Function("BOOL", "fetch_is_for_peer", None),
    Function("BOOL", "is_hopping", Some("STRING")),
    Function("VOID", "fence", None),
    Function("BOOL", "hop_lands", None),
];

impl Function {
    fn c_member(&self, is_method: bool) -> String {
        let object = if is_method { format!(", struct vmod_{NAME}_group *") } else { String::new() };
        let argument = self.2.map(|kind| format!(", VCL_{kind}")).unwrap_or_default();
        format!("VCL_{} (*{})(VRT_CTX{object}{argument}); ", self.0, self.1)
    }

    fn stanza(&self, kind: &str, syntax: &str) -> String {
        let Self(result, name, argument_type) = self;
        let argument = argument_type.map(|kind| format!(",{}", argument(kind, syntax))).unwrap_or_default();
        format!(r#"["{kind}","{name}",[["{result}"],"{FUNCTIONS}.{name}",""{argument}]]"#)
    }
}

fn argument(kind: &str, syntax: &str) -> String {
    if syntax == "1.0" { format!(r#"["{kind}","value"]"#) } else { format!(r#"["{kind}","value","value"]"#) }
}

fn main() {
    println!("cargo:rerun-if-env-changed=VARNISH_SERIES");
    println!("cargo:rustc-check-cfg=cfg(vrt15, tls)");
    // Rust's runtime may leave thread-local destructors behind, which must not outlive their code.
    println!("cargo:rustc-cdylib-link-arg=-Wl,-z,nodelete");
    let series = env::var("VARNISH_SERIES").unwrap_or_else(|_| "9.0".into());
    // A wrong struct layout is not a clean error, so each entry means that vrt.rs was checked against its headers.
    // The syntax of the description changed within 7.7, and each side refuses the other's.
    let (major, syntax) = match series.as_str() {
        "7.1" => (15, "1.0"),
        "7.7.0" => (21, "1.0"),
        "7.7" => (21, "2.0"),
        "8.0" => (22, "2.0"),
        "9.0" => (23, "2.0"),
        other => panic!("VARNISH_SERIES is {other}; the vmod builds for 7.1, 7.7.0, 7.7, 8.0 and 9.0"),
    };
    if major == 15 {
        println!("cargo:rustc-cfg=vrt15");
    }
    if major >= 23 {
        println!("cargo:rustc-cfg=tls");
    }

    let file_id = format!("{NAME}-{}-{series}", env!("CARGO_PKG_VERSION"));
    let members: String =
        METHODS.iter().map(|it| it.c_member(true)).chain(FREE.iter().map(|it| it.c_member(false))).collect();
    let prototypes = format!(
        "struct vmod_{NAME}_group; struct {FUNCTIONS} {{ \
         vmod_event_f *event; \
         void (*init)(VRT_CTX, struct vmod_{NAME}_group **, const char *, struct vmod_priv *, VCL_STRING); \
         void (*fini)(struct vmod_{NAME}_group **); {members} }}; \
         static struct {FUNCTIONS} {FUNCTIONS};"
    );
    let describe = |all: &[Function], kind| all.iter().map(|it| it.stanza(kind, syntax)).collect::<Vec<_>>().join(",");
    let (path, methods, free) = (argument("STRING", syntax), describe(METHODS, "$METHOD"), describe(FREE, "$FUNC"));
    let stanzas = format!(
        r#"["$EVENT","{FUNCTIONS}.event"],
        ["$OBJ","group",{{"NULL_OK":false}},"struct vmod_{NAME}_group",
            ["$INIT",[["VOID"],"{FUNCTIONS}.init","",["PRIV_VCL"],{path}]],
            ["$FINI",[["VOID"],"{FUNCTIONS}.fini",""]],
            {methods}],
        {free}"#
    );
    let json = if major == 15 {
        format!(r#"[["$VMOD","{syntax}"],{stanzas}]"#)
    } else {
        let header = format!(r#"["$VMOD","{syntax}","{NAME}","{FUNCTIONS}","{file_id}","{NAME}","{major}","0"]"#);
        format!("VMOD_JSON_SPEC\x02[{header},[\"$CPROTO\",\"{prototypes}\"],{stanzas}]\n\x03")
    };

    let constants = [("NAME", NAME), ("FUNCTIONS", FUNCTIONS), ("FILE_ID", &file_id)]
        .into_iter()
        .chain([("PROTOTYPES", prototypes.as_str()), ("JSON", &json), ("VERSION", env!("CARGO_PKG_VERSION"))])
        .map(|(name, value)| format!("const {name}: &CStr = c{value:?};\n"))
        .collect::<String>();
    // In the order of the C struct.
    let entries: Vec<_> =
        ["vcl_event", "init", "fini"].into_iter().chain(METHODS.iter().chain(FREE).map(|it| it.1)).collect();
    let table = format!(
        "static TABLE: Constant<[Opaque; {}]> = Constant([{} as Opaque]);",
        entries.len(),
        entries.join(" as Opaque, ")
    );
    let out = Path::new(&env::var("OUT_DIR").expect("cargo sets OUT_DIR")).join("description.rs");
    fs::write(out, format!("const VRT_MAJOR: c_uint = {major};\n{constants}{table}")).expect("OUT_DIR is writable");
}
