mod platform;

use std::ffi::OsString;
use std::io;
use std::process::Command;

use broker_client::{Client, TokenRequest};

use crate::failure::{Exit, Failure, Outcome};
use crate::target::TargetArgs;

const EXAMPLES: &str = "\
The token is not renewed while the command runs. The exit code is the command's, or 127 if it was
not found and 126 if it cannot be run.

Examples:
  brokerctl exec example -- ./deploy.sh
  brokerctl exec github --env GH_TOKEN --min-ttl 600 -- gh pr list";

#[derive(Debug, clap::Args)]
#[command(after_help = EXAMPLES)]
pub(crate) struct Args {
    #[command(flatten)]
    target: TargetArgs,
    /// The variable that holds the token
    #[arg(
        long = "env",
        value_name = "NAME",
        default_value = "ACCESS_TOKEN",
        value_parser = parse_name,
    )]
    variables: Vec<String>,
    /// The life that the token must have left
    #[arg(long, value_name = "SECONDS")]
    min_ttl: Option<u64>,
    /// A scope that the login must have
    #[arg(long = "scope", value_name = "SCOPE")]
    scopes: Vec<String>,
    /// The program and its arguments
    #[arg(last = true, required = true, value_hint = clap::ValueHint::AnyPath)]
    command: Vec<OsString>,
}

pub(super) async fn run(broker: &Client, args: Args) -> Outcome {
    let Some((program, arguments)) = args.command.split_first() else {
        return Err(Failure::usage("there is no command after --"));
    };
    let request = TokenRequest { min_ttl: args.min_ttl, scopes: args.scopes, ..args.target.into() };
    let token = broker.token(request).await?.access_token;
    let mut command = Command::new(program);
    command.args(arguments).envs(args.variables.iter().map(|name| (name, token.expose())));

    let error = platform::become_command(command).await;
    Failure::failed(format_args!("cannot run {}: {error}", program.display())).report();
    Ok(if error.kind() == io::ErrorKind::NotFound { Exit::NoSuchCommand } else { Exit::CannotRun })
}

fn parse_name(name: &str) -> Result<String, &'static str> {
    match name.trim() {
        name if name.is_empty() || name.contains(['=', '$', ' ']) => {
            Err("give only the variable's name, such as GH_TOKEN")
        }
        name => Ok(name.to_owned()),
    }
}
