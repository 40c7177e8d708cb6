//! `doctor` for the logins of git, clusters and other APIs.

use broker_tests::{Mock, Sandbox};

use crate::log_in_at;

#[tokio::test]
async fn a_failed_handshake_is_a_fault_only_where_the_url_says_mcp() {
    let (mock, sandbox) = (Mock::oauth(), Sandbox::new());
    for name in ["api", "mcp"] {
        log_in_at(&sandbox, &mock, &mock.url(&format!("/{name}")), name, &[]).await;
    }
    let output = sandbox.run(&["doctor", "api"]).await.success().prints("api is authorized");
    output.prints("-     handshake").prints("404");
    sandbox.run(&["doctor", "mcp"]).await.exits(1).prints("FAIL  handshake");
}
