//! The pages of `tools/list`.

use crate::fault::{Fault, Kind};
use crate::json::{Json, Object};
use crate::message::Message;

const MAX_PAGES: usize = 1000;
/// The most that is held of a list of tools.
pub(crate) const MAX_TOOLS_BYTES: usize = 16 * 1024 * 1024;

pub(super) async fn all_tools(
    mut params: Object,
    ask: impl AsyncFn(&Message) -> Result<Message, Fault>,
) -> Result<Vec<Json>, Fault> {
    let (mut tools, mut size) = (Vec::new(), 0);
    for _ in 0..MAX_PAGES {
        let reply = ask(&Message::request("tools/list", params.clone())).await?;
        let page = Fault::unless_error(&reply)?.fields();
        size += reply.raw().len();
        tools.extend(page.list("tools"));
        match next_cursor(&page) {
            None => return Ok(tools),
            Some(_) if size > MAX_TOOLS_BYTES => break,
            Some(cursor) => params = params.with("cursor", cursor.as_str()),
        }
    }
    Err(Fault::new(Kind::Refused, "the server's list of tools does not end"))
}

pub(crate) fn next_cursor(page: &Object) -> Option<String> {
    page.text("nextCursor").filter(|cursor| !cursor.is_empty())
}
