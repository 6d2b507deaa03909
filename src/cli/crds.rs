use crate::api::crd;

pub fn execute() -> anyhow::Result<()> {
    super::print(&format!("# Written by `varnish-operator crds`.\n{}", serde_saphyr::to_string(&crd::definition())?))
}
