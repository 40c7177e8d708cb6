//! A checkable hold on a grant, for programs that send requests themselves.

use std::time::Duration;

use broker_proto::{ApiError, ErrorCode, LeaseCheck, Secret, TokenRequest};
use http::Method;
use tokio::time::{Instant, timeout_at};

use crate::transport::json_request;
use crate::{Client, Error};

/// An access token that cannot be printed, cloned or serialized, and is wiped on drop.
///
/// ```compile_fail
/// fn print(bearer: broker_client::Bearer) { println!("{bearer:?}"); }
/// ```
/// ```compile_fail
/// fn keep(bearer: broker_client::Bearer) { bearer.clone(); }
/// ```
/// ```compile_fail
/// fn store(bearer: broker_client::Bearer) { serde_json::to_string(&bearer); }
/// ```
pub struct Bearer(Secret);

impl Bearer {
    /// The token, to follow `Bearer ` in an `Authorization` header.
    pub fn expose(&self) -> &str {
        self.0.expose()
    }
}

/// One operation's hold on a grant, from [`Client::lease`].
#[derive(Clone, Debug)]
pub struct Lease {
    client: Client,
    id: String,
    deadline: Instant,
}

impl Client {
    /// A bearer and a lease for one operation. The wait for the token counts against `within`,
    /// which is above zero and at most [`Lease::LONGEST`].
    ///
    /// ```no_run
    /// # use std::time::Duration;
    /// # async fn post(_: &str) {}
    /// # async fn run(broker: broker_client::Client) -> Result<(), broker_client::Error> {
    /// let (bearer, lease) = broker.lease("linear", Duration::from_secs(60)).await?;
    /// lease.validate_before_send().await?;
    /// let answer = post(bearer.expose()).await;
    /// lease.validate_after_answer().await?;
    /// # Ok(()) }
    /// ```
    pub async fn lease(
        &self,
        request: impl Into<TokenRequest>,
        within: Duration,
    ) -> Result<(Bearer, Lease), Error> {
        if within.is_zero() || within > Lease::LONGEST {
            let longest = Lease::LONGEST.as_secs();
            return Err(Error::bad_request(format!(
                "a lease lasts more than zero and at most {longest} s"
            )));
        }
        let deadline = Instant::now() + within;
        let timeout = Some(within.as_millis().div_ceil(1000) as u64);
        let token = self.token(TokenRequest { timeout, ..request.into() });
        let token =
            timeout_at(deadline, token).await.map_err(|_| past_deadline())?.map_err(not_sent)?;
        Ok((Bearer(token.access_token), Lease { client: self.clone(), id: token.lease, deadline }))
    }
}

impl Lease {
    /// The longest that an operation may take.
    pub const LONGEST: Duration = Duration::from_secs(300);

    /// Fails after a logout, a new login or the deadline, and once the bearer is replaced or has
    /// expired. It changes nothing, so call it before each request. An error means: do not send.
    pub async fn validate_before_send(&self) -> Result<(), Error> {
        self.check(false).await.map_err(not_sent)
    }

    /// Fails after a logout, a new login or the deadline. A rotation alone does not fail it.
    /// An error means: do not use the answer, and do not send again.
    pub async fn validate_after_answer(&self) -> Result<(), Error> {
        let is_verdict = |error: &Error| error.code() == Some(ErrorCode::LeaseEnded);
        self.check(true)
            .await
            .map_err(|error| if is_verdict(&error) { error } else { error.after_sending() })
    }

    /// When the operation's time is up.
    pub fn deadline(&self) -> Instant {
        self.deadline
    }

    async fn check(&self, answered: bool) -> Result<(), Error> {
        if Instant::now() >= self.deadline {
            return Err(past_deadline());
        }
        let request = json_request(
            Method::POST,
            "/v1/leases/check",
            &LeaseCheck { lease: self.id.clone(), answered },
        )?;
        timeout_at(self.deadline, self.client.command(request))
            .await
            .map_err(|_| past_deadline())?
    }
}

fn past_deadline() -> Error {
    ApiError::new(ErrorCode::LeaseEnded, "the lease's deadline has passed").into()
}

/// Trouble between here and the daemon says nothing about a request that was never made.
fn not_sent(error: Error) -> Error {
    if error.outcome_unknown() {
        ApiError::new(ErrorCode::Unavailable, error).into()
    } else {
        error
    }
}
