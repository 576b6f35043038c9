//! Where the witness is, and the credentials for it.

use std::collections::BTreeMap;
use std::fmt;
use std::path::{Path, PathBuf};
use std::str::FromStr;

use rules::state::witness::ChainId;
use serde::{Deserialize, Serialize};

use crate::input::{self, BadFile, Unreadable};

const LIMIT: usize = 64 << 10;
const KEY_ID: &str = "AWS_ACCESS_KEY_ID";
const SECRET: &str = "AWS_SECRET_ACCESS_KEY";
const ENDPOINT: &str = "AWS_ENDPOINT_URL";

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub enum Place {
    Folder(PathBuf),
    /// A bucket, and after a slash the prefix, if there is one.
    Bucket(String),
}

impl FromStr for Place {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Place, &'static str> {
        let text = text.trim().trim_end_matches('/');
        let (scheme, path) = text.split_once("://").ok_or("must be s3://BUCKET/PREFIX or file:///FOLDER")?;
        let is_plain = |part: &str| {
            !matches!(part, "" | "." | "..") && part.chars().all(|c| c.is_ascii_alphanumeric() || "._-".contains(c))
        };
        match scheme.to_ascii_lowercase().as_str() {
            "s3" if path.split('/').all(is_plain) => Ok(Place::Bucket(path.into())),
            "s3" => Err("may have only letters, digits, dots, dashes and underscores between its slashes"),
            "file" if path.starts_with('/') && !path.contains(char::is_control) => Ok(Place::Folder(path.into())),
            "file" => Err("must name the folder from the root, as in file:///mnt/nas/site"),
            _ => Err("must be s3://BUCKET/PREFIX or file:///FOLDER"),
        }
    }
}

impl fmt::Display for Place {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Place::Folder(path) => write!(f, "file://{}", path.display()),
            Place::Bucket(path) => write!(f, "s3://{path}"),
        }
    }
}

impl TryFrom<String> for Place {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Place, &'static str> {
        text.parse()
    }
}

impl From<Place> for String {
    fn from(place: Place) -> String {
        place.to_string()
    }
}

/// This has no `Debug`, so that it cannot end up in a log.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Credentials {
    pub key_id: String,
    pub secret: String,
    pub endpoint: String,
    pub region: String,
    pub ca_bundle: Option<String>,
    pub proxy: Option<String>,
}

/// No message quotes the file.
#[derive(Debug, thiserror::Error)]
pub enum Problem {
    #[error(transparent)]
    Unreadable(#[from] Unreadable),
    #[error("does not exist")]
    Missing,
    #[error("is not UTF-8 text")]
    NotText,
    #[error("line {0} is not NAME=VALUE")]
    Line(usize),
    #[error("line {0} gives a second, different value to its name")]
    Twice(usize),
    #[error("has no {0}")]
    Lacks(&'static str),
    #[error("{ENDPOINT} must be https://HOST or http://HOST, with a port if it needs one")]
    Endpoint,
    #[error("AWS_REGION may have only letters, digits and dashes")]
    Region,
    #[error("has an AWS_SESSION_TOKEN, and such credentials expire")]
    Temporary,
}

impl Credentials {
    pub fn read(path: &Path) -> Result<Credentials, BadFile<Problem>> {
        let read = || Credentials::parse(&input::read(path, LIMIT)?.ok_or(Problem::Missing)?);
        read().map_err(|problem| BadFile::new(path, problem))
    }

    pub fn parse(bytes: &[u8]) -> Result<Credentials, Problem> {
        let mut values = assignments(bytes)?;
        let mut take = |names: &[&str]| names.iter().find_map(|name| values.remove(*name).filter(|it| !it.is_empty()));
        if take(&["AWS_SESSION_TOKEN"]).is_some() {
            return Err(Problem::Temporary);
        }
        let (key_id, secret) =
            (take(&[KEY_ID]).ok_or(Problem::Lacks(KEY_ID))?, take(&[SECRET]).ok_or(Problem::Lacks(SECRET))?);
        let region = take(&["AWS_REGION", "AWS_DEFAULT_REGION", "REGION"]);
        if region.as_ref().is_some_and(|it| !it.chars().all(|c| c.is_ascii_alphanumeric() || c == '-')) {
            return Err(Problem::Region);
        }
        let of_aws = || region.as_ref().map(|region| format!("https://s3.{region}.amazonaws.com"));
        let endpoint =
            take(&["AWS_ENDPOINT_URL_S3", ENDPOINT, "ENDPOINT_URL"]).or_else(of_aws).ok_or(Problem::Lacks(ENDPOINT))?;
        let endpoint = endpoint.trim_end_matches('/').to_owned();
        let address: hyper::Uri = endpoint.parse().map_err(|_| Problem::Endpoint)?;
        if !matches!(address.scheme_str(), Some("http" | "https"))
            || address.query().is_some()
            || endpoint.contains('@')
        {
            return Err(Problem::Endpoint);
        }
        let (ca_bundle, proxy) = (take(&["AWS_CA_BUNDLE"]), take(&["HTTPS_PROXY"]));
        Ok(Credentials { key_id, secret, endpoint, region: region.unwrap_or("us-east-1".into()), ca_bundle, proxy })
    }
}

/// Reads the lines as a shell or AWS's own tools would, and expands nothing.
fn assignments(bytes: &[u8]) -> Result<BTreeMap<String, String>, Problem> {
    let (text, _, false) = encoding_rs::UTF_8.decode(bytes) else { return Err(Problem::NotText) };
    let mut values = BTreeMap::new();
    for (line, number) in text.lines().map(str::trim).zip(1..) {
        if line.is_empty() || line.starts_with(['#', ';', '[']) {
            continue;
        }
        let (name, value) =
            line.strip_prefix("export ").unwrap_or(line).split_once('=').ok_or(Problem::Line(number))?;
        let words = shlex::split(value).filter(|words| words.len() < 2).ok_or(Problem::Line(number))?;
        let value = Some(words.concat()).filter(|it| !it.contains(char::is_control)).ok_or(Problem::Line(number))?;
        if values.insert(name.trim().to_ascii_uppercase(), value.clone()).is_some_and(|former| former != value) {
            return Err(Problem::Twice(number));
        }
    }
    Ok(values)
}

/// What `witness set` gives each node.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Setting {
    pub place: Place,
    pub chain: ChainId,
    pub credentials: Option<Credentials>,
    /// The pair has the gate, which this node must be able to run.
    pub has_gate: bool,
    /// Without a gate, the node that would be switched off first in a split lets its peer win.
    pub defers: Option<String>,
}

/// What the CIB says of the witness, so that both nodes come to the same chain.
#[derive(Clone, Debug, PartialEq)]
pub struct Choice {
    pub chain: ChainId,
    pub place: Place,
}

impl Choice {
    pub fn parse(text: &str) -> Option<Choice> {
        let (chain, place) = text.strip_prefix("1 ")?.split_once(' ')?;
        Some(Choice { chain: ChainId(u64::from_str_radix(chain, 16).ok()?), place: place.parse().ok()? })
    }
}

impl fmt::Display for Choice {
    /// The first word is the format's version.
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "1 {} {}", self.chain, self.place)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const CLEAN: &str =
        "AWS_ACCESS_KEY_ID=id\nAWS_SECRET_ACCESS_KEY=a/b+c$d=\nAWS_ENDPOINT_URL=https://s3.example:9000\n";

