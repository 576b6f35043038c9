//! The command that mends a certificate or key file.

use std::path::Path;

use super::{CertError, Problem, authority};

/// The command that mends the file. It works in place where the file has all that is needed. Otherwise `NEW_FILE` is
/// for the operator to fill in.
pub fn cure(error: &CertError) -> String {
    let file = quoted(&error.path);
    let edit = |script: &str| format!("LC_ALL=C sed -i --follow-symlinks {script} {file}");
    match error.problem {
        // PEM is ASCII, so this also turns UTF-16 into it.
        Problem::Hidden(..) => edit("'s/[^ -~]//g; s/^ *//'"),
        Problem::CarriageReturns => edit(r"'s/\r/\n/g'"),
        Problem::OutOfOrder { from_end } => {
            edit(&format!(r"-zE 's/(.*)((-----BEGIN CERTIFICATE-----.*){{{from_end}}})/\2\n\1/'"))
        }
        Problem::Encrypted => format!("openssl pkey -in {file} -out {file}.new && mv {file}.new {file}"),
        Problem::Expired(_) | Problem::NotYetValid(_) => renew(&error.path, false),
        Problem::CaExpired(_) => renew(&error.path, true),
        _ => replace(&error.path),
    }
}

/// The command that renews a file whose certificate expires, which may be the CA's.
pub fn renew(path: &Path, is_ca: bool) -> String {
    match (Path::new(authority::CURRENT).exists(), is_ca) {
        (true, false) => "podman-etcd certs renew".into(),
        (true, true) => "podman-etcd certs rotate-ca".into(),
        (false, _) => replace(path),
    }
}

pub fn replace(path: &Path) -> String {
    format!("install -D -m 600 NEW_FILE {}", quoted(path))
}

fn quoted(path: &Path) -> String {
    shlex::try_quote(&path.to_string_lossy()).unwrap_or_default().into()
}
