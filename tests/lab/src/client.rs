//! A blocking etcd client for one member, with a deadline on every call.

use crate::pki::Pair;
use crate::stack::PACE;
use anyhow::{Context, Result};
use etcd_client::{Channel, Client, GetOptions, Member, StatusResponse};
use hyper_util::rt::TokioIo;
use openssl::ssl::{SslConnector, SslMethod};
use openssl::x509::X509;
use std::collections::HashMap;
use std::net::{IpAddr, SocketAddr};
use std::pin::Pin;
use std::time::Duration;
use tokio::net::TcpStream;
use tokio::runtime::Runtime;
use tokio_openssl::SslStream;
use tonic::transport::{Endpoint, Uri};

pub fn credentials(identity: &Pair, trusted: impl IntoIterator<Item = X509>) -> Result<SslConnector> {
    let mut builder = SslConnector::builder(SslMethod::tls_client())?;
    builder.set_certificate(&identity.certificate)?;
    builder.set_private_key(&identity.key)?;
    builder.set_alpn_protos(b"\x02h2")?;
    for authority in trusted {
        builder.cert_store_mut().add_cert(authority)?;
    }
    Ok(builder.build())
}

pub struct Etcd {
    client: Client,
    runtime: Runtime,
}

async fn dial(address: SocketAddr, tls: SslConnector) -> Result<TokioIo<SslStream<TcpStream>>> {
    let socket = TcpStream::connect(address).await?;
    socket.set_nodelay(true)?;
    let mut stream = SslStream::new(tls.configure()?.into_ssl(&address.ip().to_string())?, socket)?;
    Pin::new(&mut stream).connect().await?;
    Ok(TokioIo::new(stream))
}

fn within<T>(runtime: &Runtime, seconds: f64, call: impl Future<Output = Result<T>>) -> Result<T> {
    let timed = async { tokio::time::timeout(Duration::from_secs_f64(seconds * *PACE), call).await };
    runtime.block_on(timed).context("etcd did not answer")?
}

impl Etcd {
    pub fn connect(ip: IpAddr, tls: &SslConnector) -> Result<Self> {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
        let (address, tls) = (SocketAddr::new(ip, 2379), tls.clone());
        let client = within(&runtime, 1.0, async {
            let connector = tower::service_fn(move |_: Uri| dial(address, tls.clone()));
            let endpoint = Endpoint::from_shared(format!("http://{address}"))?;
            let channel =
                endpoint.origin(format!("https://{address}").parse()?).connect_with_connector(connector).await?;
            Ok(Client::from_channel(Channel::Tonic(channel), None).await?)
        })?;
        Ok(Self { client, runtime })
    }

    /// Any call of the underlying client.
    pub fn call<T>(
        &mut self,
        seconds: f64,
        call: impl AsyncFnOnce(&mut Client) -> Result<T, etcd_client::Error>,
    ) -> Result<T> {
        within(&self.runtime, seconds, async { Ok(call(&mut self.client).await?) })
    }

    /// The revision at which the write was acknowledged.
    pub fn put(&mut self, key: &str) -> Result<i64> {
        let reply = self.call(1.0, async |client| client.put(key, "", None).await)?;
        Ok(reply.header().context("a reply without a header")?.revision())
    }

    /// A linearizable read, so it also shows that this member votes and has quorum.
    pub fn has(&mut self, key: &str) -> Result<bool> {
        Ok(self.call(1.0, async |client| client.get(key, None).await)?.count() > 0)
    }

    /// The keys under `prefix` with the revision of each, by a linearizable read.
    pub fn revisions(&mut self, prefix: &str) -> Result<HashMap<String, i64>> {
        let options = GetOptions::new().with_prefix().with_keys_only();
        let reply = self.call(20.0, async |client| {
            client.kv_client().max_decoding_message_size(usize::MAX).get(prefix, Some(options)).await
        })?;
        Ok(reply.kvs().iter().map(|kv| (String::from_utf8_lossy(kv.key()).into(), kv.mod_revision())).collect())
    }

    pub fn members(&mut self) -> Result<Vec<Member>> {
        Ok(self.call(1.0, async |client| client.member_list().await)?.members().to_vec())
    }

    pub fn status(&mut self) -> Result<StatusResponse> {
        self.call(1.0, async |client| client.status().await)
    }

    /// Holds a watch open until it breaks or `wanted` turns false.
    pub fn watch(&mut self, wanted: impl Fn() -> bool) -> Result<()> {
        let mut stream = self.call(1.0, async |client| client.watch("watched", None).await)?;
        self.runtime.block_on(async {
            while wanted() {
                if let Ok(Ok(None) | Err(_)) = tokio::time::timeout(Duration::from_millis(250), stream.message()).await
                {
                    break;
                }
            }
        });
        Ok(())
    }
}
