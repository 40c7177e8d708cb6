//! git's credential helper protocol (git-credential(1)).

use std::io::{self, BufRead, Read};

use broker_client::blocking::Client;
use broker_client::proto::challenge::{self, Item};
use broker_client::proto::parse_web_url;
use broker_client::{Secret, Token, TokenRequest};
use url::Url;

use crate::failure::{DONE, Failure, Outcome};
use crate::output::print;

const EXAMPLES: &str = "\
It answers for URLs that a login covers, and leaves the others to git's next helper.

Examples:
  git config --global credential.https://git.example.com.helper ''
  git config --global --add credential.https://git.example.com.helper '!brokerctl git-credential'";

/// git's own limit is 64 KiB a line, and it sends a handful.
const MAX_INPUT_BYTES: u64 = 1024 * 1024;

#[derive(Debug, clap::Args)]
#[command(after_help = EXAMPLES)]
pub(crate) struct Args {
    /// What git wants: get, store or erase
    operation: String,
    /// The account's label, when the URL has several
    #[arg(long, value_name = "LABEL")]
    account: Option<String>,
    /// The user name that goes with the token, when git has none
    #[arg(long, value_name = "NAME", default_value = "oauth2")]
    username: String,
}

#[derive(Default)]
struct Question {
    protocol: String,
    host: String,
    path: String,
    has_username: bool,
    secret: Option<Secret>,
    knows_authtype: bool,
    offers_bearer: bool,
}

pub(super) fn run(broker: &Client, args: Args) -> Outcome {
    let question = Question::read(io::stdin().lock())?;
    let Some(url) = question.url() else {
        return DONE;
    };
    let request = TokenRequest { account: args.account, ..url.as_str().into() };
    match (args.operation.as_str(), &question.secret) {
        ("get", _) => match broker.token(request) {
            Ok(token) => print(question.answer(&token, &args.username))?,
            // Such as a vault that cannot be opened. The next helper may well have the answer.
            Err(error) if !error.is_login_required() => drop(Failure::from(error).report()),
            Err(error) if is_known(broker, &url) => return Err(error.into()),
            Err(_) => {}
        },
        // The server refused this token, which is no reason to log out.
        ("erase", Some(secret)) => {
            match broker.token(TokenRequest { rejected: Some(secret.clone()), ..request }) {
                Err(error) if !error.is_login_required() => return Err(error.into()),
                _ => {}
            }
        }
        // There is nothing to store, and git asks helpers to ignore what they do not know.
        _ => {}
    }
    DONE
}

fn is_known(broker: &Client, url: &Url) -> bool {
    broker.status_of(url.as_str()).is_ok_and(|status| !status.grants.is_empty())
}

impl Question {
    fn read(input: impl BufRead) -> Result<Self, Failure> {
        let unreadable = |cause: &dyn std::fmt::Display| {
            Failure::usage(format_args!("cannot read git's question: {cause}"))
        };
        let (mut question, mut input) = (Self::default(), Read::take(input, MAX_INPUT_BYTES));
        for line in input.by_ref().split(b'\n') {
            let line = line.map_err(|error| unreadable(&error))?;
            let line = String::from_utf8_lossy(line.strip_suffix(b"\r").unwrap_or(&line));
            if line.is_empty() {
                break;
            }
            match line.split_once('=').ok_or_else(|| unreadable(&"a line is not key=value"))? {
                ("protocol", value) => question.protocol = value.into(),
                ("host", value) => question.host = value.into(),
                ("path", value) => question.path = value.into(),
                ("username", value) => question.has_username = !value.is_empty(),
                ("password" | "credential", value) => question.secret = Some(value.into()),
                ("capability[]", "authtype") => question.knows_authtype = true,
                ("wwwauth[]", value) => question.offers_bearer |= offers_bearer(value),
                _ => {}
            }
        }
        if input.limit() == 0 { Err(unreadable(&"it is larger than 1 MiB")) } else { Ok(question) }
    }

    /// Absent when no login could be for it.
    fn url(&self) -> Option<Url> {
        // git has decoded the host, so `good.example/.evil.example` can arrive here.
        let is_plain = |c: char| c.is_alphanumeric() || "-._:[]".contains(c);
        if !self.host.chars().all(is_plain) || !["http", "https"].contains(&&*self.protocol) {
            return None;
        }
        let mut url = parse_web_url(&format!("{}://{}", self.protocol, self.host)).ok()?;
        url.set_path(&self.path);
        Some(url)
    }

    fn answer(&self, token: &Token, username: &str) -> String {
        let secret = token.access_token.expose();
        let mut answer = if self.knows_authtype && self.offers_bearer {
            format!("capability[]=authtype\nauthtype=Bearer\ncredential={secret}\nephemeral=1")
        } else if self.has_username {
            format!("password={secret}")
        } else {
            format!("username={username}\npassword={secret}")
        };
        answer.extend(token.expires_at.map(|end| format!("\npassword_expiry_utc={end}")));
        answer
    }
}

/// Whether one of a `WWW-Authenticate` header's challenges is `Bearer`.
fn offers_bearer(header: &str) -> bool {
    challenge::items(header)
        .any(|item| matches!(item, Item::Word(scheme) if scheme.eq_ignore_ascii_case("bearer")))
}
