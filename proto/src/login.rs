use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::{GrantStatus, Secret, Target, Timestamp};

/// Starts a login. A name or a URL converts into one.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct LoginRequest {
    /// The resource's URL, or the name of a grant that exists.
    pub target: String,
    /// The account's label; `default` when absent.
    #[serde(default)]
    pub account: Option<String>,
    /// The grant's name. A new grant is otherwise named after its host.
    #[serde(default)]
    pub name: Option<String>,
    /// Return the grant's pending login, if there is one, and do not replace it.
    #[serde(default)]
    pub join: bool,
    /// The person has no browser on this machine, so use the device flow where the server has one.
    #[serde(default)]
    pub prefer_device: bool,
    /// Accept a login that cannot be renewed in place of one that can.
    #[serde(default)]
    pub force: bool,
    #[serde(default)]
    pub options: LoginOptions,
    /// The caller's network settings. When absent, those of the last login stay.
    #[serde(default)]
    pub shell: Option<ShellNetwork>,
}

impl<T: Into<Target>> From<T> for LoginRequest {
    fn from(target: T) -> Self {
        let Target { target, account } = target.into();
        Self { target, account, ..Self::default() }
    }
}

/// How to log in. The grant remembers these, and a later login names only what changes.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
#[serde(default)]
pub struct LoginOptions {
    pub flow: Option<Flow>,
    pub scopes: Option<Vec<String>>,
    /// A client that is already registered at the server.
    pub client_id: Option<String>,
    pub client_secret: Option<Secret>,
    /// A PEM private key, for `private_key_jwt`.
    pub private_key: Option<Secret>,
    /// The https address of a client ID metadata document.
    pub client_metadata_url: Option<String>,
    /// The authorization server, when discovery should not choose it.
    pub issuer: Option<String>,
    pub authorization_endpoint: Option<String>,
    pub token_endpoint: Option<String>,
    pub device_endpoint: Option<String>,
    pub revocation_endpoint: Option<String>,
    /// Use `/authorize`, `/token` and `/register` on a server with no metadata (MCP 2025-03-26).
    pub legacy_endpoints: bool,
    /// Use PKCE S256 with a server that does not advertise it.
    pub assume_pkce: bool,
    /// The `resource` parameter, when not the one that the resource publishes.
    pub resource: Option<String>,
    /// Send no `resource` parameter.
    pub no_resource: bool,
    /// Extra authorization parameters. An empty value removes one that would be sent.
    pub params: BTreeMap<String, String>,
    pub redirect_uri: Option<String>,
    /// Hand out the ID token in place of the access token.
    pub id_token: bool,
    /// Bind tokens to a key (RFC 9449) even if the resource does not require it.
    pub dpop: bool,
}

/// Where the authorization comes from.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
#[serde(tag = "kind", rename_all = "snake_case")]
pub enum Flow {
    /// A person approves in a browser, which brings back a code.
    #[default]
    Browser,
    /// A person types a code on another device (RFC 8628).
    Device,
    /// The client acts for itself.
    ClientCredentials,
    /// A JWT in the file at this absolute path, which is read again for each renewal (RFC 7523).
    Assertion { file: String },
    /// An identity provider vouches for the person who is logged in as another grant (ID-JAG).
    Idp { grant: String },
    /// The same, with an ID token in the file at this absolute path.
    IdpToken { token_endpoint: String, client_id: String, id_token_file: String },
}

impl Flow {
    /// Whether a person has to approve it.
    pub fn has_user(&self) -> bool {
        matches!(self, Self::Browser | Self::Device)
    }
}

/// The network variables of the shell that asked for a login. The daemon does not run in that
/// shell, so the grant keeps them.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
#[serde(default)]
pub struct ShellNetwork {
    /// `HTTPS_PROXY` or `ALL_PROXY`. It may hold a password.
    pub proxy: Option<Secret>,
    /// `NO_PROXY`.
    pub no_proxy: Option<String>,
    /// `SSL_CERT_FILE`.
    pub ca_file: Option<String>,
}

impl ShellNetwork {
    /// Reads this process's variables. As in curl, the lower-case name wins.
    pub fn from_env() -> Self {
        let first = |names: &[&str]| {
            names
                .iter()
                .filter_map(|name| std::env::var(name).ok())
                .find(|value| !value.trim().is_empty())
        };
        let absolute = |file| Some(std::path::absolute(file).ok()?.to_str()?.to_owned());
        Self {
            proxy: first(&["https_proxy", "HTTPS_PROXY", "all_proxy", "ALL_PROXY"])
                .map(Secret::from),
            no_proxy: first(&["no_proxy", "NO_PROXY"]),
            ca_file: first(&["SSL_CERT_FILE"]).and_then(absolute),
        }
    }
}

/// A login that has started.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct PendingLogin {
    pub id: String,
    pub name: String,
    pub resource: String,
    pub account: String,
    /// What the person has to do. Only whoever starts or joins the login is told.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub step: Option<LoginStep>,
    /// The scopes that it asks for.
    pub scopes: Vec<String>,
    /// Unix seconds.
    pub expires_at: Timestamp,
    /// Seconds left when this was sent.
    pub expires_in: u64,
    /// What the person should know before going on.
    #[serde(default)]
    pub notes: Vec<String>,
}

/// What a person has to do to finish a login.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
#[serde(tag = "kind", rename_all = "snake_case")]
pub enum LoginStep {
    /// Open `url`.
    Browser {
        url: String,
        /// The browser will not come back to this machine, so the address where it ends up has to
        /// be pasted.
        paste: bool,
    },
    /// Open `url` on any device and type `user_code`.
    Device {
        url: String,
        user_code: String,
        /// An address that has the code in it.
        url_with_code: Option<String>,
    },
    /// Nothing: this flow has no user.
    None,
}

/// The address that the browser ended up at, when it could not reach the callback.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct PastedRedirect {
    pub url: Secret,
}

/// A login that has been stored.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct LoginOutcome {
    pub grant: GrantStatus,
    /// What the person should know, such as that the login cannot be renewed.
    pub notes: Vec<String>,
}

/// A finished logout.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct LogoutOutcome {
    pub name: String,
    /// The server confirmed the revocation.
    pub revoked: bool,
    /// What the person should know, such as that the server offers no revocation.
    pub notes: Vec<String>,
}
