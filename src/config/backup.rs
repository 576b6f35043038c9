//! `backup.yaml`: where this node's backups go, and how many stay.

use std::fmt;
use std::path::{Path, PathBuf};
use std::str::FromStr;

use rules::ops::backup::Retention;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::params::Params;
use crate::files;
use crate::input::document::{self, DocumentError, MAX_BYTES};
use crate::input::{self, BadFile, Unreadable, quote};
use crate::sys::recovery_key::{self, Recipient};

pub const FILE: &str = "/etc/podman-etcd/backup.yaml";
/// The default folder of backups. It is outside the data directory, which OpenShift's restore script empties.
pub const DEFAULT_FOLDER: &str = "/var/lib/podman-etcd/backups";

#[derive(Clone, Debug, PartialEq)]
pub struct Settings {
    pub folder: PathBuf,
    /// Where version 0.1.0 kept backups by default, unless the user has chosen a folder.
    pub former: Option<PathBuf>,
    /// The remotes that backups are sent to. The file names one at most, and `--to` adds another.
    pub to: Vec<Remote>,
    /// The public key to which the site's files are encrypted.
    pub recipient: Option<Recipient>,
    pub retention: Retention,
    /// The share of the folder's disk that stays free. By default it is as much as the kubelet wants before it evicts
    /// pods.
    pub keep_free_percent: u64,
}

