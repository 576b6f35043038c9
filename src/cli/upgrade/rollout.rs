//! The three changes to the CIB that make an upgrade, and the waits between them.
//!
//! Pacemaker restarts an instance whose own parameters change. So a rule gives one node the image, the common value then
//! gives it to the other, and taking the rule away changes nothing.

use std::time::{Duration, Instant};

use rules::commands::upgrade::{check_outcome, has_settled, trouble};
use rules::screen::{Pair, Verdict};
use rules::state::advice::{Advice, word};

use super::try_image;
use crate::cli::error::Error;
use crate::cli::progress::{Patience, Progress};
use crate::cli::site::{PATIENCE, Site};
use crate::cli::{leadership, order};
use crate::deadline::{Deadline, secs};
use crate::sys::pacemaker::edit;

/// How long the first node may report trouble, in all, before the image counts as failed.
const TROUBLE: Duration = secs(15);

pub struct Rollout<'a> {
    pub site: &'a Site,
    /// The ID of the common value, and that value as the command found it.
    pub setting: &'a str,
    pub common: &'a str,
    pub image: &'a str,
    pub progress: Progress,
    pub patience: &'a Patience,
}

impl Rollout<'_> {
    pub fn begin(&mut self, first: &str) -> Result<(), Error> {
        leadership::take_from(self.site, first, &mut self.progress)?;
        if let Some(why) = self.progress.ended() {
            return self.cut_short(why);
        }
        edit::set_pilot(&self.site.resource.id, first, self.image, Deadline::after(PATIENCE))?;
        self.after_first(first)
    }

    pub fn after_first(&mut self, first: &str) -> Result<(), Error> {
        let version = try_image(self.site, self.image, self.progress.deadline)?;
        let (site, image, mut troubled, mut last) = (self.site, self.image, Duration::ZERO, Instant::now());
        self.progress.renew(self.patience);
        let outcome = self.progress.wait(|progress| {
            let pair = look(site);
            progress.show(30, &format!("replacing {first}: {}", Verdict::of(&pair).summary));
            let (concern, since_last) = (trouble(&pair, first), std::mem::replace(&mut last, Instant::now()).elapsed());
            troubled += concern.as_ref().map_or(Duration::ZERO, |_| since_last);
            let failed = concern.filter(|_| troubled >= TROUBLE).map(|concern| Err(concern.why));
            has_settled(&pair, &[first], image).then(|| check_outcome(&pair, first, version)).or(failed)
        });
        let why = match outcome {
            Ok(Ok(())) => {
                for second in site.pair().into_iter().filter(|node| *node != first) {
                    leadership::take_from(site, second, &mut self.progress)?;
                }
                edit::set_value(self.setting, self.image, Deadline::after(PATIENCE))?;
                return self.after_second();
            }
            Ok(Err(why)) => why,
            Err(why) if self.progress.deadline.has_passed() => format!("{why} before {first} had rejoined"),
            Err(why) => return self.cut_short(why),
        };
        self.progress.interject(&format!("Going back: {}", crate::log::one_line(&why)));
        self.go_back()?;
        Err(Error::Unfinished(format!("the image failed, and both members run the old one again: {why}"), None))
    }

    pub fn after_second(&mut self) -> Result<(), Error> {
        self.await_both(self.image, "replacing the second member")?;
        Ok(edit::remove_pilot(&self.site.resource.id, Deadline::after(PATIENCE))?)
    }

    pub fn go_back(&mut self) -> Result<(), Error> {
        edit::remove_pilot(&self.site.resource.id, Deadline::after(PATIENCE))?;
        self.await_both(self.common, "going back to the old image")
    }

    fn await_both(&mut self, image: &str, stage: &str) -> Result<(), Error> {
        let site = self.site;
        self.progress.renew(self.patience);
        let rested = self.progress.wait(|progress| {
            let pair = look(site);
            progress.show(65, &format!("{stage}: {}", Verdict::of(&pair).summary));
            has_settled(&pair, &site.pair(), image).then_some(())
        });
        rested.or_else(|why| self.cut_short(why))
    }

    fn cut_short(&self, why: &str) -> Result<(), Error> {
        let again = Advice::run(format!("podman-etcd upgrade {}", word(self.image)));
        Err(Error::Unfinished(why.into(), Some(again.after("See `podman-etcd status`. To go on from here:"))))
    }
}

/// With the parameters as they are now.
fn look(site: &Site) -> Pair {
    site.afresh().map_or_else(|_| order::look(site), |site| order::look(&site))
}
