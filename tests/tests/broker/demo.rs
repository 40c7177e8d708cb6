//! `cargo demo` is the README's first command.

use broker_tests::{Output, Sandbox, binaries};
use tokio::process::Command;

pub(crate) fn demo(user: &Sandbox) -> Command {
    let mut demo = user.command(env!("CARGO_BIN_EXE_demo"));
    demo.env("BROKER_TEST_BIN", binaries().brokerctl.parent().unwrap());
    demo
}

#[tokio::test]
#[ignore = "takes a quarter of a minute"]
async fn the_login_is_lost_without_the_broker_and_kept_with_it() {
    let user = Sandbox::new();
    let output = Output::of(&mut demo(&user)).await.success();
    let (without, with) = output.stdout.split_once("With the broker").unwrap();
    assert!(
        without.contains("LOGIN LOST") && with.contains("replays 0, logins revoked 0"),
        "{output:?}"
    );
    assert_eq!(user.files(), [user.broker_home().config()]);
}
