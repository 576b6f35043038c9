//! `certs client`: a certificate for one of etcd's clients.

use std::path::PathBuf;
use std::time::Duration;

use rules::ops::refuse;
use rules::state::advice::{Advice, word};

use super::keyring::Keyring;
use crate::cli::options::{Consent, Lifetime, Target};
use crate::cli::order;
use crate::cli::output::say;
use crate::config::params::{Node, is_name};
use crate::deadline::Deadline;
use crate::engine::failure::Failure;
use crate::engine::verifiers::Verifiers;
use crate::error::Outcome;
use crate::files;
use crate::format::list;
use crate::input::quote;
use crate::pair::instance::{Instance, PATIENCE};
use crate::sys::certs::Bundle;
use crate::sys::certs::authority::Validity;

/// The most that a common name holds.
const LONGEST_NAME: usize = 64;

/// Issue a client's certificate. With authentication on, NAME is its user
#[derive(clap::Args)]
pub struct Client {
    name: String,
    /// The folder for ca.crt, client.crt and client.key [default: ./NAME]
    #[arg(long, value_name = "DIR")]
    out: Option<PathBuf>,
    #[command(flatten)]
    lifetime: Lifetime,
    #[command(flatten)]
    consent: Consent,
    #[command(flatten)]
    target: Target,
}

impl Client {
    pub fn run(self) -> Outcome {
        let (instance, name, days) = (Instance::find_for_change(&self.target)?, &self.name, self.lifetime.days);
        let keyring = Keyring::open(&instance)?;
        if !is_name(name) || name.len() > LONGEST_NAME {
            return refuse(
                format!("{} is not up to 64 letters, digits, dots, dashes and underscores", quote(name)),
                None,
            );
        }
        let bundle = Bundle::read(&keyring.files.ca).map_err(Failure::from)?;
        // In a rotation, the CA that will be left.
        let issuer = keyring.all().filter(|it| bundle.certificates().contains(it.certificate())).last();
        let Some(issuer) = issuer.filter(|issuer| !issuer.has_expired()) else {
            return refuse("the CA has expired", Advice::run("podman-etcd certs rotate-ca"));
        };
        let verifiers = Verifiers::find(instance.agent(Deadline::after(PATIENCE)));
        let leaf = issuer.for_client(name, Validity { since: verifiers.safe_start(issuer.certificate()), days })?;
        verifiers.check_client(&leaf, &bundle)?;
        let folder = self.out.clone().unwrap_or_else(|| name.into());
        let [ca, cert, key] = ["ca.crt", "client.crt", "client.key"].map(|file| folder.join(file));
        let verb = |path: &PathBuf| (if path.exists() { "Replaces" } else { "Writes" }, path.display().to_string());
        let issues = ("Issues", format!("a certificate for {name}, for {days} days; it cannot be revoked"));
        say(list([issues].into_iter().chain([&ca, &cert, &key].map(verb))));
        if !self.consent.is_given("Issue it?")? {
            return Ok(0);
        }
        files::make_private_folder(&folder)?;
        files::write_durably(&ca, &bundle.to_pem(), 0o644)?;
        files::write_durably(&key, &leaf.key.private_key_to_pem_pkcs8()?, 0o600)?;
        files::write_durably(&cert, &leaf.chain_pem()?, 0o644)?;
        let event = format!("issued a client's certificate for {name}");
        order::record(&instance.agent(Deadline::after(PATIENCE)), "certs", event, Duration::ZERO, &self.consent);

        let endpoints: Vec<_> = instance.params.node_ip_map.nodes().iter().map(Node::client_url).collect();
        let [ca, cert, key] = [ca, cert, key].map(|path| word(path.display()));
        let endpoints = word(endpoints.join(","));
        say(format_args!(
            "Try it: etcdctl --endpoints {endpoints} --cacert {ca} --cert {cert} --key {key} member list"
        ));
        Ok(0)
    }
}
