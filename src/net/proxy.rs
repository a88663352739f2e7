//! The HTTP proxy that is a confined command's only way out. It listens inside the sandbox's network.

use std::net::{IpAddr, SocketAddr};
use std::rc::Rc;
use std::time::Duration;

use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};
use tokio::task::JoinSet;
use tokio::time::timeout;

use super::{CONNECT_LIMIT, Url};
use crate::gate::Permit;

const HEAD_BYTES: usize = 64 * 1024;
const MAX_CONNECTIONS: usize = 256;
/// Not passed on: they are meant for us, or could ask the server for another host.
const OWN_HEADERS: [&str; 5] = ["host", "connection", "proxy-connection", "proxy-authorization", "keep-alive"];

#[derive(Debug, Clone)]
pub struct Connection {
    pub host: String,
    pub port: u16,
    pub method: String,
}

/// Each refusal is a reason to show.
pub trait Judge {
    /// Asked before any lookup, since a lookup itself tells the name to others.
    fn admit(&self, connection: Connection) -> Result<Permit<Connection>, String>;

    fn admit_address(&self, connection: &Connection, address: IpAddr) -> Result<(), String>;
}

/// Dropping the future closes every connection.
pub async fn serve(listener: TcpListener, judge: Rc<dyn Judge>) {
    let mut open = JoinSet::new();
    loop {
        while open.try_join_next().is_some() || (open.len() >= MAX_CONNECTIONS && open.join_next().await.is_some()) {}
        let Ok((mut client, _)) = listener.accept().await else {
            tokio::time::sleep(Duration::from_millis(50)).await;
            continue;
        };
        let judge = judge.clone();
        open.spawn_local(async move {
            if let Err((status, reason)) = relay(&mut client, &*judge).await {
                let reply = format!("HTTP/1.1 {status}\r\ncontent-type: text/plain\r\nconnection: close\r\ncontent-length: {}\r\n\r\n{reason}\n", reason.len() + 1);
                let _ = client.write_all(reply.as_bytes()).await;
            }
        });
    }
}

type Rejection = (&'static str, String);

async fn relay(client: &mut TcpStream, judge: &dyn Judge) -> Result<(), Rejection> {
    let (connection, opening) = timeout(CONNECT_LIMIT, read_request(client))
        .await
        .ok()
        .flatten()
        .ok_or(("400 Bad Request", "not a proxy request".into()))?;
    let tunnel = connection.method == "CONNECT";
    let permit = judge.admit(connection).map_err(|reason| ("403 Forbidden", reason))?;
    let mut server = connect(permit, judge).await?;
    let _ = (client.set_nodelay(true), server.set_nodelay(true));
    if (!tunnel || client.write_all(b"HTTP/1.1 200 OK\r\n\r\n").await.is_ok())
        && server.write_all(&opening).await.is_ok()
    {
        let _ = tokio::io::copy_bidirectional_with_sizes(client, &mut server, HEAD_BYTES, HEAD_BYTES).await;
    }
    Ok(())
}

/// Connects to the very addresses that were checked, so a name cannot change its meaning in between.
#[expect(clippy::disallowed_methods, reason = "the one place where a command's connection leaves")]
async fn connect(permit: Permit<Connection>, judge: &dyn Judge) -> Result<TcpStream, Rejection> {
    let connection = permit.into_action();
    let unreachable =
        |cause: &dyn std::fmt::Display| ("502 Bad Gateway", format!("cannot reach {}: {cause}", connection.host));
    let found = timeout(CONNECT_LIMIT, tokio::net::lookup_host((connection.host.as_str(), connection.port))).await;
    let addresses: Vec<SocketAddr> =
        found.map_err(|cause| unreachable(&cause))?.map_err(|cause| unreachable(&cause))?.collect();
    addresses
        .iter()
        .try_for_each(|address| judge.admit_address(&connection, address.ip()))
        .map_err(|reason| ("403 Forbidden", reason))?;
    timeout(CONNECT_LIMIT, TcpStream::connect(addresses.as_slice()))
        .await
        .map_err(|cause| unreachable(&cause))?
        .map_err(|cause| unreachable(&cause))
}

/// Where the client wants to go, and the first bytes to send there.
async fn read_request(client: &mut TcpStream) -> Option<(Connection, Vec<u8>)> {
    let mut bytes = Vec::with_capacity(4096);
    loop {
        if bytes.len() > HEAD_BYTES || client.read_buf(&mut bytes).await.ok()? == 0 {
            return None;
        }
        let mut headers = [httparse::EMPTY_HEADER; 128];
        let mut request = httparse::Request::new(&mut headers);
        if let httparse::Status::Complete(length) = request.parse(&bytes).ok()? {
            let (connection, head) = rewrite(&request)?;
            return Some((connection, [&head, &bytes[length..]].concat()));
        }
    }
}

fn rewrite(request: &httparse::Request<'_, '_>) -> Option<(Connection, Vec<u8>)> {
    let (method, target) = (request.method?.to_owned(), request.path?);
    if method == "CONNECT" {
        let (host, port) = target.rsplit_once(':')?;
        return Some((Connection { host: host.into(), port: port.parse().ok()?, method }, Vec::new()));
    }
    let url = Url::parse(target).ok().filter(|url| url.scheme() == "http")?;
    let (host, query) = (url.host_str()?, url.query().map(|query| format!("?{query}")).unwrap_or_default());
    let port = url.port().map(|port| format!(":{port}")).unwrap_or_default();
    let mut head =
        format!("{method} {}{query} HTTP/1.1\r\nHost: {host}{port}\r\nConnection: close\r\n", url.path()).into_bytes();
    for header in
        request.headers.iter().filter(|header| !OWN_HEADERS.iter().any(|own| header.name.eq_ignore_ascii_case(own)))
    {
        head.extend([header.name.as_bytes(), b": ", header.value, b"\r\n"].concat());
    }
    head.extend(b"\r\n");
    Some((Connection { host: host.into(), port: url.port_or_known_default()?, method }, head))
}
