//! Requests that the daemon makes for the caller, who never holds a token.

use std::pin::Pin;
use std::task::{Context, Poll};

use broker_proto::send::{self, MAX_BODY_BYTES};
use broker_proto::{ApiError, ErrorCode, Target};
use bytes::Bytes;
use http::header::HOST;
use http::{HeaderValue, Request, Response, Uri};
use http_body_util::BodyExt;
use hyper::body::{Frame, Incoming, SizeHint};

use crate::transport::Effort;
use crate::{Client, Error};

/// Which grant a request is sent with. A name or a URL converts into one.
#[derive(Clone, Debug, Default)]
pub struct Via {
    /// A grant's name or URL. When absent, the longest resource that covers the request's URL. A
    /// URL that no grant covers is called without a credential.
    pub target: Option<String>,
    pub account: Option<String>,
    /// Fail with [`Error::NotRunning`] instead of starting a daemon, as background work should.
    pub never_start: bool,
}

impl<T: Into<Target>> From<T> for Via {
    fn from(target: T) -> Self {
        let Target { target, account } = target.into();
        Self { target: Some(target), account, never_start: false }
    }
}

impl Client {
    /// Has the daemon make `request`, and streams the server's answer, whatever its status.
    ///
    /// The URI is absolute; leave it unset to call the target's own URL. The daemon adds the
    /// credential, retries once after a 401, and masks the token in the answer. There is no
    /// deadline: drop the future or the body to give up.
    ///
    /// ```no_run
    /// # use broker_client::{Client, Via};
    /// # async fn run(broker: Client) -> Result<(), Box<dyn std::error::Error>> {
    /// let request = http::Request::get("https://api.example.com/me").body(Default::default())?;
    /// let mut body = broker.send(Via::default(), request).await?.into_body();
    /// while let Some(chunk) = body.chunk().await? {
    ///     println!("{} bytes", chunk.len());
    /// }
    /// # Ok(()) }
    /// ```
    pub async fn send(
        &self,
        via: impl Into<Via>,
        mut request: Request<Bytes>,
    ) -> Result<Response<Body>, Error> {
        if request.body().len() > MAX_BODY_BYTES {
            let message = format!("the request's body is larger than {} MiB", MAX_BODY_BYTES >> 20);
            return Err(ApiError::new(ErrorCode::TooLarge, message).into());
        }
        let is_ours =
            |name: &&http::HeaderName| *name == HOST || name.as_str().starts_with(send::PREFIX);
        if let Some(name) = request.headers().keys().find(is_ours) {
            return Err(Error::bad_request(format!("the broker sets the {name} header itself")));
        }
        let via = via.into();
        let uri = std::mem::replace(request.uri_mut(), Uri::from_static("/v1/send"));
        let url = (uri != "/").then(|| uri.to_string());
        for (name, value) in
            [(send::URL, url), (send::TARGET, via.target), (send::ACCOUNT, via.account)]
        {
            if let Some(value) = value {
                let value = HeaderValue::from_bytes(value.trim().as_bytes());
                request.headers_mut().insert(
                    name,
                    value.map_err(|error| Error::bad_request(format!("{name}: {error}")))?,
                );
            }
        }
        request.headers_mut().insert(HOST, HeaderValue::from_static("localhost"));
        let effort = Effort { start_daemon: !via.never_start, repeatable: false };
        match self.transport.exchange(&request, effort).await {
            Ok(response) => Ok(response.map(Body)),
            Err(error @ (Error::Interrupted | Error::Protocol(_))) => Err(error.after_sending()),
            Err(error) => Err(error),
        }
    }
}

/// The body of a server's answer. It ends in [`Error::Interrupted`] when the server, a logout or
/// the daemon's exit cuts it short.
#[derive(Debug)]
pub struct Body(pub(crate) Incoming);

impl Body {
    /// How many bytes are still to come, if the server has said.
    pub fn remaining(&self) -> Option<u64> {
        hyper::body::Body::size_hint(self).exact()
    }

    /// The next piece, or `None` at the end.
    pub async fn chunk(&mut self) -> Result<Option<Bytes>, Error> {
        while let Some(frame) = self.frame().await {
            if let Ok(data) = frame?.into_data() {
                return Ok(Some(data));
            }
        }
        Ok(None)
    }
}

impl hyper::body::Body for Body {
    type Data = Bytes;
    type Error = Error;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, Error>>> {
        Pin::new(&mut self.0).poll_frame(cx).map_err(|_| Error::Interrupted)
    }

    fn is_end_stream(&self) -> bool {
        self.0.is_end_stream()
    }

    fn size_hint(&self) -> SizeHint {
        self.0.size_hint()
    }
}
