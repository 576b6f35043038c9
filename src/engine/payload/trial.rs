//! Runs etcd with the files that provision a node, while they are still in a temporary folder.

use std::path::{Path, PathBuf};

use super::{Payload, fetch};
use crate::config::params::{Params, TlsFiles};
use crate::deadline::Deadline;
use crate::engine::act::{data, trial};
use crate::engine::agent::{Agent, DEFAULT_RUN_ROOT};
use crate::engine::failure::Failure;
use crate::files::{self, failed_to, folder_of};
use crate::sys::etcd::config::ConfigError;

impl Payload {
    /// Fails unless this node has room for etcd's data, and the image serves with these files and has a usable
    /// `etcdutl`. It leaves only the image behind. A payload without provisioning has nothing to try.
    pub fn try_out(&self, deadline: Deadline) -> Result<(), Failure> {
        let params = self.params();
        let (Some(_), Some(image)) = (&self.provisioning, &params.image) else { return Ok(()) };
        fetch(image, &params, deadline)?;
        let agent =
            |params| Agent::new(params, &self.resource, Some(self.node.clone()), DEFAULT_RUN_ROOT.into(), deadline);
        let data_dir = params.data_dir.ancestors().find(|folder| folder.exists()).unwrap_or(&params.data_dir).into();
        let on_data_disk = agent(Params { data_dir, ..params.clone() });
        data::check_room(&on_data_disk, 0)?;

        // Later trials clear this folder of what a killed one has left, which includes a key.
        let parent = on_data_disk.store.transient("scratch");
        files::make_private_folder(&parent)?;
        let folder = tempfile::tempdir_in(&parent).map_err(failed_to("write to", &parent))?;
        let mut agent = agent(self.stage(folder.path())?);
        let tried = agent.current_setup().and_then(|(setup, _)| trial::before_use(&mut agent, &setup));
        tried.map(drop).map_err(|mut failure| {
            if let Failure::Settings(error) | Failure::Config(ConfigError::Settings(error)) = &mut failure {
                error.path = params.settings_file.clone().unwrap_or_default();
            }
            failure
        })
    }

    /// Writes the files that etcd reads under `root`, and returns parameters that name them there.
    fn stage(&self, root: &Path) -> Result<Params, Failure> {
        let (mut params, all) = (self.params(), self.files());
        let tls = params.plain.iter_mut().flat_map(|TlsFiles { ca, cert, key }| [ca, cert, key]);
        for path in tls.chain(&mut params.settings_file) {
            let Some((_, content)) = all.iter().find(|(target, _)| target == path) else { continue };
            *path = root.join(path.components().skip(1).collect::<PathBuf>());
            files::make_private_folder(folder_of(path))?;
            files::write(path, content.as_bytes(), 0o600)?;
        }
        Ok(params)
    }
}
