//! Real fence agents, and the simulated BMCs through which they switch the lab's nodes.

use super::{A, ANNEX, BOTH, Cluster, Node};
use anyhow::Result;

const PROGRAMS: [(&str, &str); 4] = [
    ("/usr/local/bin/bmc-power", include_str!("../../node/bmc-power")),
    ("/usr/local/bin/bmc-ipmi", include_str!("../../node/bmc-ipmi")),
    ("/usr/local/bin/bmc-redfish", include_str!("../../node/bmc-redfish")),
    ("/usr/local/bin/redfish-notice", include_str!("../../node/redfish-notice")),
];

#[derive(Clone, Copy, Debug)]
pub enum Bmc {
    Redfish,
    Ipmi,
}

impl Bmc {
    fn port(self, node: Node) -> usize {
        node as usize + if let Bmc::Redfish = self { 8000 } else { 623 }
    }

    fn unit(self, node: Node) -> String {
        format!("{self:?}-{node:?}")
    }

    /// The fence agent and its parameters.
    fn device(self, node: Node) -> String {
        let agent = match self {
            Bmc::Redfish => "fence_redfish ssl_insecure=1 systems_uri=/redfish/v1/Systems/node",
            Bmc::Ipmi => "fence_ipmilan lanplus=1 cipher=3",
        };
        format!("{agent} ip={ANNEX} ipport={} username=admin password=secret", self.port(node))
    }
}

impl Cluster {
    /// Starts a node's BMC, and waits until its fence agent gets an answer.
    pub fn start_bmc(&self, bmc: Bmc, node: Node) -> Result<()> {
        self.start_annex()?;
        PROGRAMS.into_iter().try_for_each(|(path, text)| self.rack.annex.write(path, text, 0o755))?;
        let (program, name) = (format!("bmc-{bmc:?}").to_lowercase(), self.name(node));
        self.note(format!("the {bmc:?} BMC of {name} starts"));
        self.on_annex(&format!(
            "systemd-run --collect -u {} {program} {name} {ANNEX} {}",
            bmc.unit(node),
            bmc.port(node)
        ))?;
        let ask = format!("set -- {}; printf '%s\\n' action=monitor \"${{@:2}}\" | $1", bmc.device(node));
        let asker = if self.machine(A).is_on() { A } else { A.peer() };
        self.eventually("the BMC to answer", || self.run(asker, &ask).map(drop))
    }

    pub fn stop_bmc(&self, bmc: Bmc, node: Node) -> Result<()> {
        self.note(format!("the {bmc:?} BMC of {} dies", self.name(node)));
        self.on_annex(&format!("systemctl stop {}", bmc.unit(node))).map(drop)
    }

    /// Starts a BMC, and makes a fence device of it.
    pub fn add_device(&self, id: &str, bmc: Bmc, node: Node, options: &str) -> Result<()> {
        self.start_bmc(bmc, node)?;
        let (device, name) = (bmc.device(node), self.name(node));
        self.step(A, &format!("pcs stonith create {id} {device} pcmk_host_list={name} {options}")).map(drop)
    }

    /// Puts real agents in the place of `fence-A` and `fence-B`, with OpenShift's delays.
    pub fn fence_by(&self, bmc: Bmc) -> Result<()> {
        self.step(A, "pcs stonith delete fence-A fence-B --force")?;
        for (node, delay) in BOTH.into_iter().zip([10, 1]) {
            self.add_device(&format!("fence-{node:?}"), bmc, node, &format!("pcmk_delay_base={delay}s"))?;
        }
        self.step(A, "crm_resource --wait").map(drop)
    }
}
