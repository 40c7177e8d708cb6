//! The one exception to coverage: the same-origin endpoint that an HTTP+SSE server announces on its
//! stream. The daemon reads the announcement itself, so no caller can claim one, and it lasts only
//! as long as that stream.

use std::sync::{Arc, Weak};

use parking_lot::Mutex;
use url::Url;

/// The announcement is a stream's first event.
const MAX_PRELUDE_BYTES: usize = 16 * 1024;

#[derive(Clone, Default)]
pub(super) struct Announced(Arc<Mutex<Vec<Weak<Endpoint>>>>);

struct Endpoint {
    grant_id: String,
    url: Url,
}

impl Announced {
    pub(super) fn allows(&self, grant_id: &str, url: &Url) -> bool {
        self.0
            .lock()
            .iter()
            .filter_map(Weak::upgrade)
            .any(|endpoint| endpoint.grant_id == grant_id && endpoint.url == *url)
    }

    pub(super) fn watch(&self, grant_id: &str, stream_url: &Url) -> Watcher {
        Watcher {
            all: self.clone(),
            grant_id: grant_id.to_owned(),
            stream_url: stream_url.clone(),
            prelude: Some(Vec::new()),
            _found: None,
        }
    }
}

pub(super) struct Watcher {
    all: Announced,
    grant_id: String,
    stream_url: Url,
    /// `None` once the first event has passed.
    prelude: Option<Vec<u8>>,
    _found: Option<Arc<Endpoint>>,
}

impl Watcher {
    pub(super) fn see(&mut self, chunk: &[u8]) {
        let Some(prelude) = &mut self.prelude else { return };
        prelude.extend(chunk.iter().take(MAX_PRELUDE_BYTES - prelude.len()));
        let event = first_event(&String::from_utf8_lossy(prelude));
        if event.is_some() || prelude.len() == MAX_PRELUDE_BYTES {
            self.prelude = None;
        }
        let url = event
            .filter(|(kind, _)| kind == "endpoint")
            .and_then(|(_, data)| self.stream_url.join(&data).ok());
        if let Some(mut url) = url.filter(|url| url.origin() == self.stream_url.origin()) {
            url.set_fragment(None);
            let endpoint =
                self._found.insert(Arc::new(Endpoint { grant_id: self.grant_id.clone(), url }));
            let mut all = self.all.0.lock();
            all.retain(|endpoint| endpoint.strong_count() > 0);
            all.push(Arc::downgrade(endpoint));
        }
    }
}

/// The type and data of the first complete event that has data.
fn first_event(stream: &str) -> Option<(String, String)> {
    let stream = stream.trim_start_matches('\u{feff}').replace("\r\n", "\n").replace('\r', "\n");
    let (complete, _) = stream.rsplit_once("\n\n")?;
    complete.split("\n\n").find_map(|event| {
        let field = |name: &str| {
            event
                .lines()
                .find_map(|line| line.strip_prefix(name))
                .map(|value| value.trim().to_owned())
        };
        Some((field("event:").unwrap_or_default(), field("data:").filter(|data| !data.is_empty())?))
    })
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn allowed_after(stream: &str, chunk_size: usize, url: &str) -> bool {
        let all = Announced::default();
        let mut watcher = all.watch("grant", &"https://a.example/sse".parse().unwrap());
        stream.as_bytes().chunks(chunk_size).for_each(|chunk| watcher.see(chunk));
        let url = url.parse().unwrap();
        let is_allowed = all.allows("grant", &url);
        assert!(!all.allows("other", &url));
        drop(watcher);
        assert!(!all.allows("grant", &url));
        is_allowed
    }

    #[test]
    fn only_a_first_event_on_the_same_origin_counts() {
        assert!(!allowed_after(
            "event: endpoint\ndata: https://b.example/m\n\n",
            99,
            "https://b.example/m"
        ));
        assert!(!allowed_after(
            "data: {}\n\nevent: endpoint\ndata: /m\n\n",
            99,
            "https://a.example/m"
        ));
        assert!(!allowed_after("event: endpoint\ndata: /m?s=1\n\n", 99, "https://a.example/m?s=2"));
    }

    proptest! {
        #![proptest_config(crate::testing::seeded())]

        #[test]
        fn any_line_end_and_chunking_gives_the_endpoint(
            end in "\n|\r\n|\r",
            size in 1..40usize,
            comment in "[^\r\n]{0,20}",
        ) {
            let stream = format!(":{comment}\n\nevent:endpoint\ndata: /m?s=1\n\n");
            let stream = stream.replace('\n', &end);
            prop_assert!(allowed_after(&stream, size, "https://a.example/m?s=1"));
        }
    }
}
