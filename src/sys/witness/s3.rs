//! A witness under an S3 prefix, through curl, which signs the requests and uses the system's TLS.

use openssl::sha::sha256;

use super::{Request, WitnessError};
use crate::config::witness::Credentials;
use crate::deadline::Deadline;
use crate::digest::hex;
use crate::sys::host::program::{self, garbage};

const CURL: &str = "curl";

pub(super) fn ask(
    credentials: &Credentials,
    path: &str,
    request: Request,
    deadline: Deadline,
) -> Result<Option<String>, WitnessError> {
    // The options go in on standard input, where no list of processes shows the key.
    let options = options(credentials, path, &request);
    let output = program::run_fed(
        CURL,
        ["--disable", "--silent", "--show-error", "--config", "-"],
        options.as_bytes(),
        deadline,
    )?;
    let answer = output.checked()?;
    let (body, status) = answer.rsplit_once('\n').ok_or_else(|| garbage(CURL, "no status"))?;
    match (status.parse().map_err(|why| garbage(CURL, why))?, request) {
        (200..=299, _) => Ok(Some(body.into())),
        (404, Request::Get) | (412, Request::Create(_)) => Ok(None),
        (status, _) => Err(WitnessError::Refused(status, code(body))),
    }
}

fn options(credentials: &Credentials, path: &str, request: &Request) -> String {
    let (method, body) = match request {
        Request::Get => ("GET", None),
        Request::Create(text) | Request::Put(text) => ("PUT", Some(*text)),
        Request::Delete => ("DELETE", None),
    };
    // curl before 8.1 leaves this header out, and S3 refuses a request without it.
    let hash = hex(&sha256(body.unwrap_or_default().as_bytes()));
    let mut options = vec![
        ("url", format!("{}/{path}", credentials.endpoint)),
        ("request", method.into()),
        ("aws-sigv4", format!("aws:amz:{}:s3", credentials.region)),
        ("user", format!("{}:{}", credentials.key_id, credentials.secret)),
        ("header", format!("x-amz-content-sha256: {hash}")),
        ("write-out", "\\n%{http_code}".into()),
        // An empty proxy means none, so a command's environment cannot give it another way than the agent has.
        ("proxy", credentials.proxy.clone().unwrap_or_default()),
    ];
    options.extend(credentials.ca_bundle.clone().map(|path| ("cacert", path)));
    options.extend(
        body.iter()
            .flat_map(|body| [("data-raw", body.to_string()), ("header", "content-type: application/json".into())]),
    );
    options.extend(matches!(request, Request::Create(_)).then(|| ("header", "if-none-match: *".into())));
    let line =
        |(name, value): (&str, String)| format!("{name} = \"{}\"\n", value.replace('\\', r"\\").replace('"', "\\\""));
    options.into_iter().map(line).collect()
}

/// Only the error's code is shown, as the rest of it repeats the key's ID.
fn code(body: &str) -> String {
    #[derive(serde::Deserialize)]
    struct Error {
        #[serde(rename = "Code")]
        code: String,
    }
    quick_xml::de::from_str(body)
        .map_or_else(|_| "without an S3 error".into(), |it: Error| crate::input::quote(&it.code))
}
