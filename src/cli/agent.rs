use super::{Logging, termination};
use crate::{
    agent::{self, Identity, Layout},
    api::{Key, names},
    telemetry::client,
};
use std::{
    net::{IpAddr, Ipv4Addr},
    path::Path,
};

#[derive(clap::Args)]
pub struct Agent {
    /// The name of the VarnishCluster
    #[arg(long, env = "VARNISH_CLUSTER")]
    cluster: String,
    #[arg(long, env = "NAMESPACE")]
    namespace: String,
    #[arg(long, env = "POD_NAME")]
    pod_name: String,
    #[arg(long, env = "POD_UID")]
    pod_uid: String,
    #[arg(long, env = "NODE_NAME")]
    node_name: String,
    #[arg(long, env = "POD_IP")]
    pod_ip: IpAddr,
    /// varnishd's Transient storage has a size
    #[arg(long, env = "BOUNDS_TRANSIENT")]
    bounds_transient: bool,
    #[command(flatten)]
    logging: Logging,
}

impl Agent {
    pub fn execute(self) -> anyhow::Result<()> {
        self.logging.init();
        let cluster = Key::new(&self.namespace, &self.cluster);
        let identity = Identity {
            cluster,
            pod_name: self.pod_name,
            pod_uid: self.pod_uid,
            node: self.node_name,
            address: (self.pod_ip, names::PEER_PORT).into(),
        };
        let layout = Layout {
            admin: (Ipv4Addr::LOCALHOST, names::ADMIN_PORT).into(),
            http: (Ipv4Addr::LOCALHOST, names::VARNISH_PORT).into(),
            invalidation: (Ipv4Addr::LOCALHOST, names::LOCAL_INVALIDATION_PORT).into(),
            callers_port: names::INVALIDATION_PORT,
            log_bytes: 16 << 20,
            token_file: Path::new(names::TOKEN_DIR).join(names::TOKEN_KEY),
            bounds_transient: self.bounds_transient,
            secret_file: Path::new(names::SECRET_DIR).join(names::SECRET_KEY),
            vcl_dir: names::VCL_DIR.into(),
            work_dir: names::WORK_DIR.into(),
            run_dir: names::RUN_DIR.into(),
            programs: Default::default(),
        };
        // One thread: a change goes from the watch to the vmod with no hand-over, and an idle agent costs little.
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
        let result = runtime.block_on(async {
            let stop = termination()?;
            agent::run(client::connect().await?, identity, layout, stop).await
        });
        // A DNS lookup cannot be cancelled.
        runtime.shutdown_background();
        result
    }
}
