//! `app-server` on a Unix socket that only its owner can reach.

use std::fs;
use std::io::Write;
use std::net::Shutdown;
use std::os::unix::fs::{FileTypeExt, MetadataExt, PermissionsExt};
use std::os::unix::net::SocketAddr;
use std::path::{Path, PathBuf};
use std::rc::Rc;
use std::time::Duration;

use rustix::process::geteuid;
use serde_json::json;
use tokio::net::{UnixListener, UnixStream};
use tokio::task::JoinSet;

use super::Server;
use super::rpc::Fault;
use super::wishes::Wishes;
use crate::config::Config;
use crate::error::{Context, Error, Result, if_exists};
use crate::front::console;
use crate::home::{Home, durable};
use crate::net::{self, Url};
use crate::paths::real_path;
use crate::sandbox::policy::{Mode, Policy};

const MOST_CLIENTS: usize = 32;
/// After a failure to accept, such as for want of file descriptors.
const PAUSE: Duration = Duration::from_millis(200);
const USE_DEFAULT: &str = "Choose another path, or use plain unix://, which is in the home that commands cannot see.";

pub fn control_folder(home: &Home) -> PathBuf {
    home.root().join("app-server-control")
}

pub fn default_path(home: &Home) -> PathBuf {
    control_folder(home).join("app-server-control.sock")
}

pub struct Socket {
    server: Rc<Server>,
    listener: UnixListener,
    path: PathBuf,
}

/// Whoever reaches the socket can answer approvals and choose a mode, so no confined command may.
pub(super) fn check_out_of_reach(path: &Path, policy: &Policy) -> Result<()> {
    let real = real_path(path);
    let can_connect =
        policy.is_full_access() || policy.unix_sockets.iter().any(|open| real.starts_with(real_path(open)));
    let can_replace = path.ancestors().any(|part| policy.is_writable(&real_path(part)));
    if policy.mode == Mode::Unprotected || policy.refuse_read(path).is_some() || !(can_connect || can_replace) {
        return Ok(());
    }
    let message = format!("under `{}`, commands could reach or replace the socket {}", policy.label(), path.display());
    Err(Error::new(message).hint(USE_DEFAULT))
}

pub(super) fn private_folder(folder: &Path) -> Result<()> {
    durable::create_dir(folder)?;
    let found = fs::metadata(folder).at("open", folder)?;
    if found.uid() != geteuid().as_raw() || found.mode() & 0o077 != 0 {
        return Err(Error::new(format!("the socket's folder {} is not yours alone", folder.display()))
            .hint("Use a folder of your own with mode 0700."));
    }
    Ok(())
}

/// Removes a socket that a killed server left, and nothing else.
async fn clear(path: &Path, config: &Config) -> Result<()> {
    let Some(found) = if_exists(fs::symlink_metadata(path)).at("open", path)? else { return Ok(()) };
    let url = Url::from_file_path(path).ok().and_then(|url| Url::parse(&format!("unix://{}", url.path())).ok());
    let Some(url) = url.filter(|_| found.file_type().is_socket()) else {
        return Err(Error::new(format!("{} exists and is not a socket", path.display())).hint(USE_DEFAULT));
    };
    let permit = crate::gate::admit_transfer(config, net::Request::get("socket", url))?;
    if net::probe::is_listening(permit).await.at("try", path)? {
        return Err(Error::new(format!("another server is listening on {}", path.display()))
            .hint("Stop it, or choose another path."));
    }
    fs::remove_file(path).at("remove", path)
}

impl Socket {
    pub async fn bind(mut server: Server, config: &Config, path: &Path) -> Result<Self> {
        let path = std::path::absolute(path).at("use", path)?;
        if SocketAddr::from_pathname(&path).is_err() {
            return Err(Error::new(format!("{} is too long for a socket", path.display()))
                .hint("The limit is about 100 bytes. Use a shorter path, or a shorter INTERPRETER_HOME."));
        }
        // With no policy here no thread can open here, and each that opens elsewhere is checked then.
        if let Ok(policy) = Policy::new(config, server.protection(config, &Wishes::default(), false)) {
            check_out_of_reach(&path, &policy)?;
        }
        private_folder(path.parent().unwrap_or(&path))?;
        clear(&path, config).await?;
        let listener = UnixListener::bind(&path).at("listen on", &path)?;
        server.socket = Some(path.clone());
        let socket = Self { server: Rc::new(server), listener, path };
        fs::set_permissions(&socket.path, fs::Permissions::from_mode(0o600)).at("protect", &socket.path)?;
        Ok(socket)
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    /// Returns once a stop has been requested and every client's turns have ended.
    pub async fn serve(self) {
        let mut clients = JoinSet::new();
        while let Some(accepted) = self.server.stop.or(self.listener.accept()).await {
            while clients.try_join_next().is_some() {}
            match accepted {
                Ok((stream, _)) => {
                    let (server, has_room) = (self.server.clone(), clients.len() < MOST_CLIENTS);
                    clients.spawn_local(async move {
                        if let Err(error) = welcome(server, stream, has_room).await {
                            console::warning(error.message());
                        }
                    });
                }
                Err(cause) => {
                    console::warning(Error::from(cause).within("cannot accept a client").message());
                    tokio::time::sleep(PAUSE).await;
                }
            }
            tokio::task::yield_now().await;
        }
        while clients.join_next().await.is_some() {}
    }
}

impl Drop for Socket {
    fn drop(&mut self) {
        let _ = fs::remove_file(&self.path);
    }
}

async fn welcome(server: Rc<Server>, stream: UnixStream, has_room: bool) -> Result<()> {
    let user = stream.peer_cred().context("cannot tell whose a client is")?.uid();
    if user != geteuid().as_raw() {
        return Err(Error::new(format!("a client of the user {user} was turned away")));
    }
    let mut stream = stream.into_std()?;
    if !has_room {
        let error = Error::new(format!("{MOST_CLIENTS} clients are connected already")).hint("Close one first.");
        let _ = stream.write_all(format!("{}\n", json!({"id": null, "error": Fault::from(error.clone())})).as_bytes());
        return Err(error);
    }
    stream.set_nonblocking(false)?;
    let outcome = super::attend(server, stream.try_clone()?, stream.try_clone()?).await;
    // This wakes the threads that read and write it.
    let _ = stream.shutdown(Shutdown::Both);
    outcome
}
