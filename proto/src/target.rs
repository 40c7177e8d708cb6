use std::fmt;

use serde::{Deserialize, Serialize};

use crate::text::shell_word;

/// The account of a login that names none.
pub const DEFAULT_ACCOUNT: &str = "default";

/// Names a grant: by its name, or by a URL and an account.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct Target {
    /// A grant's name, or a URL.
    pub target: String,
    /// The account's label; `default` when absent.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub account: Option<String>,
}

impl Target {
    #[must_use]
    pub fn with_account(mut self, account: impl Into<String>) -> Self {
        self.account = Some(account.into());
        self
    }

    /// Whether this is meant as a URL. A name holds neither `:` nor `/`.
    pub fn is_url(&self) -> bool {
        self.target.contains([':', '/'])
    }
}

impl From<&str> for Target {
    fn from(target: &str) -> Self {
        target.to_owned().into()
    }
}

impl From<String> for Target {
    fn from(target: String) -> Self {
        Self { target, account: None }
    }
}

/// As `brokerctl` takes it, quoted for a shell.
impl fmt::Display for Target {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&shell_word(self.target.trim()))?;
        match self.account.as_deref() {
            None | Some(DEFAULT_ACCOUNT) => Ok(()),
            Some(account) => write!(f, " --account {}", shell_word(account)),
        }
    }
}
