//! The one exception to coverage: the same-origin endpoint that an HTTP+SSE server announces on its
//! stream. The daemon reads the announcement itself, so no caller can claim one, and it lasts only
//! as long as that stream.

use std::sync::{Arc, Weak};

use broker_proto::sse::{Decoder, Event};
use bytes::Bytes;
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
            decoder: Some(Decoder::default()),
            seen: 0,
            _found: None,
        }
    }
}

pub(super) struct Watcher {
    all: Announced,
    grant_id: String,
    stream_url: Url,
    /// `None` once the first event has passed.
    decoder: Option<Decoder>,
    seen: usize,
    _found: Option<Arc<Endpoint>>,
}

impl Watcher {
    pub(super) fn see(&mut self, chunk: &Bytes) {
        let Some(event) = self.first_event(chunk).filter(|event| event.kind == b"endpoint") else {
            return;
        };
        let url = self.stream_url.join(&String::from_utf8_lossy(&event.data)).ok();
        if let Some(mut url) = url.filter(|url| url.origin() == self.stream_url.origin()) {
            url.set_fragment(None);
            let endpoint =
                self._found.insert(Arc::new(Endpoint { grant_id: self.grant_id.clone(), url }));
            let mut all = self.all.0.lock();
            all.retain(|endpoint| endpoint.strong_count() > 0);
            all.push(Arc::downgrade(endpoint));
        }
    }

    /// The stream's first event that has data, if this chunk completes it.
    fn first_event(&mut self, chunk: &Bytes) -> Option<Event> {
        let decoder = self.decoder.as_mut()?;
        let mut unread = chunk.slice(..chunk.len().min(MAX_PRELUDE_BYTES - self.seen));
        self.seen += unread.len();
        let event = std::iter::from_fn(|| decoder.decode(&mut unread).ok()?)
            .find(|event| !event.data.trim_ascii().is_empty());
        if event.is_some() || self.seen == MAX_PRELUDE_BYTES {
            self.decoder = None;
        }
        event
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn allowed_after(stream: &str, chunk_size: usize, url: &str) -> bool {
        let all = Announced::default();
        let mut watcher = all.watch("grant", &"https://a.example/sse".parse().unwrap());
        stream.as_bytes().chunks(chunk_size).for_each(|chunk| watcher.see(&chunk.to_vec().into()));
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
