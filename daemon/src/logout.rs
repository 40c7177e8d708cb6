//! Logout, in its order: cancel a pending login, end the grant here, then revoke at the server.

use broker_proto::text::printable;
use broker_proto::{ApiError, ErrorCode, LogoutOutcome, Target};

use crate::audit::{Line, Outcome};
use crate::broker::Broker;
use crate::caller::Caller;
use crate::grant::{LoggedOut, Lookup, Wanted};
use crate::oauth::{Failure, Revocation};
use crate::task;

pub(crate) async fn log_out(
    broker: &Broker,
    target: &Target,
    forget: bool,
    caller: &Caller,
) -> Result<LogoutOutcome, ApiError> {
    let wanted = Wanted::parse(target)?;
    broker.registry.open().await?;
    let cancelled = broker.logins.cancel_for_logout(target, forget).await;
    let Some(grant) = broker.registry.find(&wanted, Lookup::Exact) else {
        return without_grant(broker, &wanted, forget, cancelled).await;
    };

    let terms = grant.terms();
    let mut logout = broker.registry.log_out(&grant, forget).await;
    if forget {
        broker.shares.withdraw(&grant.id).await;
        let cache = broker.services.home.cache(terms.resource.as_str(), &terms.account);
        let _ = task::blocking(|| std::fs::remove_dir_all(cache)).await;
    }
    let outcome = if forget { Outcome::Forgotten } else { Outcome::LoggedOut };
    Line { grant: Some((&terms.name, &terms.resource)), ..Line::by(caller) }.write(outcome);
    let revocation = grant.revoke(&mut logout, caller).await;
    report(terms.name.clone(), logout, revocation)
}

fn report(
    name: String,
    logout: LoggedOut,
    revocation: Option<Result<Revocation, Failure>>,
) -> Result<LogoutOutcome, ApiError> {
    let revoked = matches!(revocation, Some(Ok(Revocation::Done)));
    if let Err(error) = logout.erased {
        let state = if revoked { "revoked" } else { "not revoked" };
        let message = format!(
            "{name} is logged out and {state}, but its tokens could not be erased from the disk: \
             {error}"
        );
        return Err(ApiError::new(ErrorCode::VaultFailed, message)
            .with_hint("make the disk writable; the daemon keeps trying"));
    }
    let note = match revocation {
        Some(Err(failure)) => {
            let message =
                format!("{name} is logged out here, but the revocation failed: {failure}");
            return Err(ApiError::new(ErrorCode::RevocationFailed, message)
                .with_hint("end the login in the server's own settings"));
        }
        Some(Ok(Revocation::NotOffered)) => {
            Some("The server offers no revocation, so end the login in its own settings too.")
        }
        Some(Ok(Revocation::Done)) | None => logout.caveat,
    };
    let notes = note.map_or_else(Vec::new, |note| vec![note.to_owned()]);
    Ok(LogoutOutcome { name, revoked, notes })
}

async fn without_grant(
    broker: &Broker,
    wanted: &Wanted,
    forget: bool,
    cancelled: Option<String>,
) -> Result<LogoutOutcome, ApiError> {
    let unrevoked = |name, note| Ok(LogoutOutcome { name, revoked: false, notes: vec![note] });
    if forget && let Some(aside) = broker.registry.forget_damaged(wanted).await.map_err(stuck)? {
        broker.shares.withdraw(&aside.grant_id).await;
        let file = aside.file.display();
        let note = format!("Its file could not be read, so nothing was revoked. It is now {file}.");
        return unrevoked(aside.name, printable(&note));
    }
    if let Some(name) = cancelled {
        return unrevoked(name, "Its pending login was cancelled.".into());
    }
    let error = broker.registry.explain_miss(wanted, Lookup::Exact, ErrorCode::NotFound);
    if broker.registry.is_damaged(wanted) {
        return Err(error.with_hint("add --forget to set the file aside"));
    }
    Err(match wanted {
        Wanted::Url { .. } => error.with_hint("`brokerctl status` lists the logins"),
        Wanted::Name { .. } => error,
    })
}

fn stuck(error: std::io::Error) -> ApiError {
    let message = format!("the unreadable file cannot be set aside: {error}");
    ApiError::new(ErrorCode::VaultFailed, message)
}
