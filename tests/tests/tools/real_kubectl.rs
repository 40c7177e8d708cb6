//! Real kubectl. It sends credentials only over TLS, which Python's standard library provides.

use broker_tests::{Output, Running};
use serde_json::json;

use crate::logged_in;

/// Prints its port, and answers each request with the `Authorization` header that came with it.
const CLUSTER: &str = "
import http.server, ssl
class Echo(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        self.send_response(200)
        body = self.headers.get('Authorization', '').encode()
        self.send_header('Content-Length', len(body))
        self.end_headers()
        self.wfile.write(body)
server = http.server.HTTPServer(('127.0.0.1', 0), Echo)
tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
tls.load_cert_chain('cert.pem', 'key.pem')
server.socket = tls.wrap_socket(server.socket, server_side=True)
print(server.server_port, flush=True)
server.serve_forever()
";
const CERTIFICATE: &str = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes \
    -keyout key.pem -out cert.pem -subj /CN=cluster -addext subjectAltName=IP:127.0.0.1";

#[tokio::test]
#[ignore = "needs kubectl, openssl and python3"]
async fn kubectl_sends_the_current_token_and_shows_when_a_login_is_needed() {
    let (server, sandbox) = logged_in().await;
    let run = async |program, words: &str| {
        Output::of(sandbox.command(program).args(words.split_whitespace())).await
    };
    run("openssl", CERTIFICATE).await.success();
    let mut cluster = Running::spawn(sandbox.command("python3").args(["-c", CLUSTER]));
    let address = format!("https://127.0.0.1:{}", cluster.line().await);
    let plugin = json!({
        "apiVersion": "client.authentication.k8s.io/v1beta1",
        "command": "brokerctl",
        "args": ["kube-credential", "work"],
    });
    let config = json!({
        "clusters": [
            {"name": "c", "cluster": {"server": address, "certificate-authority": "../cert.pem"}},
        ],
        "users": [{"name": "me", "user": {"exec": plugin}}],
        "contexts": [{"name": "c", "context": {"cluster": "c", "user": "me"}}],
        "current-context": "c",
    });
    sandbox.write(".kube/config", config.to_string());

    for _ in 0..2 {
        let header =
            run("kubectl", "--kubeconfig .kube/config get --raw /echo").await.success().line();
        let token = header.strip_prefix("Bearer ").unwrap();
        assert!(server.accepts(token));
        sandbox.run_with_input(&["token", "work", "--rejected"], token).await.success();
    }
    sandbox.run(&["logout", "work"]).await.success();
    run("kubectl", "--kubeconfig .kube/config get --raw /echo")
        .await
        .exits(1)
        .says("brokerctl login work");
}
