//! How a command fails: a cause, the next step, and an exit code that scripts can act on.

use std::fmt::Display;
use std::io;

use broker_client::proto::text::printable;
use broker_client::{ApiError, Error, ErrorCode};

use crate::output::{Colour, note, paint_stderr};

/// What every command returns. Most end in [`DONE`].
pub(crate) type Outcome = Result<Exit, Failure>;

pub(crate) const DONE: Outcome = Ok(Exit::Done);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Exit {
    Done = 0,
    Failed = 1,
    Usage = 2,
    LoginRequired = 3,
    TryLater = 4,
    /// Of `exec`, as a shell would exit.
    CannotRun = 126,
    NoSuchCommand = 127,
}

/// A reader that stops early must not turn a fault into a success.
pub(crate) fn verdict(fault: Option<Exit>, shown: Result<(), Failure>) -> Outcome {
    fault.map_or(shown.map(|()| Exit::Done), Ok)
}

#[derive(Debug)]
pub(crate) struct Failure {
    pub(crate) exit: Exit,
    pub(crate) message: String,
    pub(crate) hint: Option<String>,
}

impl Failure {
    pub(crate) fn new(exit: Exit, message: impl Display) -> Self {
        Self { exit, message: message.to_string(), hint: None }
    }

    pub(crate) fn failed(message: impl Display) -> Self {
        Self::new(Exit::Failed, message)
    }

    pub(crate) fn usage(message: impl Display) -> Self {
        Self::new(Exit::Usage, message)
    }

    pub(crate) fn of_stdout(error: io::Error) -> Self {
        // Whoever reads our output may stop reading, which is no error.
        let exit =
            if error.kind() == io::ErrorKind::BrokenPipe { Exit::Done } else { Exit::Failed };
        Self::new(exit, format_args!("cannot write the output: {error}"))
    }

    pub(crate) fn with_hint(mut self, hint: impl Display) -> Self {
        self.hint = Some(hint.to_string());
        self
    }

    /// Prints the failure on stderr.
    pub(crate) fn report(self) -> Exit {
        if self.exit != Exit::Done {
            note(format_args!(
                "{} {}",
                paint_stderr(Colour::Red, "error:"),
                printable(&self.message)
            ));
            if let Some(hint) = &self.hint {
                note(format_args!("{} {}", paint_stderr(Colour::Yellow, "hint:"), printable(hint)));
            }
        }
        self.exit
    }
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        let exit = match error.code() {
            Some(ErrorCode::LoginRequired) => Exit::LoginRequired,
            Some(ErrorCode::BadRequest) => Exit::Usage,
            _ if error.is_temporary() => Exit::TryLater,
            _ => Exit::Failed,
        };
        Self { exit, message: error.to_string(), hint: error.hint().map(str::to_owned) }
    }
}

impl From<ApiError> for Failure {
    fn from(error: ApiError) -> Self {
        Error::from(error).into()
    }
}
