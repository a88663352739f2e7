//! Requests to a host that a model chose, which must not lead to an address that the policy keeps from it.

use std::net::{IpAddr, SocketAddr};
use std::sync::Arc;

use reqwest::dns::{Addrs, Name, Resolve, Resolving};

use super::{Failure, Request, Response};
use crate::gate::Permit;
use crate::rules::hosts::{self, Hosts};

/// The connection uses the very addresses that were judged, so a second lookup cannot change them.
struct Resolver {
    host: String,
    hosts: Arc<Hosts>,
}

fn refusal(host: &str, address: IpAddr) -> String {
    format!("{host} leads to the private or denied address {address}, which `web.hosts` would have to name")
}

impl Resolve for Resolver {
    #[expect(clippy::disallowed_methods, reason = "the host has been admitted")]
    fn resolve(&self, name: Name) -> Resolving {
        // Any other name is that of the owner's proxy.
        let judged = hosts::normalize(name.as_str()).filter(|name| *name == self.host);
        let hosts = self.hosts.clone();
        Box::pin(async move {
            let (permitted, refused): (Vec<SocketAddr>, Vec<SocketAddr>) = tokio::net::lookup_host((name.as_str(), 0))
                .await?
                .partition(|found| judged.as_ref().is_none_or(|host| hosts.permits_address(host, found.ip())));
            match refused.first().filter(|_| permitted.is_empty()) {
                Some(address) => Err(refusal(name.as_str(), address.ip()).into()),
                None => Ok(Box::new(permitted.into_iter()) as Addrs),
            }
        })
    }
}

#[expect(clippy::disallowed_methods, reason = "it holds a permit")]
pub async fn get(permit: Permit<Request>, hosts: Hosts) -> Result<Response, Failure> {
    let Request { url, headers, .. } = permit.into_action();
    let host = hosts::normalize(url.host_str().unwrap_or_default()).unwrap_or_default();
    if let Some(address) = host.parse().ok().filter(|address| !hosts.permits_address(&host, *address)) {
        return Err(Failure { cause: refusal(&host, address), untrusted_certificate: false });
    }
    let client = super::builder(&url, &[]).dns_resolver(Resolver { host, hosts: Arc::new(hosts) }).build()?;
    Ok(client.get(url).headers(headers).send().await?)
}
