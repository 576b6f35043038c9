//! A throwaway member, which shows whether etcd would serve. It has no network, and is reached through a Unix socket.

use std::fs::File;
use std::io::Write;
use std::os::fd::AsRawFd;
use std::path::Path;
use std::pin::Pin;

use etcd_client::{Channel, Client, Txn, TxnOp};
use hyper_util::rt::TokioIo;
use openssl::error::ErrorStack;
use openssl::ssl::{Ssl, SslContext, SslMethod, SslVerifyMode, SslVersion};
use openssl::x509::X509VerifyResult;
use openssl::x509::verify::X509VerifyFlags;
use serde_json::Value;
use tokio::net::UnixStream;
use tokio::time::timeout;
use tokio_openssl::SslStream;
use tonic::transport::Endpoint;

use super::client::runtime;
use super::config::{self, ConfigError, EtcdVersion, Mode};
use super::setup::Setup;
use crate::deadline::{Deadline, millis};
use crate::input::document;
use crate::sys::certs::{Bundle, Leaf};

/// Where the container sees the trial's folder. etcd makes its socket in its working folder, which must be this one.
pub const FOLDER: &str = "/podman-etcd/trial";
/// A file system in memory, so that the trial takes neither room nor time from the disk of the real member.
pub const MEMORY: &str = "/podman-etcd/memory";
pub const CONFIG: &str = "config.yaml";
pub const BUNDLE: &str = "ca.crt";
pub const SNAPSHOT: &str = "snapshot.db";
/// The socket of the client port. The peer port gets none, as etcd speaks no TLS on a socket there. Its settings for
/// TLS are those of the client port.
const SOCKET: &str = "client:0";

