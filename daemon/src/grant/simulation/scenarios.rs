//! Single stories in the simulation's world, for what an invariant cannot say.

use std::time::Duration;

use broker_proto::{ApiError, ErrorCode, GrantState};
use futures_util::future::join_all;
use tokio::time::sleep;

use super::harness::{DAY, Harness};
use super::world::{DiskState, Fate};
use crate::grant::Ask;

const HOUR: Duration = Duration::from_secs(3600);
const GRACE: Duration = Duration::from_secs(30);

impl Harness {
    async fn plain_token(&self) -> Result<String, ApiError> {
        self.token(Ask::default(), None).await.unwrap()
    }

    fn requests(&self) -> usize {
        self.state().server.requests
    }
}

/// A login whose access token has expired, and what its next refreshes will meet.
async fn expired(grace: Duration, script: &[Fate]) -> Harness {
    let harness = Harness::logged_in(1, HOUR, grace).await;
    harness.state().script.extend(script);
    sleep(HOUR).await;
    harness
}

#[tokio::test(start_paused = true)]
async fn waiters_share_one_refresh_and_one_failure() {
    let harness = expired(Duration::ZERO, &[Fate::NeverSent]).await;
    let failures = join_all((0..64).map(|_| harness.plain_token())).await;
    assert!(
        failures.iter().all(|failure| failure.as_ref().unwrap_err().code == ErrorCode::Unavailable)
    );
    sleep(Duration::from_secs(1)).await;
    let tokens = join_all((0..64).map(|_| harness.plain_token())).await;
    assert!(tokens.iter().all(|token| token.is_ok() && *token == tokens[0]));
    assert_eq!(harness.requests(), 2);
}

#[tokio::test(start_paused = true)]
async fn a_token_is_due_in_its_last_quarter_or_minute() {
    for (lifetime, due_at) in
        [(HOUR, Duration::from_secs(3540)), (Duration::from_secs(4), Duration::from_secs(3))]
    {
        let harness = Harness::logged_in(1, lifetime, Duration::ZERO).await;
        let first = harness.plain_token().await;
        sleep(due_at - Duration::from_millis(50)).await;
        assert_eq!(harness.plain_token().await, first);
        sleep(Duration::from_millis(50)).await;
        assert_ne!(harness.plain_token().await, first);
    }
}

#[tokio::test(start_paused = true)]
async fn the_old_token_is_served_through_an_outage_while_it_lasts() {
    let harness = Harness::logged_in(1, HOUR, Duration::ZERO).await;
    let first = harness.plain_token().await;
    harness.state().script.extend([Fate::RateLimited; 2]);
    sleep(HOUR - Duration::from_secs(10)).await;
    assert_eq!(harness.plain_token().await, first);
    sleep(Duration::from_secs(15)).await;
    assert_eq!(harness.plain_token().await.unwrap_err().code, ErrorCode::Unavailable);
    assert_eq!(harness.requests(), 1, "Retry-After was not honoured");
}

#[tokio::test(start_paused = true)]
async fn a_lost_answer_is_resent_within_the_grace_window_with_no_caller() {
    let harness = expired(GRACE, &[Fate::AnswerLost]).await;
    harness.plain_token().await.unwrap_err();
    sleep(DAY).await;
    assert_eq!(harness.requests(), 2);
    harness.plain_token().await.unwrap();
}

#[tokio::test(start_paused = true)]
async fn an_intent_found_at_start_up_is_resent_with_no_caller() {
    let harness = expired(GRACE, &[Fate::AnswerLost]).await;
    harness.plain_token().await.unwrap_err();
    harness.restart().await;
    sleep(DAY).await;
    harness.plain_token().await.unwrap();
}

#[tokio::test(start_paused = true)]
async fn unprompted_resends_stop_after_five() {
    let harness = expired(GRACE, &[Fate::ServerError; 20]).await;
    harness.plain_token().await.unwrap_err();
    sleep(DAY).await;
    assert_eq!(harness.requests(), 1 + 5);
}

