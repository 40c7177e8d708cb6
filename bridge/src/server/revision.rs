//! The revision and the name that the bridge gives when it speaks for itself.

use serde_json::json;

use crate::json::Json;
use crate::message::Message;

/// The revisions that open with `initialize`, newest first.
pub(super) const REVISIONS: [&str; 4] = ["2025-11-25", "2025-06-18", "2025-03-26", "2024-11-05"];

/// The revision to answer `initialize` with when no server does: the host's, or an older one that
/// the server is known to have chosen.
pub(crate) fn agree_on_revision(initialize: &Message, known: Option<String>) -> &'static str {
    let ours = |revision: Option<String>| {
        REVISIONS.into_iter().find(|ours| revision.as_deref() == Some(ours)).unwrap_or(REVISIONS[0])
    };
    ours(initialize.params().text("protocolVersion")).min(ours(known))
}

/// Whether an error lists the server's revisions, and each of them opens with `initialize`.
pub(crate) fn offers_only_handshakes(error: Option<&Json>) -> bool {
    let supported = error.map(|error| error.fields().object("data").list("supported"));
    let is_older = |revision: &Json| REVISIONS.iter().any(|&older| *revision == older.into());
    supported.is_some_and(|supported| !supported.is_empty() && supported.iter().all(is_older))
}

pub(crate) fn bridge_info() -> Json {
    json!({ "name": "oauth-broker", "version": broker_client::proto::VERSION }).into()
}
