use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use broker_proto::{
    Diagnosis, DiagnosisRequest, Home, KeyPlace, LogEntry, LoginOutcome, LoginRequest,
    LogoutOutcome, PastedRedirect, PendingLogin, Secret, Share, ShareRequest, Status, StopRequest,
    Target, Token, TokenRequest, VaultMove, VaultReset, VaultStatus,
};
use bytes::Bytes;
use http::{Method, Request};
use percent_encoding::{NON_ALPHANUMERIC, PercentEncode, utf8_percent_encode};
use serde::de::{DeserializeOwned, IgnoredAny};

use crate::launch::Launcher;
use crate::transport::{Effort, Transport, empty_request, json_request, read_json};
use crate::{Error, Events};

pub(crate) const TOKEN_PATH: &str = "/v1/token";
/// For calls that wait on no server, but may wait for the daemon's start and the keyring.
const PROMPT: Duration = Duration::from_secs(15);
/// The daemon's own default wait for a refresh.
const DEFAULT_TIMEOUT: Duration = Duration::from_secs(30);
/// Added to a caller's own time-out, so that the daemon's reason for it can arrive.
const LAST_WORD: Duration = Duration::from_secs(2);
/// For calls that wait on servers, which the daemon bounds more tightly than this.
const PATIENT: Duration = Duration::from_secs(20 * 60);

/// A connection to the user's daemon. It is cheap to clone, and clones share their sockets.
#[derive(Clone, Debug)]
pub struct Client {
    pub(crate) transport: Arc<Transport>,
}

/// Makes a [`Client`] that does not follow `BROKER_SOCKET` and `BROKER_HOME` alone.
///
/// ```
/// use broker_client::{Client, Home};
///
/// let folder = std::env::temp_dir().join("my-test");
/// let broker = Client::builder().home(Home::at(&folder)).daemon("/opt/app/brokerd").build()?;
/// # Ok::<(), broker_client::Error>(())
/// ```
#[derive(Clone, Debug, Default)]
pub struct Builder {
    home: Option<Home>,
    socket: Option<PathBuf>,
    daemon: Option<PathBuf>,
    replace_older: bool,
}

impl Builder {
    /// Uses this folder, as `BROKER_HOME` would.
    #[must_use]
    pub fn home(mut self, home: Home) -> Self {
        self.home = Some(home);
        self
    }

    /// Uses this socket as it is, as `BROKER_SOCKET` would: nothing is started, and its owner is
    /// not checked.
    #[must_use]
    pub fn socket(mut self, socket: impl Into<PathBuf>) -> Self {
        self.socket = Some(socket.into());
        self
    }

    /// Starts this `brokerd`, not the one beside the running program or on `PATH`.
    #[must_use]
    pub fn daemon(mut self, executable: impl Into<PathBuf>) -> Self {
        self.daemon = Some(executable.into());
        self
    }

    /// Drains and replaces a running daemon that is older than this library. Only for programs that
    /// ship with the matching `brokerd`.
    #[must_use]
    pub fn replace_older_daemon(mut self) -> Self {
        self.replace_older = true;
        self
    }

    /// Connects to nothing yet.
    pub fn build(self) -> Result<Client, Error> {
        let from_env = || {
            std::env::var_os("BROKER_SOCKET").filter(|path| !path.is_empty() && self.home.is_none())
        };
        let transport = match self.socket.clone().or_else(|| from_env().map(PathBuf::from)) {
            Some(socket) => Transport::new(socket, None, false),
            None => {
                let home = self.home.map_or_else(Home::locate, Ok)?;
                Transport::new(
                    home.socket(),
                    Some(Launcher { home, daemon: self.daemon }),
                    self.replace_older,
                )
            }
        };
        Ok(Client { transport: Arc::new(transport) })
    }
}

impl Client {
    /// A client of this user's daemon. It connects at the first call.
    pub fn new() -> Result<Self, Error> {
        Self::builder().build()
    }

    pub fn builder() -> Builder {
        Builder::default()
    }

