use std::path::PathBuf;

use clap::CommandFactory;

use crate::Cli;
use crate::failure::{DONE, Failure, Outcome};

#[derive(Debug, clap::Args)]
pub(crate) struct Args {
    /// Where to write brokerctl.1 and a page for each command
    folder: PathBuf,
}

pub(super) fn run(Args { folder }: &Args) -> Outcome {
    std::fs::create_dir_all(folder)
        .and_then(|()| clap_mangen::generate_to(Cli::command(), folder))
        .map_err(|error| Failure::failed(format_args!("{}: {error}", folder.display())))?;
    DONE
}
