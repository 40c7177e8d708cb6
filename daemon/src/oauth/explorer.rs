//! Makes discovery's unauthenticated requests, and keeps a trail of them for `doctor`.

use std::fmt::Display;
use std::time::{Duration, SystemTime};

use broker_proto::{ApiError, ErrorCode, check_web_url};
use http::header::{ACCEPT, CONTENT_TYPE};
use http::{HeaderValue, Method, StatusCode};
use reqwest::Request;
use url::Url;

use super::challenge::Challenge;
use super::document::Document;
use super::probe::Knock;
use crate::net::{
    Answer, Connection, Net, NetError, Route, ServerAddress, redirect_target, server_time, shown,
};

const WAIT: Duration = Duration::from_secs(15);
const FAREWELL_WAIT: Duration = Duration::from_secs(2);
const MAX_REDIRECTS: usize = 5;

/// What stops a login.
#[derive(Debug)]
pub(crate) struct Obstacle {
    pub(crate) error: ApiError,
    pub(crate) remedy: Option<Remedy>,
}

/// The flag of `login` that gets past an obstacle.
#[derive(Debug)]
pub(crate) struct Remedy {
    pub(crate) flag: &'static str,
    pub(crate) value: Option<String>,
}

impl Obstacle {
    /// Every message of a failed login names its step.
    pub(crate) fn at(step: &str, cause: impl Display, hint: impl Display) -> Self {
        ApiError::new(ErrorCode::LoginFailed, format_args!("{step} failed: {cause}"))
            .with_hint(hint)
            .into()
    }

    pub(crate) fn passed_by(self, flag: &'static str, value: Option<&str>) -> Self {
        Self { remedy: Some(Remedy { flag, value: value.map(str::to_owned) }), ..self }
    }

    /// The same step may work later.
    pub(crate) fn temporary(mut self) -> Self {
        self.error.code = ErrorCode::Unavailable;
        self
    }
}

impl From<ApiError> for Obstacle {
    fn from(error: ApiError) -> Self {
        Self { error, remedy: None }
    }
}

pub(crate) struct Explorer<'a> {
    net: &'a Net,
    pub(crate) route: Route,
    /// Each request and conclusion, without queries or bodies.
    pub(crate) trail: Vec<String>,
    /// Seconds by which this machine is ahead of the last server that told its time.
    pub(crate) clock_skew: Option<i64>,
}

impl<'a> Explorer<'a> {
    pub(crate) fn new(net: &'a Net, route: Route) -> Self {
        Self { net, route, trail: Vec::new(), clock_skew: None }
    }

    pub(crate) fn conclude(&mut self, conclusion: impl Display) {
        self.trail.push(format!("  so {conclusion}"));
    }

    /// The resource's challenge, if any knock draws one. Servers fail in odd ways at a request
    /// that they do not expect, so one sound answer is enough to rule out an outage.
    pub(super) async fn draw_challenge(
        &mut self,
        url: &Url,
    ) -> Result<Option<Challenge>, Obstacle> {
        let mut url = url.clone();
        let mut session = None;
        let mut challenge = None;
        let mut statuses = Vec::new();
        for knock in Knock::ALL {
            let response = match self.knock_and_follow(knock, &mut url, session.as_ref()).await {
                Ok(response) => response,
                Err(unreachable) if statuses.is_empty() => return Err(unreachable),
                Err(_) => continue,
            };
            session = session.or(response.headers().get("mcp-session-id").cloned());
            challenge = Challenge::read(response.headers());
            statuses.push(response.status());
            if challenge.is_some() || response.status() == StatusCode::UNAUTHORIZED {
                break;
            }
        }
        if let Some(session) = session {
            self.end_session(&url, session).await;
        }
        if challenge.is_none() && statuses.iter().copied().all(is_outage) {
            return Err(outage_at(&url, statuses[0]));
        }
        Ok(challenge)
    }

    /// `None` for any way of saying "not here". An outage is not one of them, because going on to
    /// the next location could find another server's metadata.
    pub(super) async fn document(&mut self, url: &Url) -> Result<Option<Document>, Obstacle> {
        let mut url = url.clone();
        for _ in 0..=MAX_REDIRECTS {
            let mut request = Request::new(Method::GET, url.clone());
            request.headers_mut().insert(ACCEPT, HeaderValue::from_static("application/json"));
            let answer = self.net.fetch(&self.route, Connection::Pooled, request, WAIT).await;
            let answer = self.note(&Method::GET, &url, "", answer, |answer| {
                (answer.status, &answer.headers, answer.sender)
            })?;
            match (redirect_target(&url, answer.status, &answer.headers), &answer.cut) {
                (Some(next), _) if check_web_url(&next).is_ok() => url = next,
                _ if is_outage(answer.status) => return Err(outage_at(&url, answer.status)),
                (None, Some(cut)) if may_begin_json(&answer) => {
                    return Err(unreachable_at(&url, cut));
                }
                _ => {
                    return Ok(
                        Document::from_json(&answer.body).filter(|_| answer.status.is_success())
                    );
                }
            }
        }
        Ok(None)
    }