    /// The socket or pipe that this client uses.
    pub fn socket(&self) -> &Path {
        self.transport.socket()
    }

    /// A live access token, for a grant's name or a URL. It never opens a browser.
    ///
    /// When the resource answers 401, say which token it refused:
    ///
    /// ```no_run
    /// # use broker_client::{Client, TokenRequest};
    /// # async fn run(broker: Client) -> Result<(), broker_client::Error> {
    /// let token = broker.token("linear").await?;
    /// let rejected = Some(token.access_token);
    /// let token = broker.token(TokenRequest { rejected, .."linear".into() }).await?;
    /// # Ok(()) }
    /// ```
    pub async fn token(&self, request: impl Into<TokenRequest>) -> Result<Token, Error> {
        let request = request.into();
        self.call(json_request(Method::POST, TOKEN_PATH, &request)?, time_limit(&request)).await
    }

    /// Every grant and pending login. It asks no server.
    pub async fn status(&self) -> Result<Status, Error> {
        self.call(empty_request(Method::GET, "/v1/status")?, PROMPT).await
    }

    /// The same for one target, with the programs that use it. A URL with no account lists each
    /// account.
    pub async fn status_of(&self, target: impl Into<Target>) -> Result<Status, Error> {
        let target = target.into();
        let path =
            format!("/v1/status?target={}{}", escaped(&target.target), account_query(&target));
        self.call(empty_request(Method::GET, &path)?, PROMPT).await
    }

    /// Starts a login and returns what the person has to do. Opening the browser is up to you.
    ///
    /// ```no_run
    /// # use broker_client::{Client, LoginStep};
    /// # async fn run(broker: Client) -> Result<(), broker_client::Error> {
    /// let login = broker.start_login("https://mcp.example.com/mcp").await?;
    /// if let Some(LoginStep::Browser { url, .. }) = &login.step {
    ///     println!("Open {url} within {} s", login.expires_in);
    /// }
    /// let outcome = broker.wait_login(&login.id).await?;
    /// println!("Logged in as {}", outcome.grant.name);
    /// # Ok(()) }
    /// ```
    pub async fn start_login(
        &self,
        request: impl Into<LoginRequest>,
    ) -> Result<PendingLogin, Error> {
        self.call(json_request(Method::POST, "/v1/logins", &request.into())?, PATIENT).await
    }

    /// Waits until the login, or the one that replaced it, is stored or has failed.
    pub async fn wait_login(&self, id: &str) -> Result<LoginOutcome, Error> {
        self.call(
            empty_request(Method::GET, &format!("/v1/logins/{}", escaped(id)))?,
            Duration::MAX,
        )
        .await
    }

    /// Hands over the address where the browser ended up. The result comes from
    /// [`Self::wait_login`].
    pub async fn paste_redirect(&self, id: &str, url: impl Into<Secret>) -> Result<(), Error> {
        let path = format!("/v1/logins/{}/redirect", escaped(id));
        self.command(json_request(Method::POST, &path, &PastedRedirect { url: url.into() })?).await
    }

    /// Ends a pending login. An earlier login to the same resource keeps working.
    pub async fn cancel_login(&self, id: &str) -> Result<(), Error> {
        self.command(empty_request(Method::DELETE, &format!("/v1/logins/{}", escaped(id)))?).await
    }

    /// Erases a grant's tokens and revokes them. Its name and options stay for the next login.
    pub async fn logout(&self, target: impl Into<Target>) -> Result<LogoutOutcome, Error> {
        self.end_grant(target.into(), false).await
    }

    /// Logs out and keeps nothing.
    pub async fn forget(&self, target: impl Into<Target>) -> Result<LogoutOutcome, Error> {
        self.end_grant(target.into(), true).await
    }

    /// Follows changes of state, across restarts of the daemon.
    pub fn events(&self) -> Events {
        Events::new(self.clone())
    }

