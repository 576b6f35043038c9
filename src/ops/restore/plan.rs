//! What there is to say of a snapshot before it is restored here.

use std::os::unix::fs::MetadataExt;
use std::path::Path;

use rules::health::Pair;
use rules::ops::{Plan, refuse, restore};
use rules::state::advice::{Advice, word};
use rules::state::etcd::Etcd;

use crate::engine::act::{data, trial};
use crate::engine::agent::Agent;
use crate::engine::backup::source::Source;
use crate::engine::cure;
use crate::error::Error;
use crate::format::{age, local_time, size};
use crate::ops::backup::contents;
use crate::ops::members::cured;
use crate::sys::etcd::database::Database;
use crate::sys::etcd::snapshot;
use crate::sys::store::aside;

pub fn of_source(agent: &mut Agent, pair: &Pair, name: &Path, source: &Source, file: &Database) -> Result<Plan, Error> {
    let (name, own) = (name.display(), snapshot::database(&agent.params.data_dir));
    let [source_id, own_id] = [&source.path, &own].map(|path| path.metadata().ok().map(|it| (it.dev(), it.ino())));
    if source_id == own_id && pair.here.etcd != Etcd::Down {
        return refuse(format!("{name} is the database of an etcd that runs"), Advice::run("podman-etcd backup"));
    }
    let setup = agent.current_setup()?.0;
    if let Some(quota) = setup.quota().filter(|quota| !restore::fits(file.used_bytes, *quota)) {
        let why = format!(
            "{name} takes {}, so with a quota of {} etcd would take no writes",
            size(file.used_bytes),
            size(quota)
        );
        return refuse(why, raise_quota(agent));
    }
    let held = trial::version_in(agent, &setup, true).map_err(|failure| cured(agent, failure))?;
    if let Some((held, newer)) =
        held.zip(file.cluster_version).filter(|(held, it)| !held.is_at_least(it.major, it.minor))
    {
        let why =
            format!("{name} is from etcd {}.{}, which is newer than the image's {held}", newer.major, newer.minor);
        return refuse(why, cure::other_image(agent));
    }
    // What a restore that was killed has left is deleted first.
    let unrecorded = (!pair.facts.here.rebuilt).then(|| agent.store.rebuilt());
    let left =
        unrecorded.into_iter().chain([agent.store.staged()]).filter_map(|it| snapshot::database(&it).metadata().ok());
    if let Err(full) = data::check_room(agent, file.size.saturating_sub(left.map(|it| it.len()).sum())) {
        let finish = Advice::run(format!("pcs resource enable {}", agent.resource))
            .after("An earlier restore or order has its data ready, and a start finishes it:");
        return refuse(full.to_string(), if pair.facts.here.rebuilt { finish } else { cure::of(agent, &full).cure });
    }

    // After a replay, the description is that of the backup which it began with.
    let about = source.about.as_ref().filter(|it| it.revision == file.revision);
    let taken = about.map(|it| format!(", taken on {} at {} ({} ago)", it.node, local_time(it.taken), age(it.taken)));
    let holds = contents(file.revision, about.and_then(|it| it.keys));
    let mut plan = Plan::from([("Restores", shown(&name.to_string(), source))]);
    plan.push_with("Holds", (format!("{holds}, {}", size(file.size)), taken.unwrap_or_default()));
    if !file.has_hash {
        plan.push(("Warning", "it has no integrity hash, so a changed value would not show".into()));
    }
    Ok(plan)
}

/// For a folder, the file that was found in it.
fn shown(name: &str, source: &Source) -> String {
    if source.found.starts_with(name) { source.found.display().to_string() } else { name.into() }
}

/// Each node's own settings hold the quota, and a restore starts etcd with them as they are now.
pub fn raise_quota(agent: &Agent) -> Advice {
    let params = &agent.params;
    let (command, what) = match (&params.settings_file, &params.plain) {
        (Some(file), _) => (format!("vi {}", word(file.display())), "Raise quota-backend-bytes"),
        (None, Some(_)) => (
            format!("pcs resource update {} settings_file=FILE", word(&agent.resource)),
            "Put a higher quota-backend-bytes in a file",
        ),
        (None, None) => (format!("vi {}", word(params.pod_manifest.display())), "Have ETCD_QUOTA_BACKEND_BYTES raised"),
    };
    Advice::run(command).after(format!("{what} on both nodes, and then restore again:"))
}

/// Those of the data on this node that no etcd answers for.
pub fn old_revisions(agent: &Agent, pair: &Pair) -> Vec<u64> {
    let stopped = pair.here.etcd.status().is_none().then(|| snapshot::database(&agent.params.data_dir));
    let set_aside = aside::databases(&agent.params).into_iter().map(|(_, path)| path);
    let all = stopped.into_iter().chain([snapshot::database(&agent.store.rebuilt())]).chain(set_aside);
    all.filter_map(|path| Some(Database::read(&path).ok()?.revision)).collect()
}
