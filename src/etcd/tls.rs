//! Mutual TLS to an etcd port, with the system's OpenSSL and no trust in the system's CAs.

use std::io;
use std::net::SocketAddr;
use std::pin::Pin;
use std::sync::{Arc, Mutex, PoisonError};

use openssl::error::ErrorStack;
use openssl::ssl::{
    self, Ssl, SslContext, SslContextBuilder, SslMethod, SslSession, SslSessionCacheMode, SslVerifyMode, SslVersion,
};
use openssl::x509::verify::X509VerifyFlags;
use openssl::x509::{X509, X509VerifyResult};
use tokio::net::TcpStream;
use tokio_openssl::SslStream;

use super::ticket::Ticket;
use crate::certs::{Bundle, Leaf, TlsFiles};
use crate::files::name_of;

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

#[derive(Clone)]
pub struct Credentials {
    context: SslContext,
    files: TlsFiles,
    resumes: Option<SslSession>,
    offered: Arc<Mutex<Option<Ticket>>>,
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
        let offered = Arc::<Mutex<_>>::default();
        let inbox = Arc::clone(&offered);
        context.set_session_cache_mode(SslSessionCacheMode::CLIENT | SslSessionCacheMode::NO_INTERNAL_STORE);
        context.set_new_session_callback(move |_, session| {
            *inbox.lock().unwrap_or_else(PoisonError::into_inner) = Ticket::of(&session);
        });
        Ok(Credentials { context: context.build(), files, resumes: None, offered })
    }

    /// These hold no key and trust no certificate, so they reach only the etcd process that issued the ticket.
    pub fn resuming(files: TlsFiles, ticket: &Ticket) -> Option<Credentials> {
        start_lean();
        let context = trusting_nobody().ok()?.build();
        Some(Credentials { context, files, resumes: Some(ticket.session()?), offered: Arc::default() })
    }

    /// The ticket from the last full handshake. etcd sends it ahead of its first answer.
    pub fn take_ticket(&self) -> Option<Ticket> {
        self.offered.lock().unwrap_or_else(PoisonError::into_inner).take()
    }

    pub(super) async fn dial(&self, address: SocketAddr) -> Result<SslStream<TcpStream>, DialError> {
        let socket = TcpStream::connect(address).await?;
        socket.set_nodelay(true)?;
        let mut session = Ssl::new(&self.context)?;
        session.param_mut().set_ip(address.ip())?;
        if let Some(earlier) = &self.resumes {
            #[expect(unsafe_code, reason = "no crate offers resumption with OpenSSL otherwise")]
            // SAFETY: the session must belong to no other context, and one that was decoded from bytes belongs to none.
            unsafe { session.set_session(earlier) }?;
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

    /// Under TLS 1.3 the server turns a client's certificate down only after the handshake, with an alert.
    pub(super) async fn verdict(
        &self,
        stream: &mut SslStream<TcpStream>,
        address: SocketAddr,
    ) -> Result<(), DialError> {
        Pin::new(stream).peek(&mut [0]).await.map(drop).map_err(|error| self.refusal(address, &error))
    }

    fn refusal(&self, address: SocketAddr, error: &ssl::Error) -> DialError {
        let mut reasons = error.ssl_error().into_iter().flat_map(ErrorStack::errors).filter_map(|error| error.reason());
        match reasons.find(|reason| reason.contains("alert")) {
            Some(alert) => DialError::Untrusted(format!("{address} refuses {}: {alert}", name_of(&self.files.cert))),
            None => DialError::Other(error.to_string()),
        }
    }
}

/// Spares OpenSSL two tables that take a tenth of a monitor's time to fill: the ciphers by their legacy names, and
/// libcrypto's error texts. Has no effect once OpenSSL is in use.
fn start_lean() {
    const NO_LOAD_CRYPTO_STRINGS: u64 = 0x01;
    const NO_ADD_ALL_CIPHERS: u64 = 0x10;
    let options = NO_LOAD_CRYPTO_STRINGS | NO_ADD_ALL_CIPHERS | openssl_sys::OPENSSL_INIT_NO_ATEXIT;
    #[expect(unsafe_code, reason = "the openssl crate takes no options for its start")]
    // SAFETY: the call may be made at any time and from any thread, and the settings may be null.
    unsafe {
        openssl_sys::OPENSSL_init_ssl(options, std::ptr::null())
    };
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
