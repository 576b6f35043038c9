//! Works out the membership as etcd does when it applies the log.
//!
//! etcd logs a change first and judges it later, partly by facts that a log may lack: peer URLs and removals from
//! before a snapshot, and the configured number of learners. In doubt a voter counts, since too few voters could let
//! a member believe that it is alone.

use std::collections::BTreeMap;

use prost::Message;
use prost::bytes::Bytes;
use serde::Deserialize;

use super::MemberDetails;
use super::error::Damage;
use super::wire::{Announcement, ConfChange, ConfState, Entry};
use rules::state::log::{MemberId, Roster};

const MAX_MEMBERS: usize = 1024;
/// The most removals that are remembered. Beyond this, old ones are forgotten.
const MAX_REMOVED: usize = 1 << 16;
/// Longer JSON is not parsed, and longer normal entries are not searched for a name.
const MAX_DETAILS_BYTES: usize = 4096;

#[derive(Clone, Debug)]
pub struct Change {
    member: MemberId,
    action: Action,
    details: MemberDetails,
}

#[derive(Clone, Copy, Debug)]
enum Action {
    AddVoter,
    AddLearner,
    Promote,
    Remove,
    SetUrls,
    Announce,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Context {
    name: Option<String>,
    #[serde(rename = "peerURLs")]
    peer_urls: Option<Vec<String>>,
    #[serde(rename = "isPromote")]
    is_promote: bool,
}

impl Context {
    /// Reads the context of a change. The result is empty if the JSON is unreadable.
    fn parse(json: &[u8]) -> Self {
        Some(json)
            .filter(|json| json.len() <= MAX_DETAILS_BYTES)
            .and_then(|json| serde_json::from_slice(json).ok())
            .unwrap_or_default()
    }
}

impl Change {
    /// What an entry says about a member, if anything.
    pub fn in_entry(entry: Entry) -> Result<Option<Self>, Damage> {
        match entry.kind {
            Entry::NORMAL => Ok(Self::announced(entry.data)),
            // What a state of the first term looks like under the wrong record type.
            Entry::CONF_CHANGE if entry.data.is_empty() => Err(Damage::Undecodable),
            Entry::CONF_CHANGE => Self::proposed(ConfChange::decode(entry.data)?).map(Some),
            number => Err(Damage::UnknownType { what: "entry", number }),
        }
    }

    fn proposed(change: ConfChange) -> Result<Self, Damage> {
        let context = Context::parse(&change.context);
        let action = match change.kind {
            ConfChange::ADD_OR_PROMOTE if context.is_promote => Action::Promote,
            ConfChange::ADD_OR_PROMOTE => Action::AddVoter,
            ConfChange::ADD_LEARNER => Action::AddLearner,
            ConfChange::REMOVE => Action::Remove,
            ConfChange::UPDATE => Action::SetUrls,
            number => return Err(Damage::UnknownType { what: "membership change", number }),
        };
        let name = context.name.filter(|name| !name.is_empty());
        let details = MemberDetails { name, peer_urls: context.peer_urls.unwrap_or_default() };
        Ok(Self { member: MemberId(change.member), action, details })
    }

    fn announced(data: Bytes) -> Option<Self> {
        let request = Announcement::decode(Some(data).filter(|data| data.len() <= MAX_DETAILS_BYTES)?).ok()?;
        let (member, name) = match request.v3 {
            Some(set) => (set.member, set.attributes?.name),
            None => {
                let id = request.v2_path.strip_prefix(b"/0/members/")?.strip_suffix(b"/attributes")?;
                (u64::from_str_radix(str::from_utf8(id).ok()?, 16).ok()?, Context::parse(&request.v2_value).name?)
            }
        };
        let details = MemberDetails { name: Some(name), peer_urls: Vec::new() };
        Some(Self { member: MemberId(member), action: Action::Announce, details })
    }

    /// Roughly the memory that this change holds.
    pub fn weight(&self) -> usize {
        let texts = self.details.name.iter().chain(&self.details.peer_urls);
        size_of::<Self>() + texts.map(|text| size_of::<String>() + text.len()).sum::<usize>()
    }
}

#[derive(Clone, Debug)]
struct Member {
    votes: bool,
    /// The member was certainly added. This is false if etcd may have refused to add it.
    certain: bool,
    details: MemberDetails,
}

#[derive(Clone, Debug)]
pub struct Members {
    own: MemberId,
    listed: BTreeMap<MemberId, Member>,
    /// Learners that etcd seems to have refused. A later sign of life overrules that.
    refused: BTreeMap<MemberId, MemberDetails>,
    /// The removed members, with whether each was certainly a member, which bars its ID for good.
    removed: BTreeMap<MemberId, bool>,
    /// Every change so far was seen, and its outcome is certain.
    exact: bool,
    pub own_removed: bool,
}

impl Members {
    pub fn new(own: MemberId) -> Self {
        let (listed, refused, removed) = Default::default();
        Self { own, listed, refused, removed, exact: true, own_removed: false }
    }

