//! The resource's parameters, checked and typed.

mod kind;
mod nodes;
mod table;
#[cfg(test)]
mod tests;
mod tls_files;

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::str::FromStr;

pub use kind::{Problem, is_image};
pub use nodes::{CLIENT_PORT, Node, NodeMap, PEER_PORT, REPLAY_PORT, is_name};
pub use table::{MAX_ELECTION_MS, PARAMETERS, Parameter};

pub use tls_files::TlsFiles;

const TLS_FILES: [&str; 3] = ["ca_file", "cert_file", "key_file"];

/// A parameter that is wrong in itself, and so on every node.
#[derive(Debug, PartialEq, thiserror::Error)]
#[error("{name}: {problem}")]
pub struct ParamError {
    pub name: &'static str,
    pub problem: Problem,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Params {
    pub node_ip_map: NodeMap,
    pub pod_manifest: PathBuf,
    /// The image to run. `None` stands for the manifest's.
    pub image: Option<String>,
    pub name: String,
    pub authfile: PathBuf,
    pub allow_pull: bool,
    pub run_opts: Vec<String>,
    pub run_cmd: Vec<String>,
    pub run_cmd_opts: Vec<String>,
    pub mount_points: Vec<PathBuf>,
    pub monitor_cmd: Vec<String>,
    pub force_kill: bool,
    pub drop_in_dependency: Option<bool>,
    pub oom: i32,
    pub data_dir: PathBuf,
    pub config_location: PathBuf,
    pub backup_location: PathBuf,
    pub max_backup_snapshots: usize,
    pub kubeconfig: PathBuf,
    pub etcd_certs_dir: PathBuf,
    pub always_bump: bool,
    /// The certificate files for use without OpenShift, where no manifest is read.
    pub plain: Option<TlsFiles>,
    /// etcd's election timeout, in milliseconds.
    pub election_timeout: Option<u64>,
    /// etcd's heartbeat interval, in milliseconds.
    pub heartbeat_interval: Option<u64>,
    pub settings_file: Option<PathBuf>,
}

impl Params {
    /// Reads and checks every parameter. `get` takes a parameter's bare name, such as `oom`.
    pub fn parse(get: &dyn Fn(&str) -> Option<String>) -> Result<Self, ParamError> {
        let (values, errors) = Values::read(get);
        errors.into_iter().next().map_or_else(|| Ok(values.params()), Err)
    }

    /// Reads the parameters for the actions that must work whatever is configured: each bad value is replaced by its
    /// default.
    pub fn lenient(get: &dyn Fn(&str) -> Option<String>) -> Self {
        Values::read(get).0.params()
    }

