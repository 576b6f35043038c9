//! A real S3 server, SeaweedFS, on the lab's own network.

use crate::cluster::{A, Cluster};
use crate::host;
use crate::scenarios::Skipped;
use crate::shell::sh;
use anyhow::{Context, Result};
use serde_json::json;
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};

pub const REMOTE: &str = "s3:backups/north";
const ADDRESS: &str = "192.0.2.254";

pub struct S3 {
    folder: PathBuf,
    server: Option<Child>,
}

impl S3 {
    pub fn find() -> Result<S3> {
        sh("command -v weed", &[]).map_err(|_| Skipped("it needs SeaweedFS's `weed` on the path"))?;
        Ok(S3 { folder: host::home().join("s3"), server: None })
    }

    /// The remote `s3` may do anything, and `narrow` only use the one bucket.
    pub fn rclone_conf(&self) -> String {
        let section = |(name, key): (&str, &str)| {
            let keys = format!("access_key_id = {key}\nsecret_access_key = {key}-secret");
            format!("[{name}]\ntype = s3\nprovider = SeaweedFS\nendpoint = http://{ADDRESS}:8333\n{keys}\n")
        };
        [("s3", "lab"), ("narrow", "narrow")].map(section).concat()
    }

    /// The file that `witness set` takes, with the key of `narrow`.
    pub fn narrow_credentials(&self) -> String {
        format!(
            "AWS_ACCESS_KEY_ID=narrow\nAWS_SECRET_ACCESS_KEY=narrow-secret\nAWS_ENDPOINT_URL=http://{ADDRESS}:8333\n"
        )
    }

    /// A conditional write takes a lock, which a server that has just started cannot give yet.
    pub fn await_locks(&self, c: &Cluster) -> Result<()> {
        let signed = "--aws-sigv4 aws:amz:us-east-1:s3 --user lab:lab-secret";
        let probe =
            format!("curl -fsS -m 2 {signed} -X PUT -H 'if-none-match: *' -d 1 http://{ADDRESS}:8333/backups/$SRANDOM");
        c.eventually("S3 to take a conditional write", || c.run(A, &probe).map(drop))
    }

    pub fn signal(&self, signal: &str) -> Result<()> {
        let server = self.server.as_ref().context("the server is not running")?;
        sh(&format!("kill -{signal} {}", server.id()), &[]).map(drop)
    }

    pub fn forbid_deleting(&self, c: &Cluster, forbids: bool) -> Result<()> {
        let rule = json!({"Effect": "Deny", "Principal": "*", "Action": "s3:DeleteObject", "Resource": "arn:aws:s3:::backups/*"});
        let policy = json!({"Version": "2012-10-17", "Statement": [rule]});
        let request = if forbids { format!("-X PUT --json '{policy}'") } else { "-X DELETE".into() };
        let signed = "--aws-sigv4 aws:amz:us-east-1:s3 --user lab:lab-secret";
        c.step(A, &format!("curl -sS --fail-with-body {signed} {request} 'http://{ADDRESS}:8333/backups?policy='"))
            .map(drop)
    }

    pub fn start(&mut self, c: &Cluster) -> Result<()> {
        host::remove_tree(&self.folder)?;
        std::fs::create_dir_all(&self.folder)?;
        let user = |name: &str, actions: &[&str]| {
            let keys = json!({"accessKey": name, "secretKey": format!("{name}-secret")});
            json!({"name": name, "credentials": [keys], "actions": actions})
        };
        let users = [user("lab", &["Admin"]), user("narrow", &["Read:backups", "Write:backups", "List:backups"])];
        std::fs::write(self.folder.join("users.json"), json!({"identities": users}).to_string())?;
        let mut weed = Command::new("setpriv");
        weed.args(["--pdeathsig=KILL", "weed", "server", "-dir=.", "-s3", "-s3.config=users.json"]);
        weed.args([&format!("-ip={ADDRESS}"), "-master.volumeSizeLimitMB=64", "-master.telemetry=false"]);
        let log = std::fs::File::create(self.folder.join("log"))?;
        self.server = Some(weed.current_dir(&self.folder).stdout(Stdio::null()).stderr(log).spawn()?);
        let probe = "timeout 20 rclone copyto --retries=1 --low-level-retries=1 /etc/hostname s3:backups/probe";
        c.eventually("S3 to take a file", || c.run(A, probe).map(drop))
    }
}

impl Drop for S3 {
    fn drop(&mut self) {
        if let Some(mut server) = self.server.take() {
            let _ = server.kill().and_then(|()| server.wait());
        }
        let _ = host::remove_tree(&self.folder);
    }
}
