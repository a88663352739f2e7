//! Hands our own standard streams to a confined command.

use std::fs::File;
use std::io::{self, PipeReader, Read, Seek, SeekFrom, Write};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread::{self, JoinHandle};

use crate::error::Result;
use crate::os::Handle;
use crate::sandbox::Streams;

enum Stream {
    Null,
    Direct(File),
    /// A file handed over as a stream could be opened again for writing, so it is copied through a pipe.
    Relayed(File, (u64, u64)),
}

#[cfg(unix)]
fn classify(stream: impl std::os::fd::AsFd) -> Result<Stream> {
    use std::io::IsTerminal;
    use std::os::unix::fs::{FileTypeExt, MetadataExt};

    let (file, null) = (File::from(stream.as_fd().try_clone_to_owned()?), std::fs::metadata("/dev/null").ok());
    Ok(match file.metadata()? {
        found if found.file_type().is_char_device() && null.is_some_and(|null| null.rdev() == found.rdev()) => {
            Stream::Null
        }
        found if found.file_type().is_fifo() || file.is_terminal() => Stream::Direct(file),
        found => Stream::Relayed(file, (found.dev(), found.ino())),
    })
}

/// A command has a console of its own, so it cannot use a handle to ours.
#[cfg(windows)]
fn classify(stream: impl std::os::windows::io::AsHandle) -> Result<Stream> {
    let file = File::from(stream.as_handle().try_clone_to_owned()?);
    let number = std::os::windows::io::AsRawHandle::as_raw_handle(&file) as u64;
    Ok(Stream::Relayed(file, (0, number)))
}

/// The threads that copy between our streams and a command's pipes.
#[derive(Default)]
pub struct Relays {
    input: Option<Lent>,
    outputs: Vec<JoinHandle<io::Result<u64>>>,
}

impl Relays {
    /// Call it once the command has ended.
    pub fn finish(self) -> io::Result<()> {
        self.outputs.into_iter().filter_map(|relay| relay.join().ok()).try_for_each(|copied| copied.map(drop))
    }
}

/// A file that is fed to a command. What the command left unread goes back, for whoever reads the file next.
struct Lent {
    file: File,
    start: u64,
    unread: PipeReader,
    is_over: Arc<AtomicBool>,
}

impl Drop for Lent {
    fn drop(&mut self) {
        self.is_over.store(true, Ordering::Relaxed);
        // The pipe ends when the thread that fills it has.
        let unread = io::copy(&mut self.unread, &mut io::sink());
        if let (Ok(unread), Ok(now)) = (unread, self.file.stream_position()) {
            let _ = self.file.seek(SeekFrom::Start(now.saturating_sub(unread).max(self.start)));
        }
    }
}

fn feed(mut file: File) -> io::Result<(PipeReader, Option<Lent>)> {
    let ((reader, mut writer), is_over) = (io::pipe()?, Arc::new(AtomicBool::new(false)));
    let (copy, unread, start) = (file.try_clone()?, reader.try_clone()?, file.stream_position().ok());
    let (start, must_stop) = (start.filter(|_| copy.metadata().is_ok_and(|it| it.is_file())), is_over.clone());
    thread::Builder::new().spawn(move || {
        let mut buffer = vec![0; 64 * 1024];
        while !must_stop.load(Ordering::Relaxed)
            && let Ok(length @ 1..) = file.read(&mut buffer)
            && writer.write_all(&buffer[..length]).is_ok()
        {}
    })?;
    Ok((reader, start.map(|start| Lent { file: copy, start, unread, is_over })))
}

pub fn own(relays: &mut Relays) -> Result<Streams> {
    let input = match classify(io::stdin())? {
        Stream::Null => None,
        Stream::Direct(file) => Some(file.into()),
        Stream::Relayed(file, _) => {
            let (reader, lent) = feed(file)?;
            relays.input = lent;
            Some(reader.into())
        }
    };
    let mut outgoing = |stream: Stream| -> Result<Option<Handle>> {
        Ok(match stream {
            Stream::Null => None,
            Stream::Direct(file) => Some(file.into()),
            Stream::Relayed(mut file, _) => {
                let (mut reader, writer) = io::pipe()?;
                relays.outputs.push(thread::Builder::new().spawn(move || io::copy(&mut reader, &mut file))?);
                Some(writer.into())
            }
        })
    };
    let (output, errors) = (classify(io::stdout())?, classify(io::stderr())?);
    // Two pipes into one file would lose the order.
    let one_file = matches!((&output, &errors), (Stream::Relayed(_, a), Stream::Relayed(_, b)) if a == b);
    let output = outgoing(output)?;
    let errors = if one_file { output.as_ref().map(Handle::try_clone).transpose()? } else { outgoing(errors)? };
    Ok(Streams { input, output, errors })
}
