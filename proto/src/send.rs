//! The headers of `/v1/send`. None of them reaches the server, and none can come from it.

/// Every header of the broker's own starts with this.
pub const PREFIX: &str = "broker-";
/// Request: the URL to call. Without it, the target's own URL.
/// Answer that is a stream of events: the URL that it came from, after redirects.
pub const URL: &str = "broker-url";
/// Request: the grant to use. Without it, the one with the longest resource that covers the URL.
pub const TARGET: &str = "broker-target";
/// Request: the account's label.
pub const ACCOUNT: &str = "broker-account";
/// Answer: present when the broker failed the request itself; the body is then its error.
pub const ERROR: &str = "broker-error";

/// The largest request body, and the largest MCP message.
pub const MAX_BODY_BYTES: usize = 64 * 1024 * 1024;
