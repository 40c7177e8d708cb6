//! `doctor URL`: a login's own discovery and checks, stopping short of registering.

use broker_proto::text::shell_word;
use broker_proto::{ApiError, Diagnosis, DiagnosisRequest, Flow, LoginOptions, Target};

use super::plan::{Brief, Plan};
use super::{Logins, options};
use crate::oauth::{Explorer, Obstacle};

impl Logins {
    pub(crate) async fn diagnose(&self, request: DiagnosisRequest) -> Result<Diagnosis, ApiError> {
        // A locked vault hides only the remembered options, and `doctor` should work all the more then.
        let _ = self.registry.open().await;
        let subject = self.subject(
            &self.table.lock(),
            &Target { target: request.target, account: request.account },
            None,
        )?;
        let history = self.registry.by_id(&subject.grant_id).map(|grant| grant.history());
        let mut brief = Brief {
            url: subject.url,
            given: options::check(request.options)?,
            shell: request.shell,
            history,
        };
        self.services.config.current()?;

        let mut explorer = Explorer::new(&self.services.net, brief.route().await?);
        let mut flags = Vec::new();
        let problem = loop {
            let checked = brief
                .plan(&mut explorer)
                .await
                .and_then(|plan| plan.check(&plan.flow()).map(|()| plan));
            let Obstacle { error, remedy } = match checked {
                Ok(plan) => {
                    conclude(&mut explorer, &plan);
                    break None;
                }
                Err(obstacle) => obstacle,
            };
            let Some((flag, value)) =
                remedy.filter(|(flag, _)| !flags.iter().any(|used| used == flag))
            else {
                break Some(error);
            };
            explorer
                .conclude(format_args!("{error}; {}", error.hint.as_deref().unwrap_or_default()));
            flags.extend(
                [flag.to_owned()]
                    .into_iter()
                    .chain(value.as_deref().map(|value| shell_word(value).into_owned())),
            );
            explorer.trail.push(format!("Again, with {}:", flags.join(" ")));
            apply(&mut brief.given, flag, value);
        };
        Ok(Diagnosis { steps: explorer.trail, problem, flags, clock_skew: explorer.clock_skew })
    }
}

/// The route stays as it was, so a flag taken from a server's answer opens no private address.
fn apply(options: &mut LoginOptions, flag: &str, value: Option<String>) {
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