    /// The newest `limit` lines of the audit log, oldest first.
    pub async fn log(&self, target: Option<Target>, limit: usize) -> Result<Vec<LogEntry>, Error> {
        let filter = target
            .map(|target| format!("&target={}{}", escaped(&target.target), account_query(&target)));
        let path = format!("/v1/log?limit={limit}{}", filter.unwrap_or_default());
        self.call(empty_request(Method::GET, &path)?, PROMPT).await
    }

    /// Walks discovery for a URL, without registering or logging in.
    pub async fn diagnose(&self, request: &DiagnosisRequest) -> Result<Diagnosis, Error> {
        self.call(json_request(Method::POST, "/v1/diagnosis", request)?, PATIENT).await
    }

    /// Fails unless the vault could store a rotation or a login now.
    pub async fn check_vault(&self) -> Result<VaultStatus, Error> {
        self.call(empty_request(Method::POST, "/v1/vault/check")?, PATIENT).await
    }

    /// Moves the vault key between the keyring and a file.
    pub async fn move_vault_key(&self, to: KeyPlace) -> Result<VaultStatus, Error> {
        self.call(json_request(Method::POST, "/v1/vault/move", &VaultMove { to })?, PATIENT).await
    }

    /// Sets aside a vault whose key is lost, so that logins can start anew.
    pub async fn reset_vault(&self) -> Result<VaultReset, Error> {
        self.call(empty_request(Method::POST, "/v1/vault/reset")?, PATIENT).await
    }

    /// Opens a second socket for a sandbox, or changes the one at that path.
    pub async fn share(&self, request: &ShareRequest) -> Result<Share, Error> {
        self.call(json_request(Method::POST, "/v1/shares", request)?, PROMPT).await
    }

    /// Closes a shared socket and cuts its connections.
    pub async fn end_share(&self, socket: &str) -> Result<(), Error> {
        self.command(empty_request(
            Method::DELETE,
            &format!("/v1/shares?socket={}", escaped(socket)),
        )?)
        .await
    }

    /// Lets refreshes in flight finish, and returns once the daemon is gone. The result says
    /// whether one was running. Without `force` it refuses while a refresh token is only in memory.
    pub async fn stop_daemon(&self, force: bool) -> Result<bool, Error> {
        self.transport.stop_daemon(&StopRequest { force, older_than: None }).await
    }

    async fn end_grant(&self, target: Target, forget: bool) -> Result<LogoutOutcome, Error> {
        let path = format!(
            "/v1/grants/{}?forget={forget}{}",
            escaped(&target.target),
            account_query(&target)
        );
        let request = empty_request(Method::DELETE, &path)?;
        // A second logout would find nothing left to revoke, and report success.
        self.call_with(request, PATIENT, Effort { start_daemon: true, repeatable: false }).await
    }

    pub(crate) async fn command(&self, request: Request<Bytes>) -> Result<(), Error> {
        self.call::<IgnoredAny>(request, PROMPT).await.map(drop)
    }

    async fn call<T: DeserializeOwned>(
        &self,
        request: Request<Bytes>,
        wait: Duration,
    ) -> Result<T, Error> {
        self.call_with(request, wait, Effort { start_daemon: true, repeatable: true }).await
    }

    async fn call_with<T: DeserializeOwned>(
        &self,
        request: Request<Bytes>,
        wait: Duration,
        effort: Effort,
    ) -> Result<T, Error> {
        let call = async { read_json(self.transport.exchange(&request, effort).await?).await };
        tokio::time::timeout(wait, call).await.map_err(|_| Error::TimedOut)?
    }
}

pub(crate) fn time_limit(request: &TokenRequest) -> Duration {
    let own = |seconds| Duration::from_secs(seconds).saturating_add(LAST_WORD);
    request.timeout.map_or(DEFAULT_TIMEOUT + PROMPT, own)
}

fn escaped(text: &str) -> PercentEncode<'_> {
    utf8_percent_encode(text, NON_ALPHANUMERIC)
}

fn account_query(target: &Target) -> String {
    target
        .account
        .as_deref()
        .map(|account| format!("&account={}", escaped(account)))
        .unwrap_or_default()
}
