//! The resource's clone options and operations.

use rules::audit::resource::{Advertised, CloneOptions, Meta, Operation};
use rules::fencing::duration::milliseconds;

use crate::sys::pacemaker::cib::{Cib, score};
use crate::sys::pacemaker::is_true;

impl Cib {
    /// `in_force` gives a meta attribute of a resource or a clone, by ID and name.
    pub fn clone_options<'a>(
        &'a self,
        resource: &str,
        clone: &'a str,
        is_promotable: bool,
        in_force: impl Fn(&str, &str) -> Option<String>,
    ) -> CloneOptions<'a> {
        let read = |reader: &str, name| (name, self.meta_owner(reader, name).unwrap_or(clone), in_force(reader, name));
        // `pcs resource create` puts what follows `meta` on the primitive, where a clone's own options do nothing.
        CloneOptions {
            notify: typed(read(clone, "notify"), is_true),
            interleave: typed(read(clone, "interleave"), is_true),
            migration_threshold: typed(read(resource, "migration-threshold"), score),
            globally_unique: typed(read(clone, "globally-unique"), is_true),
            ordered: typed(read(clone, "ordered"), is_true),
            clone_max: typed(read(clone, "clone-max"), score),
            clone_node_max: typed(read(clone, "clone-node-max"), score),
            promoted_max: is_promotable.then(|| typed(read(clone, "promoted-max"), score)),
        }
    }

    pub fn operation_for(&self, id: &str, Advertised { name, interval, role, .. }: Advertised) -> Operation {
        let setting = |op, key| self.operation_setting(op, key).and_then(milliseconds);
        let op = self.operations(id).into_iter().find(|op| {
            let is_promoted = matches!(op.get("role"), Some("Promoted" | "Master"));
            let recurs = setting(Some(op), "interval").is_some_and(|every| every > 0);
            let is_on = op.get("enabled").is_none_or(is_true);
            op.has("name", name) && is_promoted == role.is_some() && recurs == interval.is_some() && is_on
        });
        Operation { exists: op.is_some(), timeout_ms: setting(op, "timeout"), interval_ms: setting(op, "interval") }
    }
}

fn typed<'a, T>((name, owner, text): (&'static str, &'a str, Option<String>), parse: fn(&str) -> T) -> Meta<'a, T> {
    Meta { name, owner, value: text.as_deref().map(parse), text }
}
