//! A real kube-apiserver on the lab's own network, with both members as its etcd.

use crate::cluster::{BOTH, Cluster};
use crate::host;
use crate::pki::Pair;
use crate::scenarios::Skipped;
use crate::shell::{capture, sh};
use crate::stack::Stack;
use anyhow::Result;
use serde_json::Value;
use std::fs;
use std::process::{Child, Command, Stdio};
use tempfile::TempDir;

const TOKEN: &str = "lab-token";
const FLAGS: &str = "--bind-address=127.0.0.1 --secure-port=6443 --advertise-address=192.0.2.254 --cert-dir=. \
    --etcd-cafile=ca.crt --etcd-certfile=client.crt --etcd-keyfile=client.key --token-auth-file=tokens \
    --service-account-issuer=lab --service-account-key-file=accounts.key --service-account-signing-key-file=accounts.key \
    --service-cluster-ip-range=198.51.100.0/24";

pub struct ApiServer {
    folder: TempDir,
    process: Child,
}

impl ApiServer {
    pub fn find() -> Result<String> {
        Ok(sh("command -v kube-apiserver", &[]).map_err(|_| Skipped("it needs `kube-apiserver` on the path"))?)
    }

    /// It reads its CA bundle only now, and its own certificate at each connection.
    pub fn start(c: &Cluster, bundle: &[u8]) -> Result<Self> {
        let (program, folder) = (Self::find()?, tempfile::tempdir_in(host::home().join("nodes"))?);
        fs::write(folder.path().join("ca.crt"), bundle)?;
        fs::write(folder.path().join("tokens"), format!("{TOKEN},lab,lab,system:masters\n"))?;
        fs::write(folder.path().join("accounts.key"), Pair::authority()?.key_pem()?)?;
        write_identity(&folder, &c.client_identity()?)?;
        let members = BOTH.map(|node| format!("https://{}:2379", c.host(node))).join(",");
        let log = fs::File::create(Stack::chosen()?.logs().join("kube-apiserver.log"))?;
        let mut command = Command::new("/usr/bin/setpriv");
        command.arg("--pdeathsig=KILL").arg(program).args(FLAGS.split(' ')).arg(format!("--etcd-servers={members}"));
        let process = command.env_clear().current_dir(&folder).stdout(Stdio::null()).stderr(log).spawn()?;
        let server = Self { folder, process };
        c.eventually("the API server", || capture(&mut server.curl("/readyz", 2)))?;
        c.eventually("its namespace", || server.get("/api/v1/namespaces/default"))?;
        c.note("the API server is ready");
        Ok(server)
    }

    pub fn use_identity(&self, identity: &Pair) -> Result<()> {
        write_identity(&self.folder, identity)
    }

    pub fn curl(&self, path: &str, seconds: u32) -> Command {
        let mut curl = Command::new("curl");
        curl.args(["--silent", "--show-error", "--fail-with-body", "--no-buffer", "--noproxy", "*"]);
        curl.args(["--max-time", &seconds.to_string(), "--oauth2-bearer", TOKEN]);
        curl.arg("--cacert").arg(self.folder.path().join("apiserver.crt"));
        curl.arg(format!("https://127.0.0.1:6443{path}"));
        curl
    }

    pub fn get(&self, path: &str) -> Result<Value> {
        Ok(serde_json::from_str(&capture(&mut self.curl(path, 5))?)?)
    }

    pub fn create(&self, path: &str, object: &Value) -> Result<Value> {
        Ok(serde_json::from_str(&capture(self.curl(path, 1).args(["--json", &object.to_string()]))?)?)
    }
}

fn write_identity(folder: &TempDir, identity: &Pair) -> Result<()> {
    fs::write(folder.path().join("client.crt"), identity.certificate_pem()?)?;
    Ok(fs::write(folder.path().join("client.key"), identity.key_pem()?)?)
}

impl Drop for ApiServer {
    fn drop(&mut self) {
        let _ = self.process.kill().and_then(|()| self.process.wait());
    }
}
