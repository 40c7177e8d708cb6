use broker_client::blocking::Client;
use serde_json::{Value, json};

use crate::failure::{DONE, Failure, Outcome};
use crate::output::{date, now, print_json};
use crate::target::TargetArgs;

const EXAMPLES: &str = "\
A cluster that uses OIDC wants the ID token, so log in with --id-token.

Examples:
  # In the kubeconfig, under a user:
  exec:
    apiVersion: client.authentication.k8s.io/v1
    command: brokerctl
    args: [kube-credential, cluster]
    interactiveMode: Never";

const INFO_VARIABLE: &str = "KUBERNETES_EXEC_INFO";
/// Only clients too old to know `v1` leave the variable unset.
const UNANNOUNCED_VERSION: &str = "client.authentication.k8s.io/v1beta1";
/// kubectl uses a token up to the last instant that it was told of.
const MARGIN_SECS: u64 = 30;

#[derive(Debug, clap::Args)]
#[command(after_help = EXAMPLES)]
pub(crate) struct Args {
    #[command(flatten)]
    target: TargetArgs,
}

pub(super) fn run(broker: &Client, args: Args) -> Outcome {
    let version = api_version()?;
    let token = broker.token(args.target)?;
    let mut status = json!({"token": token.access_token});
    if let Some(end) = token.expires_at {
        let margin = end.saturating_sub(now()).div_ceil(4).min(MARGIN_SECS);
        status["expirationTimestamp"] = date(end - margin).into();
    }
    print_json(&json!({"apiVersion": version, "kind": "ExecCredential", "status": status}))?;
    DONE
}

fn api_version() -> Result<String, Failure> {
    let Some(info) = std::env::var(INFO_VARIABLE).ok().filter(|info| !info.trim().is_empty())
    else {
        return Ok(UNANNOUNCED_VERSION.into());
    };
    let info: Value = serde_json::from_str(&info).unwrap_or_default();
    info["apiVersion"].as_str().map(str::to_owned).ok_or_else(|| {
        Failure::usage(format_args!("{INFO_VARIABLE} is not JSON with an apiVersion"))
            .with_hint("unset it; kubectl sets it itself")
    })
}