#[derive(Debug, thiserror::Error)]
pub enum Fault {
    #[error("it did not answer in time")]
    TimedOut,
    #[error("no TLS handshake with it succeeds: {0}")]
    Handshake(String),
    #[error("it refuses {0}: {1}")]
    Refused(&'static str, String),
    /// A problem of the agent's own, which says nothing about etcd.
    #[error(transparent)]
    Own(#[from] std::io::Error),
}

impl From<ErrorStack> for Fault {
    fn from(error: ErrorStack) -> Fault {
        Fault::Own(error.into())
    }
}

/// The real member's configuration, but for its data, its cluster and the wait for its first election.
pub fn config(setup: &Setup, version: EtcdVersion) -> Result<String, ConfigError> {
    let launch = config::Launch {
        version,
        members: vec![(setup.node.name.clone(), setup.node.peer_url())],
        mode: Mode::Existing,
        bump: None,
        corruption_check: true,
        ca_override: Some(Path::new(FOLDER).join(BUNDLE)),
    };
    let mut config = document::yaml_or_json(config::render(setup, &launch)?.as_bytes())?;
    let listeners = &mut config["listen-client-urls"];
    *listeners = format!("{},unixs://{SOCKET}", listeners.as_str().unwrap_or_default()).into();
    config["data-dir"] = format!("{MEMORY}/data").into();
    config["initial-cluster-state"] = "new".into();
    (config["election-timeout"], config["heartbeat-interval"]) = (Value::from(100), Value::from(10));
    Ok(config.to_string())
}

pub fn is_listening(folder: &Path) -> bool {
    folder.join(SOCKET).exists()
}

/// Does what a client and a backup would. Leaves a snapshot in the folder.
pub fn exercise(setup: &Setup, trust: (&Bundle, &Leaf), folder: &Path, deadline: Deadline) -> Result<(), Fault> {
    let (context, handle) = (context(trust)?, File::open(folder)?);
    let dial = async {
        // The folder's own path may be longer than that of a socket can be.
        let path = format!("/proc/self/fd/{}/{SOCKET}", handle.as_raw_fd());
        let mut connected = UnixStream::connect(&path).await;
        if connected.is_err() {
            // The file is there a moment before etcd listens on it.
            tokio::time::sleep(millis(200)).await;
            connected = UnixStream::connect(&path).await;
        }
        let mut session = Ssl::new(&context)?;
        session.param_mut().set_ip(setup.node.ip)?;
        let mut stream = SslStream::new(session, connected.map_err(|why| Fault::Handshake(why.to_string()))?)?;
        match (Pin::new(&mut stream).connect().await, stream.ssl().verify_result()) {
            (Ok(()), _) => Ok(stream),
            (Err(error), X509VerifyResult::OK) => {
                let reason = error.ssl_error().and_then(|stack| stack.errors().first()?.reason());
                Err(Fault::Handshake(reason.map_or_else(|| error.to_string(), str::to_owned)))
            }
            (Err(_), why) => Err(Fault::Handshake(why.to_string())),
        }
    };
    let exercise = async {
        let mut client = connect(dial.await?).await?;
        let write = Txn::new().and_then([TxnOp::put("podman-etcd/trial", "a value that is not kept", None)]);
        client.txn(write).await.map_err(refused("a write"))?;
        client.get("podman-etcd/trial", None).await.map_err(refused("a read"))?;
        let mut pieces = client.snapshot().await.map_err(refused("a snapshot"))?;
        let mut file = File::create(folder.join(SNAPSHOT))?;
        while let Some(piece) = pieces.message().await.map_err(refused("a snapshot"))? {
            file.write_all(piece.blob())?;
        }
        Ok(())
    };
    runtime()?.block_on(async { timeout(deadline.left(), exercise).await }).map_err(|_| Fault::TimedOut)?
}

fn context((bundle, leaf): (&Bundle, &Leaf)) -> Result<SslContext, ErrorStack> {
    let mut context = SslContext::builder(SslMethod::tls_client())?;
    context.set_verify(SslVerifyMode::PEER);
    context.verify_param_mut().set_flags(X509VerifyFlags::PARTIAL_CHAIN)?;
    context.set_min_proto_version(Some(SslVersion::TLS1_2))?;
    context.set_alpn_protos(b"\x02h2\x08http/1.1")?;
    bundle.certificates().iter().try_for_each(|anchor| context.cert_store_mut().add_cert(anchor.clone()))?;
    context.set_certificate(leaf.own())?;
    leaf.chain.iter().skip(1).try_for_each(|issuer| context.add_extra_chain_cert(issuer.clone()))?;
    context.set_private_key(&leaf.key)?;
    Ok(context.build())
}

async fn connect(stream: SslStream<UnixStream>) -> Result<Client, Fault> {
    let mut stream = Some(TokioIo::new(stream));
    let once = tower::service_fn(move |_| std::future::ready(stream.take().ok_or("the connection was lost")));
    let channel = Endpoint::from_static("http://localhost").connect_with_connector(once).await;
    let channel = channel.map_err(|why| Fault::Refused("a client", why.to_string()))?;
    Client::from_channel(Channel::Tonic(channel), None).await.map_err(refused("a client"))
}

fn refused(what: &'static str) -> impl Fn(etcd_client::Error) -> Fault {
    move |error| match error {
        etcd_client::Error::GRpcStatus(status) => Fault::Refused(what, status.message().into()),
        other => Fault::Refused(what, other.to_string()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::input::testing::{manifest, params};

    #[test]
    fn the_trial_has_the_real_settings_and_never_the_real_data() {
        let params = params(&[]).unwrap();
        let mut setup = Setup::new(&params, &params.node_ip_map.nodes()[0], Some(&manifest(&[]))).unwrap();
        setup.settings.values.insert("max-txn-ops".into(), 7.into());
        let text = config(&setup, EtcdVersion::parse("3.6.1").unwrap()).unwrap();
        let config: Value = serde_json::from_str(&text).unwrap();
        assert!(
            !text.contains("/var/lib/etcd") && !config["initial-cluster"].as_str().unwrap().contains(','),
            "{text}"
        );
        assert_eq!((&config["max-txn-ops"], &config["force-new-cluster"]), (&7.into(), &false.into()));
    }
}
