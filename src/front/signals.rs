//! Turns a signal into a request to stop, and ends the process if that goes unheeded.

use crate::cancel::Cancel;
use crate::error::{Error, Result};
use crate::os;

pub const FAILURE: u8 = 1;
const STOP_GRACE: std::time::Duration = std::time::Duration::from_secs(4);

/// Turns SIGTERM, a closed terminal and perhaps Ctrl-C into an orderly stop.
///
/// They are heard on a thread of their own, since the main one may be stuck writing to a pipe that nobody
/// reads. If the run has not ended in time the process exits after `last_act`, and the sandbox ends whatever is left.
pub fn stop_on_signals(with_ctrl_c: bool, last_act: fn()) -> Result<Cancel> {
    let (cancel, (listening, is_listening)) = (Cancel::default(), std::sync::mpsc::channel());
    let requester = cancel.clone();
    let listen = async move {
        let requested = os::stop_requests(with_ctrl_c)?;
        let _ = listening.send(());
        requested.await;
        Ok::<_, std::io::Error>(())
    };
    std::thread::Builder::new().spawn(move || {
        if tokio::runtime::Builder::new_current_thread()
            .enable_io()
            .build()
            .and_then(|runtime| runtime.block_on(listen))
            .is_ok()
        {
            requester.request();
            std::thread::sleep(STOP_GRACE);
            last_act();
            std::process::exit(FAILURE.into());
        }
    })?;
    is_listening.recv().map(|()| cancel).map_err(|_| Error::new("cannot listen for signals"))
}
