//! Grants' names and accounts' labels. Both are lower case, and safe in a file name and a shell.

use broker_proto::text::excerpt;
use broker_proto::{ApiError, DEFAULT_ACCOUNT, ErrorCode, host_label};
use url::Url;

const MAX_BYTES: usize = 64;

pub(crate) fn check_name(name: &str) -> Result<String, ApiError> {
    normalize(name, "name", "._-")
}

pub(super) fn account_label(account: Option<&str>) -> Result<String, ApiError> {
    normalize(account.unwrap_or(DEFAULT_ACCOUNT), "account", "._-@+")
}

/// `mcp.linear.app` gives `linear`, and `linear-work` for the account `work`.
pub(crate) fn derive_name(url: &Url, account: &str, is_taken: impl Fn(&str) -> bool) -> String {
    let label = host_label(url);
    let wish =
        if account == DEFAULT_ACCOUNT { label.to_owned() } else { format!("{label}-{account}") };
    let words = wish.split(|c: char| !c.is_ascii_alphanumeric()).filter(|word| !word.is_empty());
    let mut base = words.collect::<Vec<_>>().join("-");
    base.truncate(MAX_BYTES - 8);
    if base.is_empty() {
        base.push_str("grant");
    }
    let mut name = base.clone();
    for number in 2.. {
        if !is_taken(&name) {
            break;
        }
        name = format!("{base}-{number}");
    }
    name
}

fn normalize(text: &str, what: &str, marks: &str) -> Result<String, ApiError> {
    let text = text.trim().to_ascii_lowercase();
    let is_plain = text.chars().all(|c| c.is_ascii_alphanumeric() || marks.contains(c));
    if is_plain && text.len() <= MAX_BYTES && text.starts_with(|c: char| c.is_ascii_alphanumeric())
    {
        return Ok(text);
    }
    Err(ApiError::new(
        ErrorCode::BadRequest,
        format_args!("`{}` is not a valid {what}", excerpt(&text)),
    )
    .with_hint(format_args!(
        "use up to {MAX_BYTES} ASCII letters, digits and `{marks}`, starting with a letter or digit"
    )))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn name(url: &str, account: &str) -> String {
        derive_name(&url.parse().unwrap(), account, |name| name == "taken")
    }

    #[test]
    fn a_name_comes_from_the_telling_part_of_the_host() {
        assert_eq!(name("https://mcp.linear.app/mcp", "default"), "linear");
        assert_eq!(name("https://api.example.com", "me@work.example"), "example-me-work-example");
        assert_eq!(name("http://127.0.0.1:9/mcp", "default"), "localhost");
        assert_eq!(name("https://taken.example", "default"), "taken-2");
    }

    #[test]
    fn a_name_cannot_be_a_path_or_a_flag() {
        assert_eq!(check_name(" Linear\r\n").unwrap(), "linear");
        for bad in ["", "../x", "-x", "a b", "a:b", ".x"] {
            assert!(check_name(bad).is_err(), "{bad}");
        }
    }

    proptest! {
        #![proptest_config(crate::testing::seeded())]

        #[test]
        fn a_derived_name_is_a_valid_one(
            host in "[a-c_.é-]{1,90}",
            account in "[a-z][a-z@.+]{0,60}",
        ) {
            if let Ok(url) = format!("https://{host}").parse() {
                let name = derive_name(&url, &account, |_| false);
                prop_assert_eq!(check_name(&name).unwrap(), name);
            }
        }
    }
}