    pub fn roster(&self) -> Roster {
        let ids = |votes| self.listed.iter().filter(|(_, member)| member.votes == votes).map(|(&id, _)| id).collect();
        Roster { voters: ids(true), learners: ids(false) }
    }

    pub fn into_details(self) -> impl Iterator<Item = (MemberId, MemberDetails)> {
        self.listed.into_iter().map(|(id, member)| (id, member.details))
    }

    pub fn note_missed_entries(&mut self) {
        self.exact = false;
    }

    pub fn apply(&mut self, Change { member: id, action, details }: Change) -> Result<(), Damage> {
        let adds = matches!(action, Action::AddVoter | Action::AddLearner);
        self.exact &= !(adds && details.peer_urls.is_empty());
        // `Some(false)` if only a doubtful member has had the ID.
        let id_taken = self.listed.get(&id).map(|member| member.certain).or(self.removed.get(&id).copied());
        let url_taken = self.listed.values().any(|member| share_a_url(&member.details, &details));
        let has_learner = self.listed.values().any(|member| !member.votes);
        match action {
            _ if adds && id_taken == Some(true) => {}
            Action::AddVoter | Action::AddLearner | Action::SetUrls if url_taken && self.exact => {}
            Action::AddVoter => {
                self.listed.insert(id, Member { votes: true, certain: self.exact, details });
            }
            Action::AddLearner if self.listed.contains_key(&id) => {}
            // This log would not exist had etcd refused its owner.
            Action::AddLearner if id != self.own && (id_taken.is_some() || url_taken || has_learner) => {
                self.exact = false;
                self.refused.insert(id, details);
            }
            Action::AddLearner => self.admit_learner(id, details),
            Action::Promote => {
                if let Some(member) = self.alive(id) {
                    member.votes = true;
                }
            }
            Action::Announce => {
                if let Some(member) = self.alive(id) {
                    member.details.name = details.name;
                }
            }
            Action::SetUrls => {
                if let Some(member) = self.listed.get_mut(&id) {
                    member.details.peer_urls = details.peer_urls;
                }
            }
            Action::Remove => {
                self.own_removed |= id == self.own;
                self.refused.remove(&id);
                if let Some(member) = self.listed.remove(&id) {
                    self.remember_removal(id, &member);
                }
            }
        }
        self.check_size()
    }

    /// Takes a snapshot's list, which is what etcd really made of the changes up to it.
    pub fn adopt(&mut self, snapshot: &ConfState) -> Result<(), Damage> {
        let expected = self.roster();
        let mut before = std::mem::take(&mut self.listed);
        for (ids, votes) in [(&snapshot.learners, false), (&snapshot.voters, true)] {
            for id in ids.iter().copied().map(MemberId) {
                let details = before.remove(&id).map(|member| member.details).or_else(|| self.refused.remove(&id));
                self.listed.insert(id, Member { votes, certain: true, details: details.unwrap_or_default() });
                self.removed.remove(&id);
            }
        }
        self.own_removed = (self.own_removed || before.contains_key(&self.own)) && !self.listed.contains_key(&self.own);
        before.into_iter().for_each(|(id, member)| self.remember_removal(id, &member));
        self.refused.clear();
        self.exact &= self.roster() == expected;
        self.check_size()
    }

    /// The member behind a promotion or an announcement, neither of which a refused learner can cause.
    fn alive(&mut self, id: MemberId) -> Option<&mut Member> {
        if let Some(details) = self.refused.remove(&id).filter(|_| !self.listed.contains_key(&id)) {
            self.admit_learner(id, details);
        }
        self.listed.get_mut(&id)
    }

    fn admit_learner(&mut self, id: MemberId, details: MemberDetails) {
        // Members never share a URL, so it was the other learner that etcd refused.
        self.listed.retain(|&other, member| {
            let stays = member.votes || other == self.own || !share_a_url(&member.details, &details);
            if !stays {
                self.refused.insert(other, member.details.clone());
            }
            stays
        });
        self.listed.insert(id, Member { votes: false, certain: self.exact, details });
    }

    fn remember_removal(&mut self, id: MemberId, member: &Member) {
        if self.removed.len() == MAX_REMOVED {
            self.removed.clear();
            self.exact = false;
        }
        self.removed.insert(id, member.certain);
    }

    fn check_size(&self) -> Result<(), Damage> {
        if self.listed.len() > MAX_MEMBERS {
            return Err(Damage::OverLimit { what: "the number of members", limit: MAX_MEMBERS });
        }
        Ok(())
    }
}

fn share_a_url(one: &MemberDetails, other: &MemberDetails) -> bool {
    one.peer_urls.iter().any(|url| other.peer_urls.contains(url))
}
