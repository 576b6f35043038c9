//! `witness set`. Every run plans afresh from the CIB and the store, so it also finishes or mends an earlier one.

use std::path::PathBuf;

use rules::fencing::command::command;
use rules::fencing::device::Device;
use rules::fencing::route::Route;
use rules::health::{Pair, WitnessState};
use rules::ops::next::Next;
use rules::ops::witness::{Sight, Step, check_set, next_to_set, risks};
use rules::ops::{Lines, Plan, refuse};
use rules::state::advice::Advice;
use rules::state::attributes::Attribute;
use rules::state::witness::{ChainId, Entry};

use super::{change_here, requires, try_here};
use crate::config::witness::{Choice, Credentials, Place, Setting};
use crate::deadline::{Deadline, secs};
use crate::engine::witness;
use crate::error::Error;
use crate::ops::peer::{Peer, Request};
use crate::ops::{Earlier, JournalOf, Operation, Proposal, Run};
use crate::pair::instance::{Instance, PATIENCE, SLOW_NODE};
use crate::pair::witness::{NOTHING, choice, requires_nothing, set_again};
use crate::sys::pacemaker::key::SetKey;
use crate::sys::pacemaker::{self, attributes};
use crate::sys::witness::WitnessError;
use crate::sys::{boot_unit, gate, host};

pub struct Set {
    place: Place,
    credentials: Option<PathBuf>,
    /// The ID of the chain to begin, if one must be.
    new_chain: ChainId,
    /// What the last plan gives each node.
    setting: Option<Setting>,
}

impl Set {
    pub fn new(place: Place, credentials: Option<PathBuf>) -> Set {
        Set { place, credentials, new_chain: ChainId(host::random()), setting: None }
    }

    /// The plan of `setup --witness`, which sets the witness once the pair is redundant.
    pub fn plan_for_new_pair(&self, peer: &Peer) -> Result<Lines, Error> {
        if self.given_credentials()?.is_none() && matches!(self.place, Place::Bucket(_)) {
            return refuse("an S3 store needs --credentials", None);
        }
        if let Some(why) = peer.unreached() {
            let later =
                set_again(&self.place).after("Leave --witness out. Once the pair is set up, run this on each node:");
            return refuse(format!("--witness needs ssh to {}, and {why}", peer.node), later);
        }
        let what =
            format!("{}, with booting alone, requires={NOTHING} and a gate before each fence device", self.place);
        Ok([("Witness", what)].into_iter().chain(risks(gate::can_be_linked(), true)).collect())
    }

    fn given_credentials(&self) -> Result<Option<Credentials>, Error> {
        match (&self.place, &self.credentials) {
            (Place::Folder(_), Some(_)) => refuse("a folder takes no credentials", None),
            (_, path) => {
                path.as_deref().map(Credentials::read).transpose().or_else(|why| refuse(why.to_string(), None))
            }
        }
    }

    fn wanted(&self, instance: &Instance) -> Result<Setting, Error> {
        let (cib, store) = (instance.live_cib()?, instance.agent(Deadline::after(PATIENCE)).store);
        let stored = store.witness().ok().flatten().filter(|it| it.place == self.place).and_then(|it| it.credentials);
        let credentials = self.given_credentials()?.or(stored);
        if credentials.is_none() && matches!(self.place, Place::Bucket(_)) {
            return refuse("an S3 store needs credentials", set_again(&self.place));
        }
        let routes = Route::both(cib, &instance.pair());
        let has_gate = cib.is_gate(&pacemaker::gate::id(&instance.resource.id)) || can_be_gated(instance, &routes)?;
        let defers = routes.filter(|_| !has_gate).and_then(|routes| {
            let [one, other] = routes.map(|route| (route.span(false).least, route.node));
            (one.0 != other.0).then(|| one.min(other).1.into())
        });
        let mut setting = Setting { place: self.place.clone(), chain: self.new_chain, credentials, has_gate, defers };
        let Some(chosen) = choice(instance).filter(|it| it.place == self.place) else { return Ok(setting) };
        let known = Setting { chain: chosen.chain, ..setting.clone() };
        let chain = witness::chain(&known, &instance.node, Deadline::after(secs(10)));
        let stance = store.stance().ok().flatten().filter(|it| it.chain == chosen.chain);
        match witness::end(chain, stance) {
            Ok(end) if !end.rewritten => setting = known,
            // A node that has never seen the chain may only be looking in another folder of the same name.
            Ok(_) | Err(WitnessError::Missing(_) | WitnessError::Format(..) | WitnessError::Misplaced(_))
                if stance.is_some() => {}
            Err(WitnessError::File(_)) if stance.is_some() && self.is_folder_gone() => {}
            outcome => {
                let why = outcome.err().map(|why| why.to_string()).unwrap_or_default();
                let anew = Advice::run("podman-etcd witness remove").after("Mend that. Or, to begin anew:");
                return refuse(format!("this node cannot use the pair's chain in {}: {why}", self.place), anew);
            }
        }
        Ok(setting)
    }

