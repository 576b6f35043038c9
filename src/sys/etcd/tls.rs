//! Mutual TLS to an etcd port, with the system's OpenSSL and no trust in the system's CAs.

use std::io;
use std::net::SocketAddr;
use std::pin::Pin;

use openssl::error::ErrorStack;
use openssl::ssl::{self, Ssl, SslContext, SslContextBuilder, SslMethod, SslVerifyMode, SslVersion};
use openssl::x509::verify::X509VerifyFlags;
use openssl::x509::{X509, X509VerifyResult};
use tokio::io::AsyncWriteExt;
use tokio::net::TcpStream;
use tokio_openssl::SslStream;

use crate::files::name_of;
use crate::sys::certs::{Bundle, Leaf, TlsFiles};

/// The words by which OpenSSL names the alerts that turn a certificate down.
const REFUSALS: [&str; 3] = ["certificate", "unknown ca", "decrypt error"];

#[derive(Debug, thiserror::Error)]
pub enum DialError {
    #[error("connection refused")]
    Refused,
    #[error("no answer in time")]
    TimedOut,
    #[error("{0}")]
    Untrusted(String),
    #[error("{0}")]
    Other(String),
}

impl From<io::Error> for DialError {
    fn from(error: io::Error) -> Self {
        if error.kind() == io::ErrorKind::ConnectionRefused { Self::Refused } else { Self::Other(error.to_string()) }
    }
}

impl From<ErrorStack> for DialError {
    fn from(error: ErrorStack) -> Self {
        Self::Other(error.to_string())
    }
}

/// What a port shows, and what it makes of the certificate that it is shown.
pub struct Handshake {
    pub shown: Vec<X509>,
    /// The alert with which the port turns the certificate down.
    pub refusal: Option<String>,
}

#[derive(Clone)]
pub struct Credentials {
    context: SslContext,
    files: TlsFiles,
    ignores_dates: bool,
}

impl Credentials {
    pub fn new<'a>(
        files: TlsFiles,
        leaf: &Leaf,
        trusted: impl IntoIterator<Item = &'a Bundle>,
    ) -> Result<Credentials, ErrorStack> {
        let mut context = trusting_nobody()?;
        // As in etcd itself, any certificate in the bundle is an anchor.
        context.verify_param_mut().set_flags(X509VerifyFlags::PARTIAL_CHAIN)?;
        for anchor in trusted.into_iter().flat_map(Bundle::certificates) {
            context.cert_store_mut().add_cert(anchor.clone())?;
        }
        if let Some((own, issuers)) = leaf.chain.split_first() {
            context.set_certificate(own)?;
            issuers.iter().try_for_each(|issuer| context.add_extra_chain_cert(issuer.clone()))?;
        }
        context.set_private_key(&leaf.key)?;
        Ok(Credentials { context: context.build(), files, ignores_dates: false })
    }

    /// These credentials with no check of dates, for a look that must work while this node's clock is wrong.
    pub fn ignoring_dates(self) -> Credentials {
        Credentials { ignores_dates: true, ..self }
    }

    /// Shows a port this node's certificate. Nothing is sent after the handshake, so the port need not be trusted: the
    /// caller judges what it shows.
    pub(super) async fn present(&self, address: SocketAddr) -> Result<Handshake, DialError> {
        let mut session = Ssl::new(&self.context)?;
        session.set_verify(SslVerifyMode::NONE);
        let mut stream = SslStream::new(session, TcpStream::connect(address).await?)?;
        let mut outcome = Pin::new(&mut stream).connect().await;
        if outcome.is_ok() {
            // A server that has taken the certificate then closes in good order. One that has not sends an alert.
            let _ = stream.get_mut().shutdown().await;
            outcome = Pin::new(&mut stream).peek(&mut [0]).await.map(drop);
        }
        let refusal = match outcome {
            Err(error) if error.code() != ssl::ErrorCode::ZERO_RETURN => {
                // Any other alert is about the server, which may be unable to read its own files.
                let about_ours = alert(&error).filter(|it| REFUSALS.iter().any(|words| it.contains(words)));
                Some(about_ours.ok_or_else(|| DialError::Other(error.to_string()))?.into())
            }
            _ => None,
        };
        Ok(Handshake { shown: presented_chain(&stream), refusal })
    }

    pub(super) async fn dial(&self, address: SocketAddr) -> Result<SslStream<TcpStream>, DialError> {
        self.dial_with(Ssl::new(&self.context)?, address).await
    }

    /// Dials with an offer of HTTP/1.1 alone, as the metrics port would take up one of HTTP/2.
    pub(super) async fn dial_http1(&self, address: SocketAddr) -> Result<SslStream<TcpStream>, DialError> {
        let mut session = Ssl::new(&self.context)?;
        session.set_alpn_protos(b"\x08http/1.1")?;
        self.dial_with(session, address).await
    }

    async fn dial_with(&self, mut session: Ssl, address: SocketAddr) -> Result<SslStream<TcpStream>, DialError> {
        let socket = TcpStream::connect(address).await?;
        socket.set_nodelay(true)?;
        session.param_mut().set_ip(address.ip())?;
        if self.ignores_dates {
            session.param_mut().set_flags(X509VerifyFlags::NO_CHECK_TIME)?;
        }
        let mut stream = SslStream::new(session, socket)?;
        let handshake = Pin::new(&mut stream).connect().await;
        match (handshake, stream.ssl().verify_result()) {
            (Ok(()), _) => Ok(stream),
            (Err(error), X509VerifyResult::OK) => Err(self.refusal(address, &error)),
            (Err(_), why) => {
                Err(DialError::Untrusted(format!("{} does not trust {address}: {why}", name_of(&self.files.ca))))
            }
        }
    }

    /// Waits for the server's verdict. Under TLS 1.3 the server turns a client's certificate down only after the
    /// handshake, with an alert.
    pub(super) async fn verdict(
        &self,
        stream: &mut SslStream<TcpStream>,
        address: SocketAddr,
    ) -> Result<(), DialError> {
        Pin::new(stream).peek(&mut [0]).await.map(drop).map_err(|error| self.refusal(address, &error))
    }

    fn refusal(&self, address: SocketAddr, error: &ssl::Error) -> DialError {
        match alert(error) {
            Some(alert) => DialError::Untrusted(format!("{address} refuses {}: {alert}", name_of(&self.files.cert))),
            None => DialError::Other(error.to_string()),
        }
    }
}

fn alert(error: &ssl::Error) -> Option<&str> {
    let mut reasons = error.ssl_error().into_iter().flat_map(ErrorStack::errors).filter_map(|error| error.reason());
    reasons.find(|reason| reason.contains("alert"))
}

fn trusting_nobody() -> Result<SslContextBuilder, ErrorStack> {
    let mut context = SslContext::builder(SslMethod::tls_client())?;
    context.set_min_proto_version(Some(SslVersion::TLS1_2))?;
    // One key share, which every etcd and FIPS mode accept. Newer defaults cost a second key and a second round trip.
    context.set_groups_list("P-256:P-384:P-521")?;
    context.set_verify(SslVerifyMode::PEER);
    context.set_alpn_protos(b"\x02h2\x08http/1.1")?;
    context.set_read_ahead(true);
    Ok(context)
}

pub(super) fn presented_chain(stream: &SslStream<TcpStream>) -> Vec<X509> {
    stream.ssl().peer_cert_chain().into_iter().flatten().map(ToOwned::to_owned).collect()
}
