//! Where a request goes, and with which grant.

use std::sync::Arc;

use broker_proto::{ApiError, ErrorCode, Resource, Target, parse_web_url, send};
use http::HeaderMap;
use url::Url;

use crate::access::Access;
use crate::grant::{Grant, Lookup, Registry, Wanted};

pub(super) struct Destination {
    pub(super) url: Url,
    /// `None` for a URL that no login covers, which is called without a credential.
    pub(super) grant: Option<Arc<Grant>>,
}

impl Destination {
    /// `name` comes from the request's path, and stands for the target header.
    pub(super) async fn of(
        registry: &Arc<Registry>,
        access: &Access,
        name: Option<String>,
        headers: &HeaderMap,
    ) -> Result<Self, ApiError> {
        let header = |name| {
            headers.get(name).map(|value| String::from_utf8_lossy(value.as_bytes()).into_owned())
        };
        let bad = |message: &dyn std::fmt::Display| ApiError::new(ErrorCode::BadRequest, message);
        let url = header(send::URL)
            .map(|text| parse_web_url(&text))
            .transpose()
            .map_err(|error| bad(&format_args!("the URL cannot be used: {error}")))?;
        let named = name.or_else(|| header(send::TARGET));
        let target = named
            .or_else(|| url.as_ref().map(Url::to_string))
            .ok_or_else(|| bad(&"the request has neither Broker-Url nor Broker-Target"))?;
        let target = Target { target, account: header(send::ACCOUNT) };
        let wanted = Wanted::parse(&target)?;

        registry.open().await?;
        let grant = access.find(registry, &wanted)?;
        let mut url = match (url, &wanted, &grant) {
            (_, _, None) if !is_plainly_public(registry, &target, &wanted) => {
                return Err(registry.explain_miss(
                    &wanted,
                    Lookup::Covering,
                    ErrorCode::LoginRequired,
                ));
            }
            (Some(url), _, _) => url,
            // Status gives the canonical form, and the server may need the login's trailing slash.
            (None, Wanted::Url { url, .. }, Some(grant))
                if !url.path().ends_with('/') && Resource::from(url) == grant.terms().resource =>
            {
                grant.terms().url.clone()
            }
            (None, Wanted::Url { url, .. }, _) => url.clone(),
            (None, Wanted::Name { .. }, grant) => grant
                .as_ref()
                .map(|grant| grant.terms().url.clone())
                .ok_or_else(|| bad(&"the request has no URL"))?,
        };
        url.set_fragment(None);
        Ok(Self { url, grant })
    }
}

/// Whether going without a credential can be what the caller meant. It cannot where they named a
/// grant or an account, or where the URL has logins under other accounts.
fn is_plainly_public(registry: &Registry, target: &Target, wanted: &Wanted) -> bool {
    let Wanted::Url { account, .. } = wanted else { return false };
    let any_account = Target::from(target.target.as_str());
    account == broker_proto::DEFAULT_ACCOUNT
        && !registry.is_damaged(wanted)
        && registry.matching(&any_account).is_ok_and(|grants| grants.is_empty())
}
