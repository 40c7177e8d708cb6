//! A program with `broker-client` as its one dependency, which `.ci/packages` builds outside the
//! workspace. It finds the installed daemon on `PATH`.

use broker_client::blocking::Client;

fn main() -> Result<(), broker_client::Error> {
    let broker = Client::new()?;
    let (status, token) = (broker.status(), broker.token("http://127.0.0.1:1/mcp"));
    assert!(broker.stop_daemon(false)?);
    assert_eq!(status?.daemon.version, broker_client::proto::VERSION);
    assert!(token.unwrap_err().is_login_required());
    Ok(())
}