#[derive(Debug, thiserror::Error)]
pub enum Problem {
    #[error(transparent)]
    Unreadable(#[from] Unreadable),
    #[error(transparent)]
    Document(#[from] DocumentError),
    #[error("must hold lines such as `keep_last: 24`")]
    NoMap,
    #[error("has the key {}, and takes folder, to, recipient, keep_last, keep_daily and keep_free_percent", quote(.0))]
    UnknownKey(String),
    #[error("{0} {1}")]
    BadValue(String, String),
}

impl Settings {
    pub fn read(path: &Path, params: &Params) -> Result<Settings, BadFile<Problem>> {
        let read = || Settings::parse(&input::read(path, MAX_BYTES)?.unwrap_or_default(), params);
        let mut settings = read().map_err(|problem| BadFile::new(path, problem))?;
        // A disk or a link in that place is the user's choice of a folder.
        if let Some(chosen) = settings.former.take_if(|it| files::is_mount_point(it) || it.is_symlink()) {
            settings.folder = chosen;
        }
        Ok(settings)
    }

    fn parse(text: &[u8], params: &Params) -> Result<Settings, Problem> {
        let in_location = params.backup_location.join("backups");
        let is_default = params.backup_location == params.data_dir && in_location != Path::new(DEFAULT_FOLDER);
        let (folder, former) =
            if is_default { (DEFAULT_FOLDER.into(), Some(in_location)) } else { (in_location, None) };
        let mut settings = Settings {
            folder,
            former,
            to: Vec::new(),
            recipient: None,
            retention: Retention { last: 24, daily: 7 },
            keep_free_percent: 15,
        };
        for (key, value) in entries(text)? {
            let text = value.as_str().map_or_else(|| value.to_string(), |text| text.trim().to_owned());
            let bad = |why: String| Problem::BadValue(key.clone(), why);
            let number = |least: u16, most: u16| {
                let number = text.parse().ok().filter(|number| (least..=most).contains(number));
                number
                    .ok_or_else(|| bad(format!("must be a whole number from {least} to {most}, not {}", quote(&text))))
            };
            match key.as_str() {
                "folder" | "to" | "recipient" if value.is_null() || text.is_empty() => {}
                "folder" if text.starts_with('/') => (settings.folder, settings.former) = (text.into(), None),
                "folder" => return Err(bad(format!("must be an absolute path, not {}", quote(&text)))),
                "to" => settings.to.push(text.parse().map_err(|why: NoRemote| bad(why.to_string()))?),
                "recipient" => {
                    settings.recipient = Some(text.parse().map_err(|why: recovery_key::Problem| bad(why.to_string()))?)
                }
                "keep_last" => settings.retention.last = number(1, 9999)?.into(),
                "keep_daily" => settings.retention.daily = number(0, 9999)?.into(),
                "keep_free_percent" => settings.keep_free_percent = number(0, 99)?.into(),
                _ => return Err(Problem::UnknownKey(key)),
            }
        }
        Ok(settings)
    }
}

fn entries(text: &[u8]) -> Result<serde_json::Map<String, Value>, Problem> {
    match document::yaml_or_json(text)? {
        Value::Object(entries) => Ok(entries),
        Value::Null => Ok(Default::default()),
        _ => Err(Problem::NoMap),
    }
}

/// The same settings, with `to` as a comment.
pub fn without_remote(text: &str) -> Result<String, Problem> {
    let line = |(key, value): (String, Value)| format!("{}{key}: {value}\n", if key == "to" { "# " } else { "" });
    let is_plain = |key: &String| key.chars().all(|letter| letter.is_ascii_lowercase() || letter == '_');
    Ok(entries(text.as_bytes())?.into_iter().filter(|(key, _)| is_plain(key)).map(line).collect())
}

/// A place that rclone knows, as `NAME:PATH`.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(try_from = "String")]
pub struct Remote(String);

/// The error for text that names no remote. It does not repeat the text, as rclone's connection strings hold secrets.
#[derive(Debug, thiserror::Error)]
#[error("must be REMOTE:PATH, with the name of a remote from `rclone config`, where its credentials stay")]
pub struct NoRemote;

impl FromStr for Remote {
    type Err = NoRemote;

    fn from_str(text: &str) -> Result<Remote, NoRemote> {
        let (name, path) = text.split_once(':').ok_or(NoRemote)?;
        let is_name = name.starts_with(|first: char| first.is_alphanumeric() || first == '_')
            && name.chars().all(|letter| letter.is_alphanumeric() || "_-.+@ ".contains(letter));
        if !is_name || path.starts_with("//") || path.contains(char::is_control) {
            return Err(NoRemote);
        }
        Ok(Remote(if path == "/" { text } else { text.trim_end_matches('/') }.into()))
    }
}

impl TryFrom<String> for Remote {
    type Error = NoRemote;

    fn try_from(text: String) -> Result<Remote, NoRemote> {
        text.parse()
    }
}

impl Remote {
    pub fn join(&self, name: &str) -> String {
        format!("{self}{}{name}", if self.0.ends_with([':', '/']) { "" } else { "/" })
    }

    pub fn folder(&self, name: &str) -> Remote {
        Remote(self.join(name))
    }

    /// The folder and the name of a file.
    pub fn split(&self) -> (Remote, &str) {
        let colon = self.0.find(':').unwrap_or_default();
        let (folder, name) = self.0.split_at(self.0.rfind('/').unwrap_or(colon) + 1);
        (folder.parse().unwrap_or_else(|_| self.clone()), name)
    }
}

impl fmt::Display for Remote {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::input::testing::params;

    fn parse(text: &[u8]) -> Result<Settings, String> {
        Settings::parse(text, &params(&[]).unwrap()).map_err(|problem| problem.to_string())
    }

    #[test]
    fn no_file_and_one_of_comments_give_the_defaults() {
        let usual = parse(b"").unwrap();
        assert_eq!((usual.retention, usual.folder.to_str()), (Retention { last: 24, daily: 7 }, Some(DEFAULT_FOLDER)));
        assert_eq!(parse(b"# keep_last: 3\n"), Ok(usual.clone()));
        assert_eq!(parse(b"to:\nfolder: ''\n"), Ok(usual));
    }

    #[test]
    fn a_folder_that_the_user_chose_stays() {
        let folders = |text: &[u8], values: &[(&str, &str)]| {
            let settings = Settings::parse(text, &params(values).unwrap()).unwrap();
            (settings.folder, settings.former)
        };
        let moving_from = |former: &str| (DEFAULT_FOLDER.into(), Some(former.into()));
        assert_eq!(folders(b"", &[("backup_location", "/var/lib/etcd/")]), moving_from("/var/lib/etcd/backups"));
        assert_eq!(folders(b"", &[("data_dir", "/srv/etcd")]), moving_from("/srv/etcd/backups"));
        assert_eq!(folders(b"", &[("backup_location", "/mnt/usb")]), ("/mnt/usb/backups".into(), None));
        assert_eq!(folders(b"folder: /var/lib/etcd/backups", &[]), ("/var/lib/etcd/backups".into(), None));
    }

    #[test]
    fn a_link_in_the_former_folders_place_is_a_choice_too() {
        let data = tempfile::tempdir().unwrap();
        let (link, params) =
            (data.path().join("backups"), params(&[("data_dir", data.path().to_str().unwrap())]).unwrap());
        std::os::unix::fs::symlink("/mnt/usb", &link).unwrap();
        let settings = Settings::read(&data.path().join("absent.yaml"), &params).unwrap();
        assert_eq!((settings.folder, settings.former), (link, None));
    }

    #[test]
    fn a_file_reads_the_same_however_it_was_saved() {
        let clean = "to: s3:bucket/z\u{fc}rich\nkeep_last: 3\n";
        let wide: Vec<u8> = format!("\u{feff}{clean}").encode_utf16().flat_map(u16::to_le_bytes).collect();
        let windows = "\u{feff}to: s3:bucket/z\u{fc}rich/ \r\nkeep_last: '3'";
        assert_eq!(parse(clean.as_bytes()).unwrap().to[0].join("x"), "s3:bucket/z\u{fc}rich/x");
        for other in [&wide, windows.as_bytes()] {
            assert_eq!(parse(other), parse(clean.as_bytes()));
        }
    }

    #[test]
    fn a_rebuilt_site_has_its_settings_but_for_the_remote() {
        let rest = format!(
            "folder: /mnt/a b\nkeep_last: 3\nrecipient: {}\n",
            recovery_key::Key::generate().unwrap().recipient().unwrap()
        );
        let rebuilt = without_remote(&format!("to: s3:b/site\n{rest}")).unwrap();
        assert_eq!(parse(rebuilt.as_bytes()).unwrap(), parse(rest.as_bytes()).unwrap());
        assert_eq!(parse(rebuilt.replace("# ", "").as_bytes()).unwrap().to[0].to_string(), "s3:b/site");
    }

    #[test]
    fn a_mistake_is_named() {
        for (text, words) in [
            ("keep: 3", "has the key \"keep\""),
            ("keep_last: 0", "keep_last must be a whole number from 1"),
            ("keep_daily: a week", "not \"a week\""),
            ("folder: backups", "folder must be an absolute path"),
            ("to: /mnt/usb", "to must be REMOTE:PATH"),
            ("recipient: /root/recovery.key", "recipient must be a public key"),
            ("keep_last=3", "must hold lines"),
        ] {
            let message = parse(text.as_bytes()).unwrap_err();
            assert!(message.contains(words), "{message}");
        }
    }

    #[test]
    fn a_remote_is_a_name_and_never_a_flag_a_url_or_credentials() {
        for text in ["--config=x:y", ":s3,secret_access_key=k:b", "s3,secret_access_key=k:b", "s3://b", "./a:b"] {
            assert!(text.parse::<Remote>().is_err(), "{text}");
        }
        for (text, folder) in [("s3:b/c/x.db", "s3:b/c"), ("s3:x.db", "s3:"), ("sftp:/x.db", "sftp:/")] {
            let file: Remote = text.parse().unwrap();
            assert_eq!(file.split(), (folder.parse().unwrap(), "x.db"));
            assert_eq!(file.split().0.join("x.db"), text);
        }
    }
}
