//! `certs client`: a certificate for one of etcd's clients.

use std::path::PathBuf;

use jiff::Timestamp;
use rules::ops::next::{Next, Only};
use rules::ops::{Plan, refuse};
use rules::state::advice::{Advice, word};

use super::keyring::{Keyring, name_of};
use crate::config::params::{Node, is_name};
use crate::deadline::Deadline;
use crate::engine::failure::Failure;
use crate::engine::verifiers::Verifiers;
use crate::error::Error;
use crate::files;
use crate::input::quote;
use crate::ops::Scope;
use crate::ops::{Earlier, JournalOf, Operation, Proposal, Run};
use crate::pair::instance::PATIENCE;
use crate::pair::warnings::EXPIRY_WARNING;
use crate::sys::certs::authority::{Authority, Validity};
use crate::sys::certs::{Bundle, Leaf, TlsFiles, end};

/// The most that a common name holds.
const LONGEST_NAME: usize = 64;

pub struct Client {
    name: String,
    has_common_name: bool,
    folder: PathBuf,
    days: u32,
    /// The files of the last plan, each with its content and mode, in the order of writing.
    files: Vec<(PathBuf, Vec<u8>, u32)>,
    /// The last plan keeps the certificate, and only brings the CA bundle up to date.
    is_kept: bool,
}

impl Client {
    pub fn new(name: String, has_common_name: bool, out: Option<PathBuf>, days: u32) -> Client {
        Client {
            folder: out.unwrap_or_else(|| name.clone().into()),
            name,
            has_common_name,
            days,
            files: Vec::new(),
            is_kept: false,
        }
    }

    fn paths(&self) -> [PathBuf; 3] {
        ["ca.crt", "client.crt", "client.key"].map(|file| self.folder.join(file))
    }

    /// The expiry of the certificate in the folder, if that is as good as `new`: the same subject and CA, with its key,
    /// and far from its end.
    fn current(&self, issuer: &Authority, new: &Leaf) -> Option<Timestamp> {
        let [ca, cert, key] = self.paths();
        let old = Leaf::read(&TlsFiles { ca, cert, key }).ok().filter(|old| issuer.has_signed(old.own()))?;
        old.own().subject_name().try_cmp(new.own().subject_name()).ok().filter(|order| order.is_eq())?;
        // It is renewed well before anything warns of it.
        end(old.own()).filter(|end| end.duration_since(Timestamp::now()) > 3 * EXPIRY_WARNING)
    }
}

impl Operation for Client {
    type Goal = ();
    type Step = Only;
    const NAME: &str = "certs client";

    fn scope(&self) -> Scope {
        Scope::Node
    }

    fn question(&self) -> Option<String> {
        Some(if self.is_kept { "Write it?" } else { "Issue it?" }.into())
    }

    fn plan(&mut self, run: &mut Run, _: Option<&Earlier<Self>>) -> Result<Proposal<()>, Error> {
        let (instance, name, days) = (run.instance()?, &self.name, self.days);
        let keyring = Keyring::open(&instance)?;
        if !is_name(name) || name.len() > LONGEST_NAME {
            return refuse(
                format!("{} is not up to 64 letters, digits, dots, dashes and underscores", quote(name)),
                None,
            );
        }
        let bundle = Bundle::read(&keyring.files.ca).map_err(Failure::from)?;
        // In a rotation, this is the CA that will be left.
        let issuer = keyring.all().filter(|it| bundle.certificates().contains(it.certificate())).last();
        let Some(issuer) = issuer.filter(|issuer| !issuer.has_expired()) else {
            return refuse("the CA has expired", Advice::run("podman-etcd certs rotate-ca"));
        };
        let verifiers = Verifiers::find(instance.agent(Deadline::after(PATIENCE)));
        let validity = Validity { since: verifiers.safe_start(issuer.certificate()), days };
        let leaf = if self.has_common_name {
            issuer.for_client(name, validity)
        } else {
            issuer.for_gateway_client(name, validity)
        }?;
        let [ca, cert, key] = self.paths();
        self.is_kept = false;
        if let Some(end) = self.current(issuer, &leaf) {
            let kept = format!("{}, which is valid until {}", cert.display(), end.strftime("%Y-%m-%d"));
            if Bundle::read(&ca).is_ok_and(|theirs| theirs == bundle) {
                return Ok(Proposal::Nothing(format!("Kept {kept}. For a new one, delete it first.")));
            }
            let plan = Plan::from([("Keeps", kept), ("Writes", ca.display().to_string())]);
            (self.files, self.is_kept) = (vec![(ca, bundle.to_pem(), 0o644)], true);
            return Ok(Proposal::Begin(plan, ()));
        }
        verifiers.check_client(&leaf, &bundle)?;
        let without = if self.has_common_name { "" } else { " without a common name" };
        let issues = format!(
            "a certificate for {name}{without} from {}, for {days} days; it cannot be revoked",
            name_of(issuer)
        );
        let verb = |path: PathBuf| (if path.exists() { "Replaces" } else { "Writes" }, path.display().to_string());
        let plan = Plan::from([("Issues", issues)].into_iter().chain(self.paths().map(verb)));
        self.files = vec![
            (ca, bundle.to_pem(), 0o644),
            (key, leaf.key.private_key_to_pem_pkcs8()?, 0o600),
            (cert, leaf.chain_pem()?, 0o644),
        ];
        Ok(Proposal::Begin(plan, ()))
    }

    fn next(&mut self, _: &mut Run, journal: &JournalOf<Self>) -> Result<Next<Only>, Error> {
        let done = if self.is_kept { "Wrote the CA bundle" } else { "Issued a client's certificate" };
        Ok(journal.first_due([Only {}]).unwrap_or(Next::done(format!("{done} for {}.", self.name))))
    }

    fn act(&mut self, run: &mut Run, _: &(), _: &Only) -> Result<(), Error> {
        files::make_private_folder(&self.folder)?;
        self.files.iter().try_for_each(|(path, content, mode)| files::write_durably(path, content, *mode))?;
        let endpoints =
            word(Vec::from_iter(run.known()?.params.node_ip_map.nodes().iter().map(Node::client_url)).join(","));
        let [ca, cert, key] = self.paths().map(|path| word(path.display()));
        run.say(&format!(
            "Try it: etcdctl --endpoints {endpoints} --cacert {ca} --cert {cert} --key {key} member list"
        ));
        Ok(())
    }
}
