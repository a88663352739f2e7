//! The one way out. Every connection is made here, and each needs a permit.

pub mod callback;
pub mod guarded;
#[cfg(unix)]
pub mod probe;
pub mod proxy;
pub mod sse;
pub mod syslog;

use std::error::Error as _;
use std::net::IpAddr;
use std::path::Path;
use std::time::Duration;

pub use reqwest::header::{self, HeaderMap, HeaderName, HeaderValue};
pub use reqwest::{Response, StatusCode, Url};

use crate::error::{Error, Result};
use crate::gate::Permit;
use crate::ledger::data;
use crate::text;

const CONNECT_LIMIT: Duration = Duration::from_secs(30);
const CERTIFICATE_BYTES: u64 = 4 << 20;

pub struct Request {
    pub purpose: &'static str,
    pub url: Url,
    pub headers: HeaderMap,
    /// A POST with this body, or else a GET.
    pub body: Option<Vec<u8>>,
}

impl Request {
    pub fn get(purpose: &'static str, url: Url) -> Self {
        Self { purpose, url, headers: HeaderMap::new(), body: None }
    }

    /// Its host, and that of any proxy that the environment may send it through.
    pub fn hosts(&self) -> Vec<String> {
        let variables = ["HTTP_PROXY", "HTTPS_PROXY", "ALL_PROXY"]
            .into_iter()
            .flat_map(|name| [name.to_owned(), name.to_lowercase()]);
        let proxies = variables
            .filter(|_| self.url.scheme().starts_with("http") && !is_loopback(&self.url))
            .filter_map(|name| std::env::var(name).ok())
            .filter(|value| !value.is_empty());
        let proxies = proxies.filter_map(|value| {
            Url::parse(&if value.contains("://") { value } else { format!("http://{value}") }).ok()
        });
        std::iter::once(self.url.clone()).chain(proxies).filter_map(|url| url.host_str().map(str::to_owned)).collect()
    }

    pub fn describe(&self) -> data::Connection<'_> {
        data::Connection {
            purpose: self.purpose,
            scheme: Some(self.url.scheme()),
            host: self.url.host_str().unwrap_or_default(),
            port: self.url.port_or_known_default(),
            path: Some(self.url.path()),
            ..Default::default()
        }
    }
}

#[derive(Debug)]
pub struct Failure {
    /// The innermost cause, such as "Connection refused".
    pub cause: String,
    pub untrusted_certificate: bool,
}

impl From<reqwest::Error> for Failure {
    fn from(error: reqwest::Error) -> Self {
        let error = error.without_url();
        let innermost = std::iter::successors(error.source(), |cause| (*cause).source()).last();
        let cause = innermost.map_or_else(|| error.to_string(), ToString::to_string);
        let cause = cause.split(" (os error").next().unwrap_or_default().to_owned();
        Self { untrusted_certificate: cause.contains("certificate"), cause }
    }
}

/// Keeps connections open between requests. It follows no redirect, so a key cannot be led elsewhere.
#[derive(Default, Clone)]
pub struct Client {
    /// For plain loopback, encrypted loopback, and everything else.
    pools: [Option<reqwest::Client>; 3],
    authorities: Vec<reqwest::Certificate>,
}

impl Client {
    /// Trusts the certificates in `file` besides the system's.
    pub fn trusting(file: &Path) -> Result<Self> {
        Ok(Self { authorities: certificates(file)?, ..Self::default() })
    }

    #[expect(clippy::disallowed_methods, reason = "the one place where the agent connects")]
    pub async fn send(&mut self, permit: Permit<Request>) -> Result<Response, Failure> {
        let Request { url, headers, body, purpose } = permit.into_action();
        tracing::debug!(purpose, host = url.host_str(), "connecting");
        let local = url.scheme() == "http" && is_loopback(&url);
        let slot = &mut self.pools[usize::from(!local) + usize::from(!is_loopback(&url))];
        let client = match slot {
            Some(client) => client,
            None => slot.insert(builder(&url, &self.authorities).build()?),
        };
        let request = match body {
            Some(body) => client.post(url).body(body),
            None => client.get(url),
        };
        Ok(request.headers(headers).send().await?)
    }
}

fn builder(url: &Url, authorities: &[reqwest::Certificate]) -> reqwest::ClientBuilder {
    let mut builder = reqwest::Client::builder()
        .user_agent(concat!("interpreter/", env!("CARGO_PKG_VERSION")))
        .redirect(reqwest::redirect::Policy::none())
        .retry(reqwest::retry::never())
        .connect_timeout(CONNECT_LIMIT);
    if url.scheme() == "http" && is_loopback(url) {
        // Reading the system's certificates would be most of the start-up time.
        builder = builder.tls_certs_only([]);
    } else {
        // On Linux the system's verifier reads this variable itself.
        let named = std::env::var_os("SSL_CERT_FILE").filter(|_| !cfg!(target_os = "linux"));
        let named = named.and_then(|file| certificates(file.as_ref()).ok()).unwrap_or_default();
        builder = builder.tls_certs_merge(authorities.iter().cloned().chain(named));
    }
    if is_loopback(url) { builder.no_proxy() } else { builder }
}

/// All of a response's body. `setting` is what sets `limit`.
pub async fn read_limited(mut response: Response, limit: u64, setting: &str) -> Result<Vec<u8>> {
    let (mut body, declared) = (Vec::new(), response.content_length().unwrap_or(0));
    while declared.max(body.len() as u64) <= limit {
        match response
            .chunk()
            .await
            .map_err(|cause| Error::new(format!("the answer broke off: {}", Failure::from(cause).cause)))?
        {
            Some(chunk) => body.extend_from_slice(&chunk),
            None => return Ok(body),
        }
    }
    Err(text::over_limit("the answer", limit, setting))
}

fn certificates(file: &Path) -> Result<Vec<reqwest::Certificate>> {
    let found = reqwest::Certificate::from_pem_bundle(text::read_named(file, CERTIFICATE_BYTES)?.as_bytes());
    found.ok().filter(|found| !found.is_empty()).ok_or_else(|| {
        Error::new(format!("{} holds no certificate", file.display()))
            .hint("Give a PEM file, which has a BEGIN CERTIFICATE line.")
    })
}

/// With `offline`, a connection may go only to this machine.
pub fn check_offline(offline: bool, url: &Url) -> Result<()> {
    if !offline || url.scheme() == "unix" || is_loopback(url) {
        return Ok(());
    }
    Err(Error::new(format!("`offline` is set, and {} is not this machine", url.host_str().unwrap_or_default()))
        .hint("Use what is on this machine, or pass -c offline=false."))
}

pub fn is_loopback(url: &Url) -> bool {
    let host = url.host_str().unwrap_or_default().trim_matches(['[', ']']);
    host == "localhost" || host.parse::<IpAddr>().is_ok_and(|ip| ip.to_canonical().is_loopback() || ip.is_unspecified())
}

/// `scheme://host:port`, which is safe to show.
pub fn origin(url: &Url) -> String {
    url.origin().ascii_serialization()
}
