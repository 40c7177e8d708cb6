//! The `sign_in` tool. It returns a link for the person to open, and never opens one itself.

use broker_client::{ErrorCode, LoginRequest, LoginStep, PendingLogin};
use serde_json::json;

use super::Front;
use crate::fault::{Fault, Kind};
use crate::message::Message;
use crate::server::Cause;

impl Front {
    pub(super) async fn sign_in(&self, request: &Message) -> Message {
        let outcome = self.start_login().await;
        let is_error = outcome.is_err();
        let text = outcome.unwrap_or_else(|fault| format!("Cannot start the sign-in: {fault}"));
        let result = json!({ "content": [{ "type": "text", "text": text }], "isError": is_error });
        self.own_reply(request, result.into())
    }

    async fn start_login(&self) -> Result<String, Fault> {
        self.review_login(Cause::Host).await?;
        if !self.needs_login() {
            return Ok("No sign-in is needed. Call the other tools.".to_owned());
        }
        let name = self.login.borrow().grant.as_ref().map(|grant| grant.name.clone());
        let target = name.map_or_else(|| self.target.clone(), Into::into);
        let request = LoginRequest { join: true, ..target.clone().into() };
        let login = match self.broker.start_login(request).await {
            Err(error) if error.code() == Some(ErrorCode::Forbidden) => {
                let advice = format!("ask the user to run `brokerctl login {target}` outside it");
                return Err(Fault::new(Kind::Refused, format!("this is a sandbox; {advice}")));
            }
            login => login?,
        };
        let Some(step) = describe_step(&login, &format!("`brokerctl login {target} --paste`"))
        else {
            self.broker.wait_login(&login.id).await?;
            return Ok("Signed in. Call the other tools.".to_owned());
        };
        let (resource, minutes) = (&login.resource, login.expires_in.div_ceil(60));
        Ok(format!(
            "To sign in to {resource}, ask the user to do this within {minutes} min.\n\n{step}"
        ))
    }
}

fn describe_step(login: &PendingLogin, paste_command: &str) -> Option<String> {
    match login.step.as_ref()? {
        LoginStep::Browser { url, paste } => {
            let when =
                if *paste { "Then" } else { "If the browser ends on a page that does not load," };
            Some(format!(
                "Open this link: {url}\n\n{when} run {paste_command} in a terminal, and paste the \
                 address of the browser's last page there, not in this conversation."
            ))
        }
        LoginStep::Device { url, user_code, url_with_code } => {
            let shortcut = url_with_code.as_ref().map(|url| format!("\n\nOr open {url}"));
            let shortcut = shortcut.unwrap_or_default();
            Some(format!("Open this link: {url}\n\nEnter the code {user_code}{shortcut}"))
        }
        LoginStep::None => None,
    }
}
