//! The one error type: what went wrong, and what to do about it.

use std::fmt::{self, Display};
use std::io;
use std::path::Path;

pub type Result<T, E = Error> = std::result::Result<T, E>;

const FREE_SPACE: &str = "Free some disk space and try again.";
const CHECK_DISK: &str = "Check the disk and its free space, then try again.";

#[derive(Debug, Clone)]
pub struct Error {
    message: String,
    hint: Option<String>,
    is_of_the_disk: bool,
}

impl Error {
    pub fn new(message: impl Into<String>) -> Self {
        Self { message: message.into(), hint: None, is_of_the_disk: false }
    }

    /// Sets the next step.
    #[must_use]
    pub fn hint(mut self, hint: impl Into<String>) -> Self {
        self.hint = Some(hint.into());
        self
    }

    /// Says what was being attempted, and keeps the next step.
    #[must_use]
    pub fn within(mut self, attempt: impl Display) -> Self {
        self.message = format!("{attempt}: {}", self.message);
        self
    }

    #[must_use]
    pub fn map_text(self, change: impl Fn(&str) -> String) -> Self {
        Self { message: change(&self.message), hint: self.hint.as_deref().map(&change), ..self }
    }

    pub fn message(&self) -> &str {
        &self.message
    }

    /// Whether a disk is full or failing, so that the same step can work later.
    pub fn is_of_the_disk(&self) -> bool {
        self.is_of_the_disk
    }

    pub fn next_step(&self) -> Option<&str> {
        self.hint.as_deref()
    }
}

impl Display for Error {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.hint {
            Some(hint) => write!(out, "{}. {hint}", self.message.trim_end_matches('.')),
            None => out.write_str(&self.message),
        }
    }
}

impl std::error::Error for Error {}

impl From<io::Error> for Error {
    fn from(cause: io::Error) -> Self {
        use io::ErrorKind::{FileTooLarge, PermissionDenied, QuotaExceeded, ReadOnlyFilesystem, StorageFull};
        let cause = match cause.downcast::<Self>() {
            Ok(ours) => return ours,
            Err(cause) => cause,
        };
        let hint = match cause.kind() {
            #[cfg(unix)]
            _ if cause.raw_os_error() == Some(libc::EIO) => Some(CHECK_DISK),
            StorageFull | QuotaExceeded => Some(FREE_SPACE),
            FileTooLarge => Some("Raise the file size limit (ulimit -f) and try again."),
            ReadOnlyFilesystem | PermissionDenied => Some("Check its owner, mode and mount options."),
            _ => None,
        };
        let text = cause.to_string();
        let message = text.split(" (os error").next().unwrap_or(&text).to_owned();
        Self { message, hint: hint.map(str::to_owned), is_of_the_disk: matches!(hint, Some(FREE_SPACE | CHECK_DISK)) }
    }
}

impl From<rusqlite::Error> for Error {
    fn from(cause: rusqlite::Error) -> Self {
        let hint = match cause.sqlite_error_code() {
            Some(rusqlite::ErrorCode::DiskFull) => Some(FREE_SPACE),
            Some(rusqlite::ErrorCode::SystemIoFailure) => Some(CHECK_DISK),
            _ => None,
        };
        Self { message: cause.to_string(), hint: hint.map(str::to_owned), is_of_the_disk: hint.is_some() }
    }
}

macro_rules! from_display {
    ($($cause:ty),*) => {$(
        impl From<$cause> for Error {
            fn from(cause: $cause) -> Self {
                Self::new(cause.to_string())
            }
        }
    )*};
}
from_display!(serde_json::Error, ssh_key::Error, ssh_key::encoding::Error);

#[cfg(unix)]
impl From<rustix::io::Errno> for Error {
    fn from(cause: rustix::io::Errno) -> Self {
        io::Error::from(cause).into()
    }
}

pub trait Context<T> {
    /// Prefixes the error with what was being attempted.
    fn context(self, attempt: impl Display) -> Result<T>;

    /// Prefixes the error with "cannot VERB PATH".
    fn at(self, verb: &str, path: &Path) -> Result<T>;
}

impl<T, E: Into<Error>> Context<T> for Result<T, E> {
    fn context(self, attempt: impl Display) -> Result<T> {
        self.map_err(|cause| cause.into().within(attempt))
    }

    fn at(self, verb: &str, path: &Path) -> Result<T> {
        self.context(format_args!("cannot {verb} {}", path.display()))
    }
}

/// Turns "not found" into `None`.
pub fn if_exists<T>(result: io::Result<T>) -> io::Result<Option<T>> {
    match result {
        Ok(value) => Ok(Some(value)),
        Err(cause) if matches!(cause.kind(), io::ErrorKind::NotFound | io::ErrorKind::NotADirectory) => Ok(None),
        Err(cause) => Err(cause),
    }
}