    /// Names the flags and variables that etcd would ignore, without their values. With a configuration file it reads
    /// neither.
    pub fn ignored_by_etcd(&self) -> Option<String> {
        let name = |word: &str| word.split('=').next().unwrap_or_default().to_owned();
        let flags = self.run_cmd_opts.iter().filter(|word| word.starts_with("--")).map(|word| name(word));
        let variables = self.run_opts.iter().filter_map(|word| {
            let variable = ["--env=", "-e=", "-e"].iter().find_map(|flag| word.strip_prefix(flag)).unwrap_or(word);
            Some(name(variable)).filter(|name| name.starts_with("ETCD_") && name != "ETCD_UNSUPPORTED_ARCH")
        });
        let flags = flags.map(|flag| format!("{flag} in run_cmd_opts"));
        let all: Vec<_> = flags.chain(variables.map(|variable| format!("{variable} in run_opts"))).collect();
        (!all.is_empty()).then(|| format!("etcd ignores {}", all.join(", ")))
    }
}

/// The parameters that have a good value or a default, in their clean spelling.
struct Values(BTreeMap<&'static str, String>);

impl Values {
    fn read(get: &dyn Fn(&str) -> Option<String>) -> (Self, Vec<ParamError>) {
        let (mut values, mut errors) = (Self(BTreeMap::new()), Vec::new());
        for parameter in PARAMETERS {
            let given = given_value(parameter, get).unwrap_or_else(|problem| {
                errors.push(ParamError { name: parameter.name, problem });
                None
            });
            if let Some(value) = given.or_else(|| parameter.kind.clean(parameter.default?).ok()) {
                values.0.insert(parameter.name, value);
            }
        }
        errors.extend(values.missing_for_plain_use());
        if let Some(error) = values.timing_conflict() {
            values.0.remove("election_timeout");
            values.0.remove("heartbeat_interval");
            errors.push(error);
        }
        (values, errors)
    }

    fn missing_for_plain_use(&self) -> Option<ParamError> {
        let given = TLS_FILES.into_iter().find(|name| self.0.contains_key(name))?;
        let missing = TLS_FILES.into_iter().find(|name| !self.0.contains_key(name));
        let name = missing.or(self.image().is_none().then_some("image"))?;
        Some(ParamError { name, problem: Problem::NeededBy(given) })
    }

    fn timing_conflict(&self) -> Option<ParamError> {
        let (election, heartbeat): (u64, u64) = (self.get("election_timeout")?, self.get("heartbeat_interval")?);
        let problem = Problem::BelowFiveHeartbeats(heartbeat);
        (election < 5 * heartbeat).then_some(ParamError { name: "election_timeout", problem })
    }

    fn params(&self) -> Params {
        let data_dir: PathBuf = self.value("data_dir");
        let mount_points: String = self.value("mount_points");
        Params {
            node_ip_map: self.value("node_ip_map"),
            pod_manifest: self.value("pod_manifest"),
            image: self.image(),
            name: self.value("name"),
            authfile: self.value("authfile"),
            allow_pull: self.value("allow_pull"),
            run_opts: self.words("run_opts"),
            run_cmd: self.words("run_cmd"),
            run_cmd_opts: self.words("run_cmd_opts"),
            mount_points: mount_points.split_terminator(',').map(PathBuf::from).collect(),
            monitor_cmd: self.words("monitor_cmd"),
            force_kill: self.value("force_kill"),
            drop_in_dependency: self.get("drop_in_dependency"),
            oom: self.value("oom"),
            config_location: self.get("config_location").unwrap_or_else(|| data_dir.clone()),
            backup_location: self.get("backup_location").unwrap_or_else(|| data_dir.clone()),
            data_dir,
            max_backup_snapshots: self.value("max_backup_snapshots"),
            kubeconfig: self.value("kubeconfig"),
            etcd_certs_dir: self.value("etcd_certs_dir"),
            always_bump: self.value::<String>("revision_bump") == "always",
            plain: self.tls_files(),
            election_timeout: self.get("election_timeout"),
            heartbeat_interval: self.get("heartbeat_interval"),
            settings_file: self.get("settings_file"),
        }
    }

    fn image(&self) -> Option<String> {
        self.get("image").filter(|image: &String| !image.eq_ignore_ascii_case("default"))
    }

    fn tls_files(&self) -> Option<TlsFiles> {
        let [ca, cert, key] = TLS_FILES.map(|name| self.get(name));
        Some(TlsFiles { ca: ca?, cert: cert?, key: key? })
    }

    fn words(&self, name: &str) -> Vec<String> {
        self.value::<String>(name).split_whitespace().map(str::to_owned).collect()
    }

    fn value<T: FromStr + Default>(&self, name: &str) -> T {
        self.get(name).unwrap_or_default()
    }

    fn get<T: FromStr>(&self, name: &str) -> Option<T> {
        debug_assert!(PARAMETERS.iter().any(|parameter| parameter.name == name), "{name} is not in the table");
        self.0.get(name)?.parse().ok()
    }
}

fn given_value(parameter: &Parameter, get: &dyn Fn(&str) -> Option<String>) -> Result<Option<String>, Problem> {
    match get(parameter.name).as_deref().map(str::trim) {
        None | Some("") if parameter.required => Err(Problem::Missing),
        // Emptied by mistake, these two would quietly run another etcd than the one that was meant.
        Some("") if matches!(parameter.name, "pod_manifest" | "image") => Err(Problem::Empty),
        None | Some("") => Ok(None),
        Some(text) => parameter.kind.clean(text).map(Some),
    }
}