#[tokio::test(start_paused = true)]
async fn a_refusal_says_that_an_answer_was_lost_and_is_tried_once_after_a_restart() {
    let harness = expired(Duration::ZERO, &[Fate::AnswerLost]).await;
    harness.plain_token().await.unwrap_err();
    sleep(DAY).await;
    for restarts in 0..2 {
        for _ in 0..3 {
            let error = harness.plain_token().await.unwrap_err();
            assert!(
                error.code == ErrorCode::LoginRequired && error.message.contains("was lost"),
                "{error}"
            );
        }
        assert_eq!((harness.requests(), harness.state().notifications), (2 + restarts, 1));
        harness.restart().await;
    }
}

#[tokio::test(start_paused = true)]
async fn a_refresh_token_is_salvaged_from_a_garbled_answer() {
    let harness = expired(Duration::ZERO, &[Fate::AnswerGarbled]).await;
    harness.plain_token().await.unwrap_err();
    harness.restart().await;
    harness.plain_token().await.unwrap();
}

#[tokio::test(start_paused = true)]
async fn a_result_that_cannot_be_written_is_served_and_written_later() {
    let harness = expired(Duration::ZERO, &[]).await;
    let fill_disk = async {
        for _ in (0..1000).take_while(|_| harness.requests() == 0) {
            sleep(Duration::from_millis(1)).await;
        }
        harness.state().disk = DiskState::Full;
    };
    tokio::join!(harness.plain_token(), fill_disk).0.unwrap();
    assert!(harness.grant().unwrap().status().unsaved);
    harness.state().disk = DiskState::Sound;
    sleep(Duration::from_secs(2)).await;
    harness.restart().await;
    harness.plain_token().await.unwrap();
}

#[tokio::test(start_paused = true)]
async fn forced_refreshes_are_capped_and_ordinary_ones_are_not() {
    let harness = Harness::logged_in(1, HOUR, Duration::ZERO).await;
    let mut token = harness.plain_token().await;
    while let Ok(refused) = token {
        token = harness.token(Ask::default(), Some(refused)).await.unwrap();
    }
    assert_eq!((harness.requests(), token.unwrap_err().code), (20, ErrorCode::Unavailable));

    let harness = Harness::logged_in(1, Duration::from_secs(1), Duration::ZERO).await;
    for _ in 0..40 {
        sleep(Duration::from_secs(1)).await;
        harness.plain_token().await.unwrap();
    }
}

#[tokio::test(start_paused = true)]
async fn impossible_requests_refresh_nothing() {
    let harness = expired(Duration::ZERO, &[]).await;
    let code = async |ask| harness.token(ask, None).await.unwrap().unwrap_err().code;
    assert_eq!(code(Ask { min_ttl: 2 * HOUR, ..Ask::default() }).await, ErrorCode::BadRequest);
    assert_eq!(
        code(Ask { scopes: vec!["admin".into()], ..Ask::default() }).await,
        ErrorCode::ScopeDenied
    );
    assert_eq!(
        code(Ask { scopes: vec!["write".into()], ..Ask::default() }).await,
        ErrorCode::LoginRequired
    );
    let status = harness.grant().unwrap().status();
    assert_eq!(
        (harness.requests(), status.state, status.wanted_scopes),
        (0, GrantState::Authorized, vec!["write".into()])
    );
}

#[tokio::test(start_paused = true)]
async fn earlier_failures_do_not_put_off_the_resend_of_a_lost_answer() {
    for earlier in [Fate::NeverSent, Fate::ServerError] {
        let harness = expired(
            Duration::from_secs(5),
            &[[earlier; 9].as_slice(), &[Fate::AnswerLost]].concat(),
        )
        .await;
        while harness.requests() < 10 {
            sleep(Duration::from_secs(100)).await;
            harness.plain_token().await.unwrap_err();
        }
        sleep(DAY).await;
        harness.plain_token().await.unwrap();
    }
}
