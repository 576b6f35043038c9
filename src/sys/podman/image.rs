//! An image on this node.

use serde::Deserialize;

use super::{PODMAN, QUICK, has_image, run};
use crate::deadline::Deadline;
use crate::sys::host::program::{ProgramError, garbage};

const ETCD: &str = "etcd";

#[derive(Deserialize)]
pub struct Image {
    #[serde(rename = "Id")]
    pub id: String,
    #[serde(rename = "RootFS", default)]
    root: Root,
    #[serde(rename = "Config", default)]
    launch: Launch,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Launch {
    entrypoint: Option<Vec<String>>,
    cmd: Option<Vec<String>>,
}

#[derive(Default, Deserialize)]
struct Root {
    #[serde(rename = "Layers", default)]
    layers: Vec<String>,
}

impl Image {
    pub fn inspect(name: &str, deadline: Deadline) -> Result<Option<Image>, ProgramError> {
        let output = run(["image", "inspect", name], deadline.within(QUICK))?;
        if !output.status.success() {
            return if has_image(name, deadline)? { Err(output.failure()) } else { Ok(None) };
        }
        let [image]: [Image; 1] = serde_json::from_str(&output.stdout).map_err(|why| garbage(PODMAN, why))?;
        Ok(Some(image))
    }

    /// The program of an image that has no entrypoint, as etcd's own has not. Arguments would take its place.
    pub fn bare_command(&self) -> Option<&str> {
        let has_entrypoint = self.launch.entrypoint.as_ref().is_some_and(|words| !words.is_empty());
        self.launch.cmd.as_ref().filter(|_| !has_entrypoint)?.first().map(String::as_str)
    }

    /// The words between the image and etcd's arguments. `run_cmd` serves all images, so it is made to fit this one: it
    /// may be left out for an image with no entrypoint, and may go on naming etcd where the entrypoint is etcd.
    pub fn program(&self, run_cmd: &[String]) -> Vec<String> {
        let is_etcd = |word: &str| word.rsplit('/').next() == Some(ETCD);
        match (self.launch.entrypoint.as_deref().unwrap_or_default(), run_cmd) {
            ([], []) => vec![self.bare_command().filter(|program| is_etcd(program)).unwrap_or(ETCD).into()],
            ([.., last], [only]) if is_etcd(last) && is_etcd(only) => Vec::new(),
            _ => run_cmd.to_vec(),
        }
    }

    /// The image's layers, which are the same for the same files. The ID is not, where each node has built or imported
    /// the image itself.
    pub fn layers(&self) -> &[String] {
        &self.root.layers
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn etcd_is_found_with_or_without_an_entrypoint_whatever_run_cmd_was_meant_for() {
        for (config, run_cmd, wanted) in [
            (r#"{"Entrypoint": ["/usr/bin/etcd"]}"#, "", ""),
            (r#"{"Entrypoint": ["/usr/bin/etcd"]}"#, "/usr/local/bin/etcd", ""),
            (r#"{"Entrypoint": ["/init"]}"#, "etcd", "etcd"),
            (r#"{"Cmd": ["/usr/local/bin/etcd"]}"#, "", "/usr/local/bin/etcd"),
            (r#"{"Entrypoint": [], "Cmd": ["/bin/sh"]}"#, "", "etcd"),
            ("{}", "", "etcd"),
            ("{}", "nice /opt/etcd", "nice /opt/etcd"),
        ] {
            let image: Image = serde_json::from_str(&format!(r#"{{"Id": "1", "Config": {config}}}"#)).unwrap();
            let run_cmd = Vec::from_iter(run_cmd.split_whitespace().map(String::from));
            assert_eq!(image.program(&run_cmd).join(" "), wanted, "{config}");
        }
    }
}
