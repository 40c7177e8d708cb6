//! Our daemon, with a user of its own.

use std::fs;
use std::os::unix::net::UnixStream;
use std::path::PathBuf;
use std::process::Command;

use broker_client::proto::ShellNetwork;
use broker_client::{Builder, Client, Home, LoginRequest, LoginStep, blocking};
use serde_json::Value;

use super::bench::Bench;
use super::browser;
use super::http::{self, Connection};
use super::server::Server;
use super::user::{User, run};

/// Grant N is named `grant-N`, and is for the server's resource N. Dropping it stops the daemon.
pub(super) struct Broker {
    pub(super) user: User,
    pub(super) grants: usize,
    home: Home,
    brokerctl: PathBuf,
}

pub(super) fn name(number: usize) -> String {
    format!("grant-{number}")
}

impl Broker {
    pub(super) fn start(bench: &Bench, server: &Server, grants: usize) -> Self {
        let user = bench.user_of(server);
        let home = Home::at(user.path("broker"));
        broker_client::proto::platform::create_private_folder(home.path()).unwrap();
        fs::write(home.config(), "[vault]\nkey = \"file\"\n").unwrap();
        let user = user.with(Home::VARIABLE, home.path());
        let broker = Self { user, grants, home, brokerctl: bench.product().join("brokerctl") };
        broker.run(&["daemon", "start"]);
        let client = broker.client();
        (0..grants).for_each(|number| log_in(&client, server, number));
        broker
    }

    pub(super) fn command(&self, args: &[&str]) -> Command {
        self.user.command(&self.brokerctl, args)
    }

    /// Returns the seconds that `brokerctl` took, and its stdout.
    pub(super) fn run(&self, args: &[&str]) -> (f64, String) {
        run(&mut self.command(args), "")
    }

    pub(super) fn token(&self, number: usize) -> String {
        self.run(&["token", &name(number)]).1.trim_end().to_owned()
    }

    pub(super) fn pid(&self) -> u32 {
        self.client().status().unwrap().daemon.pid
    }

    /// The library, which starts no daemon.
    pub(super) fn builder(&self) -> Builder {
        Client::builder().home(self.home.clone()).socket(self.socket())
    }

    pub(super) fn client(&self) -> blocking::Client {
        blocking::Client::with(self.builder()).unwrap()
    }

    pub(super) fn socket(&self) -> PathBuf {
        self.home.socket()
    }

    pub(super) fn connect(&self) -> Connection {
        Connection::new(UnixStream::connect(self.socket()).unwrap())
    }
}

impl Drop for Broker {
    fn drop(&mut self) {
        let _ = self.command(&["daemon", "stop", "--force"]).output();
    }
}

pub(super) fn log_in(client: &blocking::Client, server: &Server, number: usize) {
    let ca_file = server.authority().map(|file| file.to_str().unwrap().to_owned());
    let request = LoginRequest {
        name: Some(name(number)),
        shell: Some(ShellNetwork { ca_file, ..ShellNetwork::default() }),
        ..server.resource(number).as_str().into()
    };
    let login = client.start_login(request).unwrap();
    let Some(LoginStep::Browser { url, .. }) = &login.step else { panic!("{login:?}") };
    browser::approve(url);
    client.wait_login(&login.id).unwrap();
}

pub(super) fn token_request(body: &Value) -> Vec<u8> {
    http::post("/v1/token", "", &body.to_string())
}

/// The token in an answer of either daemon. It searches, since parsing would slow the generator.
pub(super) fn token_in(answer: &[u8]) -> &str {
    let answer = std::str::from_utf8(answer).unwrap();
    let token = answer.split_once("\"access_token\"").and_then(|(_, rest)| rest.split('"').nth(1));
    token.unwrap_or_else(|| panic!("no token in {answer}"))
}
