//! A throw-away authority, and its certificate for 127.0.0.1.

use std::net::Ipv4Addr;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::{ClientConfig, ClientConnection, ServerConfig, ServerConnection, StreamOwned};

use super::http::{Connection, Stream};
use super::user::{User, run};

const NEW_KEY: &str = "req -x509 -days 1 -nodes -newkey ec -pkeyopt ec_paramgen_curve:P-256";
const AUTHORITY: &str = "-subj /CN=authority -keyout ca.key -out ca.pem";
const SERVER: &str = "-subj /CN=server -keyout server.key -out server.pem -CA ca.pem -CAkey ca.key \
    -addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=CA:FALSE";

pub(super) struct Tls {
    pub(super) authority: PathBuf,
    server: Arc<ServerConfig>,
    client: Arc<ClientConfig>,
}

impl Tls {
    #[expect(deprecated, reason = "the key exchange is not timed, so it need not be post-quantum")]
    pub(super) fn generate(openssl: &Path, user: &User) -> Self {
        for subject in [AUTHORITY, SERVER] {
            let args: Vec<_> = NEW_KEY.split(' ').chain(subject.split(' ')).collect();
            run(&mut user.command(openssl, &args), "");
        }
        let _ = rustls::crypto::ring::default_provider().install_default();
        let certificate = |name| CertificateDer::from_pem_file(user.path(name)).unwrap();
        let key = PrivateKeyDer::from_pem_file(user.path("server.key")).unwrap();
        let server = ServerConfig::builder().with_no_client_auth();
        let server = server.with_single_cert(vec![certificate("server.pem")], key).unwrap();
        let mut roots = rustls::RootCertStore::empty();
        roots.add(certificate("ca.pem")).unwrap();
        let client = ClientConfig::builder().with_root_certificates(roots).with_no_client_auth();
        Self { authority: user.path("ca.pem"), server: server.into(), client: client.into() }
    }

    pub(super) fn accept(&self, stream: impl Stream + 'static) -> Connection {
        let session = ServerConnection::new(self.server.clone()).unwrap();
        Connection::new(StreamOwned::new(session, stream))
    }

    pub(super) fn connect(&self, stream: impl Stream + 'static) -> Connection {
        let session = ClientConnection::new(self.client.clone(), Ipv4Addr::LOCALHOST.into());
        Connection::new(StreamOwned::new(session.unwrap(), stream))
    }
}
