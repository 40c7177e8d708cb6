//! Operations that each have their own lease and MCP session.

use std::sync::Arc;
use std::time::Duration;

use broker_proto::{ApiError, ErrorCode, VERSION, is_loopback, parse_web_url};
use http::{HeaderMap, HeaderName, HeaderValue};
use rmcp::model::{CallToolRequestParams, CallToolResponse, CallToolResult, ErrorData, Tool};
use rmcp::service::RunningService;
use rmcp::transport::common::client_side_sse::NeverRetry;
use rmcp::transport::streamable_http_client::StreamableHttpClientTransportConfig;
use rmcp::{RoleClient, ServiceError};
use rustls::ClientConfig;
use rustls_platform_verifier::BuilderVerifierExt;
use tokio::sync::OnceCell;
use tokio::time::{Instant, timeout_at};

use super::leased::{Destination, Leased};
use super::{Backend, ConnectError, serve, unwrap};
use crate::{Client, Error, Lease, Target};

const DEFAULT_TIMEOUT: Duration = Duration::from_secs(60);
/// The longest that a finished operation waits for the server to end its session.
const CLOSE_TIMEOUT: Duration = Duration::from_secs(1);
const MAX_PAGES: usize = 100;
/// Headers that carry credentials or a session, or that the transport sets.
const REFUSED_HEADERS: [&str; 11] = [
    "accept",
    "authorization",
    "content-length",
    "content-type",
    "cookie",
    "cookie2",
    "dpop",
    "host",
    "last-event-id",
    "proxy-authorization",
    "transfer-encoding",
];

type Session = RunningService<RoleClient, ()>;

/// Lists a server's tools or calls one, each time under a new lease and in a new MCP session.
///
/// This program sends the requests itself. The lease is checked before each of them, and again
/// before the result is returned, so a logout or a new login stops the operation. Nothing is
/// redirected or sent twice. The bearer is masked in results, and wiped when the operation
/// completes, times out or is dropped.
///
/// ```no_run
/// use broker_client::rmcp::{Scoped, ScopedError};
/// use rmcp::model::CallToolRequestParams;
///
/// # async fn run(broker: broker_client::Client) -> Result<(), ScopedError> {
/// let linear = Scoped::new(&broker, "linear");
/// match linear.call_tool(CallToolRequestParams::new("list_issues")).await {
///     Ok(result) => println!("{:?}", result.content),
///     Err(ScopedError::OutcomeUnknown) => println!("check before trying again"),
///     Err(error) => return Err(error),
/// }
/// # Ok(()) }
/// ```
#[derive(Clone, Debug)]
pub struct Scoped {
    broker: Client,
    target: Target,
    timeout: Duration,
    headers: HeaderMap,
    /// Reading the system's roots of trust is slow, so operations share them.
    tls: Arc<OnceCell<ClientConfig>>,
}

/// Why a scoped operation has no result.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum ScopedError {
    /// The request did not leave, or was turned away with 401 or 403. It is safe to try again.
    #[error(transparent)]
    NotSent(#[from] Error),
    /// The server's own error, with the bearer masked.
    #[error("the server refused the request with error {}", .0.code.0)]
    Refused(ErrorData),
    /// The tool wants input from a person or a model, which a scoped operation cannot give.
    #[error("the tool asked for more input")]
    InputRequired,
    /// The request left, and no result came back under the lease. It says nothing more, so that it
    /// can carry nothing from the server.
    #[error("the outcome is unknown: the server may have acted on the request")]
    OutcomeUnknown,
}

/// Ends the operation however its future ends.
struct Operation(Arc<Leased>);

impl Scoped {
    /// Connects to nothing yet.
    pub fn new(broker: &Client, target: impl Into<Target>) -> Self {
        let (headers, tls) = Default::default();
        Self {
            broker: broker.clone(),
            target: target.into(),
            timeout: DEFAULT_TIMEOUT,
            headers,
            tls,
        }
    }

    /// One deadline for each whole operation, the wait for a token included: above zero and at most
    /// [`Lease::LONGEST`]. The default is 60 s.
    pub fn timeout(self, timeout: Duration) -> Result<Self, Error> {
        if timeout.is_zero() || timeout > Lease::LONGEST {
            let longest = Lease::LONGEST.as_secs();
            return Err(Error::bad_request(format!(
                "a timeout is above zero and at most {longest} s"
            )));
        }
        Ok(Self { timeout, ..self })
    }

    /// Sends this header with each request. Credentials, cookies and MCP's own headers are refused.
    pub fn header(mut self, name: HeaderName, mut value: HeaderValue) -> Result<Self, Error> {
        if REFUSED_HEADERS.contains(&name.as_str()) || name.as_str().starts_with("mcp-") {
            return Err(Error::bad_request(format!("a scoped operation cannot be given {name}")));
        }
        value.set_sensitive(true);
        self.headers.try_append(name, value).map_err(Error::bad_request)?;
        Ok(self)
    }

    /// Every tool of the server.
    pub async fn list_tools(&self) -> Result<Vec<Tool>, ScopedError> {
        self.run("tools/list", async |session| all_tools(session).await).await
    }

    /// Calls one tool, at most once.
    pub async fn call_tool(
        &self,
        call: CallToolRequestParams,
    ) -> Result<CallToolResult, ScopedError> {
        let response = self.run("tools/call", async |session| {
            // From 2026-07-28 a tool's schema says which of its arguments are also headers.
            if session.peer_info().is_some_and(|server| !server.protocol_version.has_initialize()) {
                all_tools(session).await?;
            }
            session.call_tool_once(call).await
        });
        match response.await? {
            CallToolResponse::Complete(result) => Ok(result),
            CallToolResponse::InputRequired(_) => Err(ScopedError::InputRequired),
            _ => Err(ScopedError::OutcomeUnknown),
        }
    }

