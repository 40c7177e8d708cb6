//! The flags that say how to log in. `doctor` takes them too.

use std::path::{Path, PathBuf};

use broker_client::proto::{Flow, LoginOptions};

use crate::failure::Failure;
use crate::input::{absolute, read_secret};

const CLIENT: &str = "Client";
const NO_USER: &str = "Without a person";
const SERVER: &str = "Server";

#[derive(Debug, Default, PartialEq, clap::Args)]
#[command(group = clap::ArgGroup::new("flow"))]
pub(crate) struct OptionArgs {
    /// A scope to ask for, in place of those that the resource names
    #[arg(long = "scope", value_name = "SCOPE")]
    scopes: Vec<String>,
    /// Show a code to type on another device
    #[arg(long, group = "flow")]
    device: bool,
    /// Use this machine's browser, even over SSH or after --device
    #[arg(long, group = "flow")]
    pub(super) browser: bool,
    /// Print the URL, and accept the address where the browser ends up on stdin
    #[arg(long, group = "flow")]
    pub(super) no_browser: bool,

    /// A client that is already registered at the server
    #[arg(long, value_name = "ID", help_heading = CLIENT)]
    client_id: Option<String>,
    /// A file that holds the client's secret; - for stdin
    #[arg(long, value_name = "FILE", help_heading = CLIENT)]
    client_secret_file: Option<PathBuf>,
    /// A PEM file that holds the client's key, for private_key_jwt
    #[arg(long, value_name = "FILE", help_heading = CLIENT, conflicts_with = "client_secret_file")]
    private_key_file: Option<PathBuf>,
    /// The https address of a client ID metadata document
    #[arg(long, value_name = "URL", help_heading = CLIENT)]
    client_metadata_url: Option<String>,

    /// Act as the client itself
    #[arg(long, group = "flow", help_heading = NO_USER)]
    client_credentials: bool,
    /// Present the JWT in this file, which is read again for each renewal
    #[arg(long, value_name = "FILE", group = "flow", help_heading = NO_USER)]
    assertion_file: Option<PathBuf>,
    /// Have the identity provider that this grant is logged in to vouch for you
    #[arg(long, value_name = "NAME", group = "flow", help_heading = NO_USER)]
    idp: Option<String>,
    /// Have the identity provider with this token endpoint vouch for you
    #[arg(long, value_name = "URL", group = "flow", help_heading = NO_USER)]
    #[arg(requires_all = ["idp_client_id", "idp_id_token_file"])]
    idp_token_endpoint: Option<String>,
    /// The client at that identity provider
    #[arg(long, value_name = "ID", requires = "idp_token_endpoint", help_heading = NO_USER)]
    idp_client_id: Option<String>,
    /// A file that holds its ID token, which is read again for each renewal
    #[arg(long, value_name = "FILE", requires = "idp_token_endpoint", help_heading = NO_USER)]
    idp_id_token_file: Option<PathBuf>,

    /// The authorization server, in place of the one that the resource names
    #[arg(long, value_name = "URL", help_heading = SERVER)]
    issuer: Option<String>,
    /// Where the browser goes, for a server with no metadata
    #[arg(long, value_name = "URL", help_heading = SERVER)]
    authorization_endpoint: Option<String>,
    /// Where tokens come from, for a server with no metadata
    #[arg(long, value_name = "URL", help_heading = SERVER)]
    token_endpoint: Option<String>,
    /// Where device codes come from, for a server with no metadata
    #[arg(long, value_name = "URL", help_heading = SERVER)]
    device_endpoint: Option<String>,
    /// Where logout revokes, for a server with no metadata
    #[arg(long, value_name = "URL", help_heading = SERVER)]
    revocation_endpoint: Option<String>,
    /// Use /authorize, /token and /register (MCP 2025-03-26)
    #[arg(long, help_heading = SERVER)]
    legacy_endpoints: bool,
    /// Use PKCE S256 although the server does not advertise it
    #[arg(long, help_heading = SERVER)]
    assume_pkce: bool,
    /// The resource parameter, in place of the published one
    #[arg(long, help_heading = SERVER)]
    resource: Option<String>,
    /// Send no resource parameter
    #[arg(long, conflicts_with = "resource", help_heading = SERVER)]
    no_resource: bool,
    /// An extra authorization parameter; an empty value removes one
    #[arg(long = "param", value_name = "KEY=VALUE", help_heading = SERVER)]
    #[arg(value_parser = parse_param)]
    params: Vec<(String, String)>,
    /// The callback that is registered for the client
    #[arg(long, value_name = "URI", help_heading = SERVER)]
    redirect_uri: Option<String>,
    /// Hand out the ID token in place of the access token
    #[arg(long, help_heading = SERVER)]
    id_token: bool,
    /// Bind tokens to a key in the vault (DPoP)
    #[arg(long, conflicts_with = "id_token", help_heading = SERVER)]
    dpop: bool,
}

impl OptionArgs {
    /// Whether these say only where the person is, and nothing of one server or client.
    pub(super) fn suit_any_grant(&self) -> bool {
        let &Self { device, browser, no_browser, .. } = self;
        *self == Self { device, browser, no_browser, ..Self::default() }
    }

    pub(crate) fn read(self) -> Result<LoginOptions, Failure> {
        Ok(LoginOptions {
            flow: self.flow()?,
            scopes: Some(self.scopes).filter(|scopes| !scopes.is_empty()),
            client_id: self.client_id,
            client_secret: self.client_secret_file.as_deref().map(read_secret).transpose()?,
            private_key: self.private_key_file.as_deref().map(read_secret).transpose()?,
            client_metadata_url: self.client_metadata_url,
            issuer: self.issuer,
            authorization_endpoint: self.authorization_endpoint,
            token_endpoint: self.token_endpoint,
            device_endpoint: self.device_endpoint,
            revocation_endpoint: self.revocation_endpoint,
            legacy_endpoints: self.legacy_endpoints,
            assume_pkce: self.assume_pkce,
            resource: self.resource,
            no_resource: self.no_resource,
            params: self.params.into_iter().collect(),
            redirect_uri: self.redirect_uri,
            id_token: self.id_token,
            dpop: self.dpop,
        })
    }

    fn flow(&self) -> Result<Option<Flow>, Failure> {
        if let (Some(endpoint), Some(client), Some(file)) =
            (&self.idp_token_endpoint, &self.idp_client_id, &self.idp_id_token_file)
        {
            let id_token_file = lasting_file(file)?;
            return Ok(Some(Flow::IdpToken {
                token_endpoint: endpoint.clone(),
                client_id: client.clone(),
                id_token_file,
            }));
        }
        if let Some(file) = &self.assertion_file {
            return Ok(Some(Flow::Assertion { file: lasting_file(file)? }));
        }
        if let Some(grant) = &self.idp {
            return Ok(Some(Flow::Idp { grant: grant.clone() }));
        }
        if self.client_credentials {
            return Ok(Some(Flow::ClientCredentials));
        }
        if self.device {
            return Ok(Some(Flow::Device));
        }
        Ok((self.browser || self.no_browser).then_some(Flow::Browser))
    }
}

fn lasting_file(path: &Path) -> Result<String, Failure> {
    if !path.is_file() {
        let message = format!(
            "{} is not a file that the daemon can read again at each renewal",
            path.display()
        );
        return Err(Failure::usage(message));
    }
    absolute(path)
}

fn parse_param(text: &str) -> Result<(String, String), &'static str> {
    let (key, value) = text.split_once('=').ok_or("write it as KEY=VALUE")?;
    Ok((key.trim().to_owned(), value.trim().to_owned()))
}
