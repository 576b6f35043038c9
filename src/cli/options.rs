//! Options that several commands share.

#[derive(clap::Args)]
pub struct Target {
    /// The Pacemaker resource, if the cluster has several of this agent
    #[arg(long, value_name = "ID")]
    pub resource: Option<String>,
}
