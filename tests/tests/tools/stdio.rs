//! What `brokerctl` does when it is started with odd standard streams.

use broker_tests::Output;

use crate::logged_in;

#[tokio::test]
async fn a_closed_stream_is_opened_so_that_no_socket_takes_its_number() {
    let (_server, sandbox) = logged_in().await;
    // `exec` shows what brokerctl had: a shell cannot copy a descriptor that is closed.
    let script = "brokerctl exec work -- sh -c 'exec 3<&0 4>&1' <&- >&-";
    Output::of(sandbox.command("sh").args(["-c", script])).await.success();
}

#[tokio::test]
async fn a_reader_that_has_gone_is_no_error() {
    let (_server, sandbox) = logged_in().await;
    let (_, writer) = std::io::pipe().unwrap();
    let status = sandbox.brokerctl(&["token", "work"]).stdout(writer).status().await.unwrap();
    assert_eq!(status.code(), Some(0));
}

#[tokio::test]
async fn nor_does_it_turn_a_failure_into_a_success() {
    let (_server, sandbox) = logged_in().await;
    for command in [&["doctor", "absent"][..], &["check", "--json", "absent"]] {
        let (_, writer) = std::io::pipe().unwrap();
        let unread = sandbox.brokerctl(command).stdout(writer).status().await.unwrap();
        assert!(!unread.success(), "{command:?}");
    }
}