    fn is_folder_gone(&self) -> bool {
        matches!(&self.place, Place::Folder(path) if crate::files::is_absent(path))
    }

    fn planned(&self) -> Result<&Setting, Error> {
        self.setting.as_ref().ok_or(Error::LookAgain)
    }

    fn begin_chain(&self, setting: &Setting, node: &str) -> Result<(), Error> {
        let chain = witness::chain(setting, node, Deadline::after(secs(15)));
        let begin = || {
            if let Place::Folder(path) = &setting.place {
                crate::sys::witness::make_folder(path)?;
            }
            chain.create(0, Entry::Begun, 0).map(drop)
        };
        begin().or_else(|why| refuse(format!("{} cannot be the witness: {why}", setting.place), None))
    }
}

/// Behind the gate, Pacemaker asks a device for an off and an on in place of a reboot.
fn can_be_gated(instance: &Instance, routes: &Option<[Route; 2]>) -> Result<bool, Error> {
    // OpenShift's operator deletes every fence device that it has not made.
    let is_allowed = instance.params.plain.is_some() && gate::can_be_linked() && !instance.live_cib()?.is_opt_in();
    let Some(routes) = routes.as_ref().filter(|it| is_allowed && it.iter().all(|it| it.power_level().is_some())) else {
        return Ok(false);
    };
    for Device { id, agent, parameters, .. } in routes.iter().flat_map(Route::devices) {
        let method = parameters.get("method").map(String::as_str);
        if !pacemaker::fencing::reboots_in_halves(agent, method, Deadline::after(SLOW_NODE))? {
            return Ok(false);
        }
        if let (Some(time), None) = (parameters.get("pcmk_reboot_timeout"), parameters.get("pcmk_off_timeout")) {
            let give = command(["pcs", "stonith", "update", id, &format!("pcmk_off_timeout={time}")]);
            let why = format!("{id} would be asked for an off in place of a reboot, and has no timeout for that");
            return refuse(why, Advice::run(give));
        }
    }
    Ok(true)
}

/// A share that only this node lacks looks like a store that was lost.
fn check_new_chain(pair: &Pair, old: &Choice) -> Result<(), Error> {
    match pair.facts.peer_active().and_then(|it| it.witness).is_some_and(|it| it.chain == old.chain && it.reaches) {
        true => {
            let why = format!("this node cannot use the pair's chain in {}, and its peer still can", old.place);
            let hint = "Mount the share here. If the files are lost, try again once this says `suspended` on the peer:";
            refuse(why, Advice::see("podman-etcd witness").after(hint))
        }
        false => Ok(()),
    }
}

/// What Pacemaker lacks.
fn settings(instance: &Instance, setting: &Setting) -> Result<Lines, Error> {
    let (cib, id, mut lines) = (instance.live_cib()?, &instance.resource.id, Lines::new());
    if instance.params.plain.is_some() && !requires_nothing(cib, id) {
        lines.push(("Sets", format!("requires={NOTHING} on {id}, so that it can start beside a dead fence device")));
    }
    if setting.has_gate && !cib.has_gate(id, &instance.pair()) {
        let gate = pacemaker::gate::id(id);
        lines.push(("Adds", format!("{gate} before each fence device, so that the loser of a split does not fence")));
        lines.push(("Changes", "each reboot by a fence device into an off and an on".into()));
    }
    Ok(lines)
}

impl Operation for Set {
    type Goal = ChainId;
    type Step = Step;
    const NAME: &str = "witness set";

    fn arguments(&self) -> Vec<String> {
        let credentials = self.credentials.iter().map(|path| format!("--credentials={}", crate::ops::absolute(path)));
        [self.place.to_string()].into_iter().chain(credentials).collect()
    }

