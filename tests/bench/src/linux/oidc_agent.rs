//! oidc-agent, with one account. The supervisor ends it.

use std::fs;
use std::io::{Read, Write};
use std::os::unix::net::UnixStream;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::Duration;

use super::broker::token_in;
use super::procfs;
use super::server::Server;
use super::user::{User, run};

const ACCOUNT: &str = "bench";
const CACHED: &str = r#"{"request":"access_token","account":"bench","min_valid_period":0}"#;
const NEW: &str = r#"{"request":"access_token","account":"bench","min_valid_period":-1}"#;

pub(super) struct OidcAgent {
    user: User,
    program: PathBuf,
    socket: PathBuf,
    pid: u32,
}

impl OidcAgent {
    #[expect(clippy::zombie_processes, reason = "the supervisor reaps it")]
    pub(super) fn start(program: &Path, user: User, server: &Server) -> Self {
        let (socket, config) = (user.path("agent.sock"), user.path("config"));
        fs::create_dir(&config).unwrap();
        let user = user.with("OIDC_SOCK", &socket).with("OIDC_CONFIG_DIR", config);
        let user = user.with("OIDC_ENCRYPTION_PW", "bench");
        let mut agent = user.command(program, &["--console", "-a", socket.to_str().unwrap()]);
        let mut agent = agent.stdin(Stdio::null()).stdout(Stdio::null()).spawn().unwrap();
        while UnixStream::connect(&socket).is_err() {
            assert_eq!(agent.try_wait().unwrap(), None, "oidc-agent has ended");
            std::thread::sleep(Duration::from_millis(10));
        }
        // It is given a refresh token, so nothing ever uses the redirect URI.
        let (issuer, refresh_token) = (server.origin(), server.ledger().issue().1);
        let args = format!(
            "{ACCOUNT} --iss={issuer} --client-id=bench --client-secret=bench --scope=openid \
             --rt={refresh_token} --redirect-uri=http://localhost:4242 --pw-env --prompt=none \
             --confirm-default"
        );
        let args: Vec<_> = args.split(' ').collect();
        run(&mut user.command(program.with_file_name("oidc-gen"), &args), "");
        Self { user, program: program.into(), socket, pid: agent.id() }
    }

    pub(super) fn token_command(&self) -> Command {
        self.user.command(self.program.with_file_name("oidc-token"), &[ACCOUNT])
    }

    pub(super) fn token(&self) -> String {
        self.ask(CACHED)
    }

    pub(super) fn rotate(&self) -> String {
        self.ask(NEW)
    }

    /// The encrypted file that holds the refresh token.
    pub(super) fn stored(&self) -> Vec<u8> {
        fs::read(self.user.path("config").join(ACCOUNT)).unwrap()
    }

    /// Of both its processes.
    pub(super) fn rss(&self) -> f64 {
        procfs::children(self.pid).into_iter().chain([self.pid]).map(procfs::rss).sum()
    }

    /// Its protocol has one request to a connection.
    fn ask(&self, request: &str) -> String {
        let mut stream = UnixStream::connect(&self.socket).unwrap();
        stream.write_all(request.as_bytes()).unwrap();
        let mut answer = [0; 4096];
        let length = stream.read(&mut answer).unwrap();
        token_in(&answer[..length]).to_owned()
    }
}
