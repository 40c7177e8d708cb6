//! `doctor URL`: a login's own discovery and checks, stopping short of registering.

use broker_proto::text::shell_word;
use broker_proto::{ApiError, Diagnosis, DiagnosisRequest, Flow, LoginOptions, Resource, Target};

use super::brief::Brief;
use super::plan::Plan;
use super::{Logins, options};
use crate::oauth::{Explorer, Obstacle, Remedy};

impl Logins {
    pub(crate) async fn diagnose(&self, request: DiagnosisRequest) -> Result<Diagnosis, ApiError> {
        // A locked vault hides only the remembered options, and `doctor` should work all the more
        // then.
        let _ = self.registry.open().await;
        let target = Target { target: request.target, account: request.account };
        let subject = self.table.lock().subject(&self.registry, &target, None)?;
        let history = self.registry.by_id(&subject.grant_id).map(|grant| grant.history());
        let mut brief = Brief {
            overheard: self.services.challenges.at(&Resource::from(&subject.url)),
            url: subject.url,
            given: options::check(request.options)?,
            shell: request.shell,
            history,
        };
        self.services.config.current()?;

        let mut explorer = Explorer::new(&self.services.net, brief.route()?);
        let mut flags = Vec::new();
        let problem = overcome(&mut brief, &mut explorer, &mut flags).await.err();
        Ok(Diagnosis { steps: explorer.trail, problem, flags, clock_skew: explorer.clock_skew })
    }
}

/// Tries again with each flag that an obstacle names, and adds that flag to `flags`.
async fn overcome(
    brief: &mut Brief,
    explorer: &mut Explorer<'_>,
    flags: &mut Vec<String>,
) -> Result<(), ApiError> {
    while let Err(Obstacle { error, remedy }) = examine(brief, explorer).await {
        let Some(remedy) = remedy.filter(|remedy| !flags.iter().any(|used| used == remedy.flag))
        else {
            return Err(error);
        };
        explorer.conclude(format_args!("{error}; {}", error.hint.as_deref().unwrap_or_default()));
        flags.push(remedy.flag.to_owned());
        if let Some(value) = &remedy.value {
            flags.push(shell_word(value).into_owned());
        }
        explorer.trail.push(format!("Again, with {}:", flags.join(" ")));
        apply(&mut brief.given, remedy);
    }
    Ok(())
}

async fn examine(brief: &Brief, explorer: &mut Explorer<'_>) -> Result<(), Obstacle> {
    let plan = brief.plan(explorer).await?;
    plan.check(&plan.flow())?;
    conclude(explorer, &plan);
    Ok(())
}

/// The route stays as it was, so a flag taken from a server's answer opens no private address.
fn apply(options: &mut LoginOptions, Remedy { flag, value }: Remedy) {
    match flag {
        "--issuer" => options.issuer = value,
        "--resource" => options.resource = value,
        "--client-id" => options.client_id = value,
        "--assume-pkce" => options.assume_pkce = true,
        "--device" => options.flow = Some(Flow::Device),
        "--client-credentials" => options.flow = Some(Flow::ClientCredentials),
        _ => {}
    }
}

fn conclude(explorer: &mut Explorer<'_>, plan: &Plan) {
    for note in &plan.notes {
        explorer.conclude(note);
    }
    explorer.conclude(match (&plan.authority.client, &plan.registration) {
        (Some(_), _) => "the client is the configured one",
        (None, Some(_)) => "the last registration can be used again",
        (None, None) => "a client will be registered",
    });
    match plan.authority.resource.as_deref() {
        Some(resource) => explorer.conclude(format_args!(
            "the resource parameter is {}",
            resource.split('?').next().unwrap_or_default()
        )),
        None => explorer.conclude("no resource parameter is sent"),
    }
    match plan.scopes.as_slice() {
        [] => explorer.conclude("no scope is asked for"),
        scopes => explorer.conclude(format_args!("the scopes are {}", scopes.join(" "))),
    }
    if plan.authority.dpop.is_some() {
        explorer.conclude("tokens will be bound with DPoP");
    }
}
