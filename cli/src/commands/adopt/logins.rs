//! Which account each adopted entry gets, and the logins that those need.

use broker_client::proto::LoginOptions;
use broker_client::proto::text::printable;
use broker_client::{Client, GrantState, GrantStatus, LoginRequest};
use futures_util::future::join_all;

use crate::commands::login::{Unfinished, log_in};
use crate::commands::status;
use crate::failure::Failure;
use crate::hosts::bridge::Server;
use crate::hosts::probe::answers_mcp;
use crate::hosts::remote::Remote;
use crate::hosts::review::{Review, shown_url};
use crate::output::note;

const MAX_LABEL_CHARS: usize = 32;

pub(super) struct Logins {
    grants: Vec<GrantStatus>,
    needed: Vec<(Server, LoginOptions)>,
}

impl Logins {
    pub(super) async fn new(broker: &Client) -> Result<Self, Failure> {
        Ok(Self { grants: status::of_open_vault(broker).await?.grants, needed: Vec::new() })
    }

    /// The default account where that can serve, and otherwise one named after the entry. Options
    /// may pick a tenant or a client, so they never replace those of a grant that exists.
    pub(super) fn assign(
        &mut self,
        entry_name: &str,
        remote: &Remote,
        is_taken: impl Fn(&Server) -> bool,
    ) -> Server {
        let label = label_for(entry_name);
        let mut server = remote.server.clone();
        for attempt in 1.. {
            let planned = self.needed.iter().find(|(other, _)| *other == server);
            let fits = match planned {
                Some((_, options)) => *options == remote.options,
                None => !remote.has_options() || self.grant(&server).is_none(),
            };
            if fits && !is_taken(&server) {
                let works = self.grant(&server).is_some_and(|g| g.state == GrantState::Authorized);
                if planned.is_none() && !works {
                    self.needed.push((server.clone(), remote.options.clone()));
                }
                break;
            }
            server.account =
                if attempt == 1 { label.clone() } else { format!("{label}-{attempt}") };
        }
        server
    }

    /// Forgets the servers that answer without a login.
    pub(super) async fn drop_open_servers(&mut self, broker: &Client) {
        let asked = self.needed.iter().map(|(server, options)| async move {
            *options == LoginOptions::default() && answers_mcp(broker, server.target()).await
        });
        let mut open = join_all(asked).await.into_iter();
        self.needed.retain(|_| open.next() != Some(true));
    }

    /// Lists the logins for a dry run, which asks no server whether it is open.
    pub(super) fn foretell(&self) {
        for (server, _) in &self.needed {
            let (url, account) = (shown_url(&server.url), &server.account);
            note(printable(&format!(
                "A login will be needed, unless the server is open: {url} (account {account})"
            )));
        }
    }

    /// Lists the logins, and returns whether there are any.
    pub(super) fn announce(&self) -> bool {
        for (server, options) in &self.needed {
            let target = server.target();
            note(printable(&match *options == LoginOptions::default() {
                true => format!("A login is needed: brokerctl login {target}"),
                false => format!("A login is needed, with its entry's options: {target}"),
            }));
        }
        !self.needed.is_empty()
    }

    /// Runs them in turn, and returns those that succeeded.
    pub(super) async fn run(self, broker: &Client, review: &mut Review) -> Vec<Server> {
        let mut done = Vec::new();
        for (server, options) in self.needed {
            match log_in(broker, LoginRequest { options, ..server.target().into() }).await {
                Ok(_) => done.push(server),
                Err(Unfinished::Failed(failure)) => review.fail(failure),
                Err(Unfinished::Interrupted) => {
                    review.fail(Unfinished::Interrupted.into());
                    break;
                }
            }
        }
        done
    }

    fn grant(&self, server: &Server) -> Option<&GrantStatus> {
        self.grants.iter().find(|grant| Server::of_grant(grant).as_ref() == Some(server))
    }
}

fn label_for(entry_name: &str) -> String {
    let words: Vec<&str> =
        entry_name.split(|c: char| !c.is_ascii_alphanumeric()).filter(|w| !w.is_empty()).collect();
    let label: String = words.join("-").to_lowercase().chars().take(MAX_LABEL_CHARS).collect();
    if label.is_empty() { "adopted".into() } else { label }
}