    async fn run<T>(
        &self,
        method: &'static str,
        work: impl AsyncFnOnce(&Session) -> Result<T, ServiceError>,
    ) -> Result<T, ScopedError> {
        let deadline = Instant::now() + self.timeout;
        let operation = timeout_at(deadline, self.begin(method, deadline)).await;
        let operation = operation.map_err(|_| too_late())??;
        let outcome = timeout_at(deadline, operation.perform(work, deadline)).await;
        operation.0.end();
        match outcome.unwrap_or_else(|_| Err(too_late().into())) {
            Err(ScopedError::NotSent(_)) if operation.0.may_have_acted() => {
                Err(ScopedError::OutcomeUnknown)
            }
            outcome => outcome,
        }
    }

    async fn begin(&self, method: &'static str, deadline: Instant) -> Result<Operation, Error> {
        let target = self.resolve().await?;
        let url = parse_web_url(&target.target).map_err(Error::bad_request)?;
        let mut http = reqwest::Client::builder()
            .tls_backend_preconfigured(self.tls(url.scheme() == "https").await?)
            .redirect(reqwest::redirect::Policy::none())
            .retry(reqwest::retry::never())
            .user_agent(format!("oauth-broker/{VERSION}"))
            .default_headers(self.headers.clone());
        // A proxy would see the bearer in plain http.
        if is_loopback(&url) {
            http = http.no_proxy();
        }
        let http = http.build().map_err(unavailable)?;
        let left = deadline.checked_duration_since(Instant::now()).ok_or_else(too_late)?;
        let lease = self.broker.lease(target.clone(), left).await?;
        let destination = Destination { broker: self.broker.clone(), target, url, http };
        Ok(Operation(Arc::new(Leased::new(destination, lease, method))))
    }

    /// The lease is taken by URL, so its token is for that URL even if the name moves meanwhile.
    async fn resolve(&self) -> Result<Target, Error> {
        if self.target.is_url() {
            return Ok(self.target.clone());
        }
        let grant = self.broker.status_of(self.target.clone()).await?.grants.pop();
        let unknown =
            || ApiError::new(ErrorCode::NotFound, format!("no login is named {}", self.target));
        let grant = grant.ok_or_else(unknown)?;
        Ok(Target::from(grant.url).with_account(grant.account))
    }

    /// Brings its own provider, and so leaves the process's default one alone.
    async fn tls(&self, is_used: bool) -> Result<ClientConfig, Error> {
        #[allow(
            deprecated,
            reason = "the provider with post-quantum key exchange is slow to build"
        )]
        let provider = Arc::new(rustls::crypto::ring::default_provider());
        let builder = ClientConfig::builder_with_provider(provider);
        let builder = builder.with_safe_default_protocol_versions().map_err(unavailable)?;
        if !is_used {
            return Ok(builder
                .with_root_certificates(rustls::RootCertStore::empty())
                .with_no_client_auth());
        }
        let load = async || builder.with_platform_verifier().map(|tls| tls.with_no_client_auth());
        self.tls.get_or_try_init(load).await.cloned().map_err(unavailable)
    }
}

impl Operation {
    /// `NotSent` here stands for any failure. The caller knows whether the request left.
    async fn perform<T>(
        &self,
        work: impl AsyncFnOnce(&Session) -> Result<T, ServiceError>,
        deadline: Instant,
    ) -> Result<T, ScopedError> {
        let mut config =
            StreamableHttpClientTransportConfig::default().reinit_on_expired_session(false);
        config.retry_config = Arc::new(NeverRetry::default());
        let session = serve(Backend::leased(self.0.clone()), config, ()).await;
        let session = session.map_err(|error| match error {
            ConnectError::Broker(error) if !error.outcome_unknown() => error,
            _ => unavailable("the MCP handshake failed"),
        })?;
        let outcome = work(&session).await;
        let now = Instant::now();
        let _ = timeout_at(now + CLOSE_TIMEOUT.min((deadline - now) / 2), session.cancel()).await;
        let outcome = match outcome {
            Ok(result) => Ok(result),
            // rmcp reports a broken stream as an internal error too.
            Err(ServiceError::McpError(error))
                if error.code != rmcp::model::ErrorCode::INTERNAL_ERROR =>
            {
                Err(ScopedError::Refused(error))
            }
            Err(error) => return Err(cause_of(error).into()),
        };
        self.0.lease.validate_after_answer().await?;
        outcome
    }
}

impl Drop for Operation {
    fn drop(&mut self) {
        self.0.end();
    }
}

async fn all_tools(session: &Session) -> Result<Vec<Tool>, ServiceError> {
    Ok(session.list_all_tools_with_max_pages(MAX_PAGES).await?.items)
}

fn cause_of(error: ServiceError) -> Error {
    let own = match error {
        ServiceError::TransportSend(error) => unwrap(error).ok(),
        _ => None,
    };
    own.filter(|error| !error.outcome_unknown())
        .unwrap_or_else(|| unavailable("the server gave no usable answer"))
}

fn too_late() -> Error {
    ApiError::new(ErrorCode::LeaseEnded, "the operation's deadline has passed").into()
}

fn unavailable(cause: impl std::fmt::Display) -> Error {
    ApiError::new(ErrorCode::Unavailable, cause).into()
}
