//! Describes the vmod to the VCL compiler of one Varnish series, named by `VARNISH_SERIES`.

use std::{env, fs, path::Path};

const NAME: &str = "varnish_operator";
const FUNCTIONS: &str = "Vmod_varnish_operator_Func";

fn main() {
    println!("cargo:rerun-if-env-changed=VARNISH_SERIES");
    println!("cargo:rustc-check-cfg=cfg(vrt15)");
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

    let file_id = format!("{NAME}-{}-{series}", env!("CARGO_PKG_VERSION"));
    let prototypes = format!(
        "struct vmod_{NAME}_group; struct {FUNCTIONS} {{ \
         vmod_event_f *event; \
         void (*init)(VRT_CTX, struct vmod_{NAME}_group **, const char *, struct vmod_priv *, VCL_STRING); \
         void (*fini)(struct vmod_{NAME}_group **); \
         VCL_BACKEND (*backend)(VRT_CTX, struct vmod_{NAME}_group *); \
         void (*make_default)(VRT_CTX, struct vmod_{NAME}_group *); }}; \
         static struct {FUNCTIONS} {FUNCTIONS};"
    );
    let path = if syntax == "1.0" { r#"["STRING","path"]"# } else { r#"["STRING","path","path"]"# };
    let stanzas = format!(
        r#"["$EVENT","{FUNCTIONS}.event"],
        ["$OBJ","group",{{"NULL_OK":false}},"struct vmod_{NAME}_group",
            ["$INIT",[["VOID"],"{FUNCTIONS}.init","",["PRIV_VCL"],{path}]],
            ["$FINI",[["VOID"],"{FUNCTIONS}.fini",""]],
            ["$METHOD","backend",[["BACKEND"],"{FUNCTIONS}.backend",""]],
            ["$METHOD","make_default",[["VOID"],"{FUNCTIONS}.make_default",""]]]"#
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
    let out = Path::new(&env::var("OUT_DIR").expect("cargo sets OUT_DIR")).join("description.rs");
    fs::write(out, format!("const VRT_MAJOR: c_uint = {major};\n{constants}")).expect("OUT_DIR is writable");
}
