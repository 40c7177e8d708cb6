mod platform;

use std::io::{self, IsTerminal, Write};
use std::path::Path;

use broker_client::proto::parse_web_url;
use broker_client::proto::send::MAX_BODY_BYTES;
use broker_client::proto::text::printable;
use broker_client::{Body, Client, Via};
use bytes::Bytes;
use http::header::{ACCEPT, CONTENT_TYPE};
use http::{HeaderName, HeaderValue, Method, Request, Response};

use crate::failure::{DONE, Failure, Outcome};
use crate::input::read_bytes;
use crate::output::write_bytes;

const EXAMPLES: &str = "\
The daemon makes the request, so the token never reaches this process. A status of 400 or more
prints the answer and exits 1.

Examples:
  brokerctl request https://api.example.com/me
  brokerctl request -i -X PUT -H 'Content-Type: text/csv' -d @a.csv https://api.example.com/a";

#[derive(Debug, clap::Args)]
#[command(after_help = EXAMPLES)]
pub(crate) struct Args {
    /// The URL to call
    url: String,
    /// The method [default: GET, or POST with a body]
    #[arg(short = 'X', long = "request", value_name = "METHOD")]
    method: Option<String>,
    /// A header to send
    #[arg(short = 'H', long = "header", value_name = "NAME: VALUE")]
    headers: Vec<String>,
    /// The body, as it is; @FILE reads a file and @- stdin. Several are joined with &
    #[arg(short, long, visible_alias = "data-binary", allow_hyphen_values = true)]
    data: Vec<String>,
    /// Like --data, with JSON's Content-Type and Accept
    #[arg(long, value_name = "DATA", conflicts_with = "data")]
    json: Option<String>,
    /// Print the status line and headers too
    #[arg(short, long)]
    include: bool,
    // Accepted because people type them: there is no progress to silence, and errors always show.
    #[arg(short, long, hide = true)]
    silent: bool,
    #[arg(short = 'S', long, hide = true)]
    show_error: bool,
    /// The grant to use [default: the longest resource that covers the URL]
    #[arg(long)]
    target: Option<String>,
    /// The account's label, when the URL has several
    #[arg(long, value_name = "LABEL")]
    account: Option<String>,
}

pub(super) async fn run(broker: &Client, args: Args) -> Outcome {
    let request = build(&args)?;
    let via = Via { target: args.target, account: args.account, never_start: false };
    let response = broker.send(via, request).await?;
    let status = response.status();
    if args.include {
        write_bytes(head(&response).as_bytes())?;
    }
    let body = response.into_body();
    if io::stdout().is_terminal() {
        show(body).await?
    } else {
        copy(body).await?
    }
    if status.is_client_error() || status.is_server_error() {
        return Err(Failure::failed(format_args!("the server answered {status}")));
    }
    DONE
}

fn build(args: &Args) -> Result<Request<Bytes>, Failure> {
    let mut url = parse_web_url(&args.url)
        .map_err(|error| Failure::usage(format_args!("the URL cannot be used: {error}")))?;
    url.set_fragment(None);
    let parts = args.data.iter().chain(&args.json).map(|data| match data.strip_prefix('@') {
        Some(path) => read_bytes(Path::new(path), MAX_BODY_BYTES),
        None => Ok(data.clone().into_bytes()),
    });
    let parts = parts.collect::<Result<Vec<_>, _>>()?;
    let method = match &args.method {
        Some(method) => method.trim().to_ascii_uppercase().parse().map_err(Failure::usage)?,
        None if parts.is_empty() => Method::GET,
        None => Method::POST,
    };
    let request = Request::builder().method(method).uri(url.as_str());
    let mut request = request.body(parts.join(&b'&').into()).map_err(Failure::usage)?;
    let headers = request.headers_mut();
    for header in &args.headers {
        let (name, value) = parse_header(header)?;
        headers.try_append(name, value).map_err(Failure::usage)?;
    }
    if args.json.is_some() {
        headers.entry(CONTENT_TYPE).or_insert(HeaderValue::from_static("application/json"));
        headers.entry(ACCEPT).or_insert(HeaderValue::from_static("application/json"));
    } else if !parts.is_empty() {
        headers
            .entry(CONTENT_TYPE)
            .or_insert(HeaderValue::from_static("application/x-www-form-urlencoded"));
    }
    Ok(request)
}

/// Errors leave out the value, which may be a secret.
pub(super) fn parse_header(header: &str) -> Result<(HeaderName, HeaderValue), Failure> {
    let (name, value) =
        header.split_once(':').ok_or_else(|| Failure::usage("write a header as `Name: value`"))?;
    let name: HeaderName = name
        .trim()
        .parse()
        .map_err(|_| Failure::usage(format_args!("`{name}` is not a header name")))?;
    let value = HeaderValue::from_bytes(value.trim().as_bytes());
    let value = value.map_err(|_| {
        Failure::usage(format_args!("the value of {name} holds a control character"))
    })?;
    Ok((name, value))
}

fn head(response: &Response<Body>) -> String {
    let headers = response.headers().iter();
    let lines = headers.map(|(name, value)| {
        format!("{name}: {}\r\n", printable(&String::from_utf8_lossy(value.as_bytes())))
    });
    format!("HTTP/1.1 {}\r\n{}\r\n", response.status(), lines.collect::<String>())
}

async fn copy(mut body: Body) -> Result<(), Failure> {
    let mut stdout = platform::unbuffered_stdout().map_err(Failure::of_stdout)?;
    while let Some(chunk) = next_chunk(&mut body).await? {
        stdout.write_all(&chunk).map_err(Failure::of_stdout)?;
    }
    Ok(())
}

/// For a terminal, where the body also ends its last line.
async fn show(mut body: Body) -> Result<(), Failure> {
    let (mut held, mut is_at_line_start) = (Vec::new(), true);
    while let Some(chunk) = next_chunk(&mut body).await? {
        held.extend_from_slice(&chunk);
        is_at_line_start = chunk.last().map_or(is_at_line_start, |last| *last == b'\n');
        // A chunk may end inside a character.
        let unfinished = held.utf8_chunks().last().map_or(0, |last| last.invalid().len());
        write_as_text(held.drain(..held.len() - unfinished).as_slice())?;
    }
    if !is_at_line_start {
        held.push(b'\n');
    }
    write_as_text(&held)
}

async fn next_chunk(body: &mut Body) -> Result<Option<Bytes>, Failure> {
    body.chunk().await.map_err(|_| {
        Failure::failed("the answer was cut short, by the server, a logout or the daemon's exit")
    })
}

/// Keeps the layout, and nothing else that a terminal would obey.
fn write_as_text(bytes: &[u8]) -> Result<(), Failure> {
    let text = String::from_utf8_lossy(bytes).replace('\r', "").replace('\t', "    ");
    write_bytes(text.split('\n').map(printable).collect::<Vec<_>>().join("\n").as_bytes())
}