    fn question(&self) -> Option<String> {
        Some("Give the pair this witness?".into())
    }

    fn plan(&mut self, run: &mut Run, earlier: Option<&Earlier<Self>>) -> Result<Proposal<ChainId>, Error> {
        let (pair, instance) = (run.look()?, run.known()?);
        let setting = self.wanted(&instance)?;
        let (store, changes) = (run.agent()?.store, settings(&instance, &setting)?);
        let is_installed = witness::is_installed(&store, &setting);
        // A run that was cut short may have given a new key to this node alone.
        let is_whole = is_installed && changes.is_empty() && earlier.is_none();
        if is_whole && WitnessState::of(&pair.facts) == WitnessState::Armed {
            return Ok(Proposal::Nothing("The pair has this witness already, and it is armed.".into()));
        }
        check_set(&pair)?;
        if let Some(old) = choice(&instance).filter(|old| old.place == self.place && old.chain != setting.chain) {
            check_new_chain(&pair, &old)?;
        }
        let mut plan = Plan::default();
        plan.push(match (setting.chain == self.new_chain, choice(&instance)) {
            (false, _) => ("Witness", format!("{}, with the chain that the pair has there", self.place)),
            (true, None) => ("Witness", format!("{}, with a new chain", self.place)),
            (true, Some(old)) => {
                ("Witness", format!("{}, with a new chain in place of that in {}", self.place, old.place))
            }
        });
        plan.extend(
            setting
                .credentials
                .iter()
                .map(|it| ("Stores", format!("the key for {}, in a file for root alone", it.endpoint))),
        );
        plan.extend(
            (!boot_unit::is_enabled())
                .then(|| ("Turns on", "booting alone, for a node that the witness shows to be current".into())),
        );
        plan.extend(changes.into_iter().chain(risks(setting.has_gate, pair.plain)));
        plan.extend(run.mapped_peer()?.map(|peer| match peer.unreached() {
            None => ("Nodes", format!("{}, and then {} over ssh", instance.node, peer.node)),
            Some(why) => ("Nodes", format!("{}; you run it on {} too, as {why}", instance.node, peer.node)),
        }));
        let chain = self.setting.insert(setting).chain;
        Ok(Proposal::Begin(plan, chain))
    }

    fn next(&mut self, run: &mut Run, journal: &JournalOf<Self>) -> Result<Next<Step>, Error> {
        let (pair, reaches_peer) = (run.look()?, run.mapped_peer()?.is_some_and(|peer| peer.unreached().is_none()));
        let (chain, there) = (journal.goal, set_again(&self.place).on(&pair.facts.peer.name));
        Ok(next_to_set(journal, Sight { pair: &pair, chain, is_known: chain != self.new_chain, reaches_peer, there }))
    }

    fn act(&mut self, run: &mut Run, _: &ChainId, step: &Step) -> Result<(), Error> {
        let (instance, setting, soon) = (run.instance()?, self.planned()?, Deadline::after(3 * PATIENCE));
        let (resource, peer) = (instance.resource.id.clone(), run.mapped_peer()?.filter(|it| it.unreached().is_none()));
        let ask = |run: &mut Run, request| {
            peer.iter().try_for_each(|it| run.beside(|deadline| it.request(&request, deadline)))
        };
        match step {
            Step::Try => {
                if setting.chain == self.new_chain {
                    self.begin_chain(setting, &instance.node)?;
                }
                run.beside(|_| try_here(setting, &instance.node))?;
                ask(run, Request::TryWitness(setting.clone()))
            }
            Step::Announce => {
                let choice = Choice { chain: setting.chain, place: setting.place.clone() };
                Ok(attributes::write(&resource, &instance.node, &(Attribute::Witness, Some(choice.to_string())), soon)?)
            }
            Step::Own => change_here(&instance, Some(setting)),
            Step::Peers => ask(run, Request::ChangeWitness { resource, setting: Some(setting.clone()) }),
            Step::Pacemaker => {
                let (cib, pair) = (instance.live_cib()?, instance.pair());
                if let Some(routes) = Route::both(cib, &pair).filter(|_| setting.has_gate) {
                    pacemaker::gate::add(cib, &resource, &routes, soon)?;
                }
                Ok(instance.params.plain.iter().try_for_each(|_| requires(&instance).set(Some(NOTHING), soon))?)
            }
        }
    }
}
