use std::convert::Infallible;

use axum::body::Body;
use broker_client::{Client, Error};
use broker_tests::{Mock, Sandbox};
use bytes::Bytes;
use http::{Request, Response};
use tokio::sync::mpsc;

/// A grant named `work` on the mock's `/mcp`. Its first access token is `access-1`.
pub(crate) async fn logged_in() -> (Mock, Sandbox) {
    let (mock, sandbox) = (Mock::oauth(), Sandbox::new());
    sandbox.login(&[&mock.url("/mcp"), "--name", "work"]).await.success();
    (mock, sandbox)
}

pub(crate) async fn get(
    client: &Client,
    url: &str,
) -> Result<Response<broker_client::Body>, Error> {
    client.send("work", Request::get(url).body(Bytes::new()).unwrap()).await
}

pub(crate) async fn post(
    client: &Client,
    url: &str,
) -> Result<Response<broker_client::Body>, Error> {
    client.send("work", Request::post(url).body("payload".into()).unwrap()).await
}

/// Answers the route's next request with an event stream that the test feeds.
pub(crate) fn stream_at(mock: &Mock, route: &str) -> mpsc::Sender<Bytes> {
    let (sender, receiver) = mpsc::channel(1);
    let receiver = std::sync::Mutex::new(Some(receiver));
    mock.on(route, move |_| {
        let mut receiver = receiver.lock().unwrap().take().unwrap();
        let chunks = futures_util::stream::poll_fn(move |context| {
            receiver.poll_recv(context).map(|chunk| chunk.map(Ok::<_, Infallible>))
        });
        ([("content-type", "text/event-stream")], Body::from_stream(chunks))
    });
    sender
}

/// One request on a socket, without the library's own checks. Returns the status and the body.
#[cfg(unix)]
pub(crate) async fn raw(
    socket: &std::path::Path,
    request: http::request::Builder,
    body: &str,
) -> (u16, String) {
    use http_body_util::BodyExt;

    let stream = tokio::net::UnixStream::connect(socket).await.unwrap();
    let (mut sender, driver) =
        hyper::client::conn::http1::handshake(hyper_util::rt::TokioIo::new(stream)).await.unwrap();
    tokio::spawn(driver);
    let response = sender.send_request(request.body(body.to_owned()).unwrap()).await.unwrap();
    let status = response.status().as_u16();
    (
        status,
        String::from_utf8(response.into_body().collect().await.unwrap().to_bytes().to_vec())
            .unwrap(),
    )
}
