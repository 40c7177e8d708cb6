//! Logout, in its order: cancel a pending login, end the grant here, then revoke at the server.

use broker_proto::{ApiError, ErrorCode, LogoutOutcome, Target};

use crate::audit::{Line, Outcome};
use crate::broker::Broker;
use crate::caller::Caller;
use crate::grant::{Lookup, Wanted};
use crate::oauth::Revocation;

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
    let name = terms.name.clone();
    let mut logout = broker.registry.log_out(&grant, forget).await;
    if forget {
        broker.shares.withdraw(&grant.id).await;
        let cache = broker.services.home.cache(terms.resource.as_str(), &terms.account);
        let _ = crate::blocking(|| std::fs::remove_dir_all(cache)).await;
    }
    Line { grant: Some((&name, &terms.resource)), ..Line::by(caller) }.write(if forget {
        Outcome::Forgotten
    } else {
        Outcome::LoggedOut
    });
    let revocation = grant.revoke(&mut logout, caller).await;
    if let Err(error) = logout.erased {
        let state = if matches!(revocation, Some(Ok(Revocation::Done))) {
            "revoked"
        } else {
            "not revoked"
        };
        let message = format!(
            "{name} is logged out and {state}, but its tokens could not be erased from the disk: {error}"
        );
        return Err(ApiError::new(ErrorCode::VaultFailed, message)
            .with_hint("make the disk writable; the daemon keeps trying"));
    }
    match revocation.transpose() {
        Ok(revocation) => {
            let unrevoked = (revocation == Some(Revocation::NotOffered)).then(|| {
                "The server offers no revocation, so end the login in its own settings too.".into()
            });
            Ok(LogoutOutcome {
                name,
                revoked: revocation == Some(Revocation::Done),
                notes: Vec::from_iter(unrevoked.or(logout.caveat.map(String::from))),
            })
        }
        Err(failure) => Err(ApiError::new(
            ErrorCode::RevocationFailed,
            format_args!("{name} is logged out here, but the revocation failed: {failure}"),
        )
        .with_hint("end the login in the server's own settings")),
    }
}

async fn without_grant(
    broker: &Broker,
    wanted: &Wanted,
    forget: bool,
    cancelled: Option<String>,
) -> Result<LogoutOutcome, ApiError> {
    let unrevoked = |name, note| Ok(LogoutOutcome { name, revoked: false, notes: vec![note] });
    let set_aside = if forget { broker.registry.forget_damaged(wanted).await } else { Ok(None) };
    match (set_aside, cancelled) {
        (Err(error), _) => Err(ApiError::new(
            ErrorCode::VaultFailed,
            format_args!("the unreadable file cannot be set aside: {error}"),
        )),
        (Ok(Some((name, file))), _) => unrevoked(
            name,
            broker_proto::text::printable(&format!(
                "Its file could not be read, so nothing was revoked. It is now {}.",
                file.display()
            )),
        ),
        (Ok(None), Some(name)) => unrevoked(name, "Its pending login was cancelled.".into()),
        (Ok(None), None) => {
            let error = broker.registry.explain_miss(wanted, Lookup::Exact, ErrorCode::NotFound);
            Err(match wanted {
                _ if broker.registry.is_damaged(wanted) => {
                    error.with_hint("add --forget to set the file aside")
                }
                Wanted::Url { .. } => error.with_hint("`brokerctl status` lists the logins"),
                Wanted::Name { .. } => error,
            })
        }
    }
}
