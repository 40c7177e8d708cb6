//! TLS from a private CA in front of a [`Mock`], on one loopback port that is also a proxy.

use std::io;
use std::sync::{Arc, Mutex};

use broker_tests::Mock;
use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair};
use rustls::ServerConfig;
use rustls::pki_types::PrivateKeyDer;
use tokio::io::{AsyncReadExt, AsyncWriteExt, copy_bidirectional};
use tokio::net::{TcpListener, TcpStream};
use tokio_rustls::TlsAcceptor;

/// A new CA, and a certificate from it for `127.0.0.1` and other hosts.
pub(crate) struct Certificates {
    pub(crate) ca_pem: String,
    pub(crate) certificate: rcgen::Certificate,
    pub(crate) key: KeyPair,
}

impl Certificates {
    pub(crate) fn new(hosts: &[&str]) -> Self {
        let mut ca = CertificateParams::default();
        ca.distinguished_name.push(DnType::CommonName, "Test CA");
        ca.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        let ca = CertifiedIssuer::self_signed(ca, KeyPair::generate().unwrap()).unwrap();
        let names = hosts.iter().chain(&["127.0.0.1"]).map(ToString::to_string);
        let mut server = CertificateParams::new(names.collect::<Vec<_>>()).unwrap();
        // macOS refuses a certificate that lasts for years, or does not name its use.
        server.not_before = std::time::SystemTime::now().into();
        server.not_after = server.not_before + std::time::Duration::from_secs(86_400);
        server.extended_key_usages = vec![rcgen::ExtendedKeyUsagePurpose::ServerAuth];
        let key = KeyPair::generate().unwrap();
        Self { ca_pem: ca.pem(), certificate: server.signed_by(&key, &ca).unwrap(), key }
    }
}

/// Whatever host a `CONNECT` names, the tunnel ends at the mock. It stops with the test's runtime.
pub(crate) struct Tunnel {
    /// `127.0.0.1:PORT`.
    pub(crate) address: String,
    pub(crate) ca_pem: String,
    connects: Arc<Mutex<Vec<String>>>,
}

impl Tunnel {
    pub(crate) async fn to(mock: &Mock, hosts: &[&str]) -> Self {
        let Certificates { ca_pem, certificate, key } = Certificates::new(hosts);
        #[allow(deprecated, reason = "loopback tests need no post-quantum key exchange")]
        let provider = Arc::new(rustls::crypto::ring::default_provider());
        let tls =
            ServerConfig::builder_with_provider(provider).with_safe_default_protocol_versions();
        let key = PrivateKeyDer::Pkcs8(key.serialize_der().into());
        let tls =
            tls.unwrap().with_no_client_auth().with_single_cert(vec![certificate.into()], key);
        let tls = TlsAcceptor::from(Arc::new(tls.unwrap()));

        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let address = listener.local_addr().unwrap().to_string();
        let (mock, connects) = (mock.url("").replace("http://", ""), Arc::default());
        let tunnel = Self { address, ca_pem, connects: Arc::clone(&connects) };
        tokio::spawn(async move {
            while let Ok((stream, _)) = listener.accept().await {
                tokio::spawn(relay(stream, tls.clone(), mock.clone(), connects.clone()));
            }
        });
        tunnel
    }

    /// The head of each `CONNECT` since the last call.
    pub(crate) fn take_connects(&self) -> Vec<String> {
        std::mem::take(&mut self.connects.lock().unwrap())
    }
}

async fn relay(
    mut stream: TcpStream,
    tls: TlsAcceptor,
    mock: String,
    connects: Arc<Mutex<Vec<String>>>,
) -> io::Result<(u64, u64)> {
    let mut first = [0];
    stream.peek(&mut first).await?;
    if first == *b"C" {
        let mut head = String::new();
        while !head.ends_with("\r\n\r\n") {
            head.push(stream.read_u8().await?.into());
        }
        connects.lock().unwrap().push(head);
        stream.write_all(b"HTTP/1.1 200 OK\r\n\r\n").await?;
    }
    copy_bidirectional(&mut tls.accept(stream).await?, &mut TcpStream::connect(mock).await?).await
}