    /// Frameworks redirect between `/mcp` and `/mcp/`. `url` becomes the one that answered.
    async fn knock_and_follow(
        &mut self,
        knock: Knock,
        url: &mut Url,
        session: Option<&HeaderValue>,
    ) -> Result<reqwest::Response, Obstacle> {
        let response = self.knock(knock, url, session).await?;
        match redirect_target(url, response.status(), response.headers()) {
            Some(next) if next.origin() == url.origin() => *url = next,
            _ => return Ok(response),
        }
        self.knock(knock, url, session).await
    }

    async fn end_session(&self, url: &Url, session: HeaderValue) {
        let mut request = Request::new(Method::DELETE, url.clone());
        request.headers_mut().insert("mcp-session-id", session);
        let _ = self.net.open_within(&self.route, Connection::Pooled, request, FAREWELL_WAIT).await;
    }

    async fn knock(
        &mut self,
        knock: Knock,
        url: &Url,
        session: Option<&HeaderValue>,
    ) -> Result<reqwest::Response, Obstacle> {
        let request = knock.request(url.clone(), session);
        let method = request.method().clone();
        let response = self.net.open_within(&self.route, Connection::Pooled, request, WAIT).await;
        self.note(&method, url, knock.label(), response, |response| {
            (response.status(), response.headers(), response.extensions().get().copied())
        })
    }

    fn note<T>(
        &mut self,
        method: &Method,
        url: &Url,
        label: &str,
        result: Result<T, NetError>,
        head: impl Fn(&T) -> (StatusCode, &http::HeaderMap, Option<ServerAddress>),
    ) -> Result<T, Obstacle> {
        let detour = self.net.detour(&self.route, url);
        let outcome = match &result {
            Ok(answer) => format!("{}{detour}", head(answer).0),
            Err(error) => error.to_string(),
        };
        self.trail.push(format!("{method} {}{label}: {outcome}", shown(url)));
        let answer = result.map_err(|error| unreachable_at(url, &error))?;
        let (_, headers, sender) = head(&answer);
        if let Some(ServerAddress(address)) = sender {
            self.route.note_answer(url, address);
        }
        if let Some(theirs) = server_time(headers) {
            self.clock_skew = Some(match SystemTime::now().duration_since(theirs) {
                Ok(ahead) => ahead.as_secs() as i64,
                Err(behind) => -(behind.duration().as_secs() as i64),
            });
        }
        Ok(answer)
    }
}

/// Whether an answer that was cut short could have been the document.
fn may_begin_json(answer: &Answer) -> bool {
    let kind = answer.headers.get(CONTENT_TYPE).map(HeaderValue::as_bytes).unwrap_or_default();
    answer.status.is_success()
        && !kind.starts_with(b"text/event-stream")
        && answer.body.iter().find(|byte| byte.is_ascii_graphic()).is_none_or(|byte| *byte == b'{')
}

/// 501 is how some servers say that a path has no such method.
fn is_outage(status: StatusCode) -> bool {
    (status.is_server_error() && status != StatusCode::NOT_IMPLEMENTED)
        || matches!(status.as_u16(), 408 | 429)
}

fn outage_at(url: &Url, status: StatusCode) -> Obstacle {
    Obstacle::at(
        "discovery",
        format_args!("{} answered {status}", shown(url)),
        "the server is in trouble; try again later",
    )
    .temporary()
}

fn unreachable_at(url: &Url, error: &NetError) -> Obstacle {
    let obstacle = Obstacle::at("discovery", format_args!("{}: {error}", shown(url)), error.hint());
    if matches!(error, NetError::NotSent(_) | NetError::NoAnswer(_)) {
        obstacle.temporary()
    } else {
        obstacle
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use super::*;
    use crate::config::ConfigFile;

    #[tokio::test]
    async fn a_named_server_that_answers_from_this_machine_opens_the_way_to_it() {
        let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
        let url: Url = format!("http://{}/", listener.local_addr().unwrap()).parse().unwrap();
        tokio::spawn(axum::serve(listener, axum::Router::new()).into_future());
        let net = Net::new(Arc::new(ConfigFile::new("absent.toml".into())));
        let neighbour = "https://127.0.0.2/".parse().unwrap();

        let mut explorer = Explorer::new(&net, Route::only_to(&url));
        assert!(explorer.route.check_literal(&neighbour).is_err());
        explorer.draw_challenge(&url).await.unwrap();
        assert!(explorer.route.check_literal(&neighbour).is_ok());
    }
}