    #[test]
    fn credentials_as_people_save_them_read_like_the_clean_file() {
        let clean = Credentials::parse(CLEAN.as_bytes()).unwrap();
        assert_eq!((&*clean.secret, &*clean.region), ("a/b+c$d=", "us-east-1"));
        let utf16 = Vec::from_iter(format!("\u{feff}{CLEAN}").encode_utf16().flat_map(u16::to_le_bytes));
        let forms = [
            format!("\u{feff}# site 12\r\n\r\n{}", CLEAN.replace('\n', " \r\n")),
            "export AWS_ACCESS_KEY_ID=\"id\" # ours\nexport AWS_SECRET_ACCESS_KEY='a/b+c$d='\nAWS_ENDPOINT_URL=https://s3.example:9000/".into(),
            "[default]\naws_access_key_id = id\naws_secret_access_key = a/b+c$d=\nendpoint_url = https://s3.example:9000".into(),
        ];
        for form in forms.map(String::into_bytes).into_iter().chain([utf16]) {
            assert!(Credentials::parse(&form).unwrap() == clean);
        }
    }

    #[test]
    fn a_bad_file_is_refused_without_being_quoted() {
        let cases = [
            (CLEAN.replace("AWS_SECRET_ACCESS_KEY=a/b+c$d=", "hunter2"), "line 2"),
            (CLEAN.replace("https://", "https://me:hunter2@"), "must be https://HOST"),
            (CLEAN.replace("https://", ""), "must be https://HOST"),
            (format!("{CLEAN}AWS_SECRET_ACCESS_KEY=hunter2"), "second"),
            (format!("{CLEAN}AWS_SESSION_TOKEN=hunter2"), "expire"),
            (String::new(), "has no AWS_ACCESS_KEY_ID"),
        ];
        for (text, cause) in cases {
            let said = Credentials::parse(text.as_bytes()).err().unwrap().to_string();
            assert!(said.contains(cause) && !said.contains("hunter2"), "{said}");
        }
    }

    #[test]
    fn a_place_reads_back_as_it_is_shown() {
        for (typed, shown) in [(" S3://b/site-12/ ", "s3://b/site-12"), ("file:///mnt/my nas/", "file:///mnt/my nas")] {
            let choice = Choice { chain: ChainId(0xab), place: typed.parse().unwrap() };
            assert_eq!(choice.to_string(), format!("1 00000000000000ab {shown}"));
            assert_eq!(Choice::parse(&choice.to_string()), Some(choice));
        }
        for bad in [
            "s3://",
            "s3://b//x",
            "s3://key:secret@b",
            "s3://b/../x",
            "file://mnt",
            "file:///",
            "/mnt/nas",
            "nfs://x/y",
        ] {
            assert!(bad.parse::<Place>().is_err(), "{bad}");
        }
    }
}
