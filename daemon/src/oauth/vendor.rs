//! What particular authorization servers need and do not say. The rules come from public reports.

use url::Url;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Vendor {
    /// Supports S256 without advertising it.
    pub(crate) has_pkce: bool,
    pub(crate) rejects_resource: bool,
    pub(crate) needs_scope_on_refresh: bool,
    /// `prompt=consent` locks out users whose administrator consents for them.
    pub(crate) rejects_consent_prompt: bool,
    /// What it takes to get a refresh token.
    pub(crate) params: &'static [(&'static str, &'static str)],
}

const PLAIN: Vendor = Vendor {
    has_pkce: false,
    rejects_resource: false,
    needs_scope_on_refresh: false,
    rejects_consent_prompt: false,
    params: &[],
};
const ENTRA: Vendor = Vendor {
    has_pkce: true,
    rejects_resource: true,
    needs_scope_on_refresh: true,
    rejects_consent_prompt: true,
    params: &[],
};

/// Matched by exact host. `*` stands for one label, which is a region.
const VENDORS: &[(&str, Vendor)] = &[
    ("login.microsoftonline.com", ENTRA),
    ("login.microsoftonline.us", ENTRA),
    ("login.partner.microsoftonline.cn", ENTRA),
    ("login.windows.net", ENTRA),
    ("cognito-idp.*.amazonaws.com", Vendor { has_pkce: true, ..PLAIN }),
    (
        "accounts.google.com",
        Vendor { params: &[("access_type", "offline"), ("prompt", "consent")], ..PLAIN },
    ),
];

impl Vendor {
    /// The rules for the first of these URLs that has any.
    pub(super) fn of<'a>(urls: impl IntoIterator<Item = &'a Url>) -> Self {
        let rules = |host| VENDORS.iter().find(|(pattern, _)| is_match(pattern, host));
        urls.into_iter()
            .filter_map(Url::host_str)
            .find_map(rules)
            .map_or(PLAIN, |(_, vendor)| *vendor)
    }
}

fn is_match(pattern: &str, host: &str) -> bool {
    let mut labels = host.split('.');
    pattern
        .split('.')
        .all(|wanted| labels.next().is_some_and(|label| wanted == "*" || wanted == label))
        && labels.next().is_none()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_exact_host_matches() {
        let of = |host: &str| Vendor::of([&format!("https://{host}/x").parse().unwrap()]);
        assert_eq!(of("login.microsoftonline.com"), ENTRA);
        assert!(of("cognito-idp.eu-west-1.amazonaws.com").has_pkce);
        for other in [
            "login.microsoftonline.com.example",
            "x.login.microsoftonline.com",
            "cognito-idp.a.b.amazonaws.com",
        ] {
            assert_eq!(of(other), PLAIN, "{other}");
        }
    }
}
