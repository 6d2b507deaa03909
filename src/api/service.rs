//! The little that we keep of Services and their EndpointSlices. Any Service may become a group's source.

use super::{Key, PodLabels, group::Port};
use serde::Deserialize;
use std::net::IpAddr;

#[derive(Debug, Default, PartialEq)]
pub struct Service {
    pub selector: PodLabels,
    pub ports: Box<[ServicePort]>,
    pub cluster_ip: Option<IpAddr>,
    /// Of its first address family.
    pub is_ipv6: bool,
    pub external_name: Box<str>,
    pub publishes_unready: bool,
}

#[derive(Debug, Default, PartialEq, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct ServicePort {
    pub name: Box<str>,
    pub port: u16,
    pub target_port: Option<Port>,
}

#[derive(Debug, PartialEq)]
pub struct Slice {
    pub service: Key,
    /// With the names of the Service's ports, and the numbers of the pods'.
    pub ports: Box<[ServicePort]>,
    pub endpoints: Box<[Endpoint]>,
}

#[derive(Debug, PartialEq)]
pub struct Endpoint {
    pub ip: IpAddr,
    pub pod: Option<Box<str>>,
    pub node: Box<str>,
    pub serving: bool,
    pub terminating: bool,
}

impl Service {
    /// With none asked for, its only one.
    pub fn port(&self, wanted: Option<&Port>) -> Option<&ServicePort> {
        self.ports.iter().find(|port| match wanted {
            Some(Port::Number(number)) => port.port == *number,
            Some(Port::Name(name)) => *port.name == **name,
            None => self.ports.len() == 1,
        })
    }
}
