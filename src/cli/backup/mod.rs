//! The options of `backup` and its subcommands.

mod list;

use std::path::PathBuf;

use jiff::tz::TimeZone;
use jiff::{Span, Timestamp};

use super::change::{Change, Reach};
use super::options::{Layout, RemoteArgument};
use crate::config::backup::Remote;
use crate::error::Outcome;
use crate::ops::backup::{self, archive, delete, keygen, proof, verify};

const EXAMPLES: &str = "\
/etc/podman-etcd/backup.yaml sets the folder, the remote and how many of the timer's are kept. One that you take
stays until `backup delete`, or for as long as --keep says.

Examples:
  podman-etcd backup --reason 'before the upgrade'
  podman-etcd backup --keep 30d
  podman-etcd backup --to s3:bucket/site-12
  systemctl enable --now podman-etcd-backup.timer";

/// Take a snapshot, and prove it by a trial restore
#[derive(clap::Args)]
#[command(after_help = EXAMPLES, args_conflicts_with_subcommands = true)]
pub struct Backup {
    #[command(subcommand)]
    command: Option<Command>,
    /// Also send it to this rclone remote, with the older ones that it lacks
    #[arg(long, value_name = "REMOTE:PATH", value_parser = RemoteArgument)]
    to: Option<Remote>,
    /// Delete it after this long, such as 12h, 30d or 6mo
    #[arg(long, value_name = "DURATION", value_parser = end_of)]
    keep: Option<Timestamp>,
    /// For a timer: allow pruning, exit 0 on a node that does not serve, and put only failures in the history
    #[arg(long)]
    scheduled: bool,
    #[command(flatten)]
    change: Change,
}

#[derive(clap::Subcommand)]
enum Command {
    List(list::List),
    Verify(Verify),
    Delete(Delete),
    Archive(Archive),
    Keygen(Keygen),
}

const ARCHIVE: &str = "\
podman-etcd-archive.timer runs this each minute. If the log continues no backup, it starts one.

Examples:
  systemctl enable --now podman-etcd-archive.timer
  podman-etcd backup archive";

/// Copy the new entries of etcd's log into the archive, and send them off-site
#[derive(clap::Args)]
#[command(after_help = ARCHIVE)]
struct Archive {
    /// For a timer: exit 0 on a node that does not serve
    #[arg(long)]
    scheduled: bool,
    #[command(flatten)]
    change: Change,
}

const KEYGEN: &str = "\
Keep the file offline, and put what this prints into backup.yaml as `recipient`. One key can serve many sites.
If the file has a key already, this prints that key's public half.

Examples:
  podman-etcd backup keygen /mnt/usb/recovery.key";

/// Make the key that `setup --from` needs, and print its public half
#[derive(clap::Args)]
#[command(after_help = KEYGEN)]
struct Keygen {
    /// Where the secret key goes
    file: PathBuf,
    /// Check and show what would be done, and change nothing
    #[arg(long)]
    dry_run: bool,
    #[command(flatten)]
    layout: Layout,
}

const VERIFY: &str = "\
Exits 0 if it is sound, 1 if it is damaged, and 3 if that could not be found out.

Examples:
  podman-etcd backup verify
  podman-etcd backup verify --archive
  podman-etcd backup verify s3:bucket/site-12/backup-20260102T030405Z-node-a.db";

/// Check a snapshot, and restore it on trial
#[derive(clap::Args)]
#[command(after_help = VERIFY)]
struct Verify {
    /// Whatever `restore` takes. By default, this node's newest backup
    file: Option<PathBuf>,
    /// Check this node's archive instead: each piece, and a replay from one backup to the next
    #[arg(long, conflicts_with = "file")]
    archive: bool,
    #[command(flatten)]
    change: Change,
}

const DELETE: &str = "\
A backup goes from this node and from the remote of backup.yaml. A copy at any other remote goes only if you name it.

Examples:
  podman-etcd backup delete backup-20260102T030405Z-node-a.db
  podman-etcd backup delete s3:bucket/site-12/backup-20260102T030405Z-node-b.db --yes";

/// Delete backups. One taken by hand without --keep is deleted in no other way
#[derive(clap::Args)]
#[command(after_help = DELETE)]
struct Delete {
    /// A backup as `backup list` shows it, or only its name
    #[arg(required = true, value_name = "BACKUP")]
    files: Vec<PathBuf>,
    #[command(flatten)]
    change: Change,
}

impl Backup {
    pub fn run(self) -> Outcome {
        match self.command {
            Some(Command::List(list)) => list.run(),
            Some(Command::Archive(Archive { scheduled: true, change })) => {
                change.run_for_timer(archive::Archive::default(), Reach::default())
            }
            Some(Command::Archive(it)) => it.change.run(archive::Archive::default(), Reach::default()),
            Some(Command::Keygen(it)) => {
                Change::plain(it.dry_run, it.layout).run(keygen::Keygen::new(it.file), Reach::default())
            }
            Some(Command::Verify(it)) if it.archive => it.change.run(proof::VerifyArchive::default(), Reach::default()),
            Some(Command::Verify(it)) => it.change.run(verify::Verify::new(it.file), Reach::default()),
            Some(Command::Delete(it)) => it.change.run(delete::Delete::new(it.files), Reach::default()),
            None => self.change.run(backup::Backup::new(self.to, self.keep, self.scheduled), Reach::default()),
        }
    }
}

/// When a duration that begins now ends.
fn end_of(text: &str) -> Result<Timestamp, &'static str> {
    let span = text.trim().to_ascii_lowercase().parse::<Span>().ok().filter(|span| span.is_positive());
    // systemd reads 6M as months, and as minutes the backup would be gone within the hour.
    if text.trim().strip_suffix('M').is_some_and(|number| number.trim().parse::<u32>().is_ok()) {
        return Err("write min for minutes, or mo for months");
    }
    let end = span.and_then(|span| Timestamp::now().to_zoned_datetime(TimeZone::UTC).checked_add(span).ok());
    end.map(|end| end.timestamp()).ok_or("it takes a number and a unit, such as 12h, 30d or 6mo")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_duration_is_read_as_people_type_it_and_never_guessed() {
        let minutes = |text| end_of(text).map(|end| (end.as_second() - Timestamp::now().as_second() + 30) / 60);
        for (text, wanted) in [("90min", 90), ("1h30m", 90), (" 2 Days ", 2880), ("1w", 10080), ("P1D", 1440)] {
            assert_eq!(minutes(text), Ok(wanted), "{text}");
        }
        assert!(minutes("6mo").unwrap() > 180 * 1440);
        for text in ["30", "0d", "-1d", "1d ago", "6M", "for ever", "19000y"] {
            assert!(minutes(text).is_err(), "{text}");
        }
    }
}
