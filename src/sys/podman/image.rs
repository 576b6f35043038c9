//! An image on this node.

use serde::Deserialize;

use super::{PODMAN, QUICK, has_image, run};
use crate::deadline::Deadline;
use crate::sys::host::program::{ProgramError, garbage};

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

    /// The same for the same files. The ID is not, where each node has built or imported the image itself.
    pub fn layers(&self) -> &[String] {
        &self.root.layers
    }
}
