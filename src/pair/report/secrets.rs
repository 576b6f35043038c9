//! Keeps secrets out of a report. A CIB can hold one under any name, so only what is known to be harmless is shown.

use std::cmp::Reverse;

use crate::config::params::PARAMETERS;
use crate::sys::pacemaker::cib::Cib;
use crate::sys::pacemaker::xml::Element;

const REMOVED: &str = "[removed]";
/// Not among these: the digests in the status section, from which a password can be guessed.
const HARMLESS: &str = "id uname class provider type name interval timeout role on-fail rsc node score with-rsc first \
                        then kind target index devices";
/// This agent's parameters that take any words at all.
pub const FREE_TEXT: [&str; 4] = ["run_opts", "run_cmd", "run_cmd_opts", "monitor_cmd"];
const TELLING: [&str; 7] = ["pass", "secret", "token", "key", "community", "auth", "credential"];
/// Removing a shorter word everywhere would only spoil the logs, and show what it is.
const SHORTEST: usize = 4;

/// Values to remove wherever a log repeats them.
pub struct Secrets(Vec<String>);

impl Secrets {
    pub fn of(cib: Option<&Cib>) -> Secrets {
        let is_telling = |name: &str| TELLING.iter().any(|word| name.to_lowercase().contains(word));
        let pairs = cib.map(|cib| cib.0.all("nvpair")).unwrap_or_default();
        let mut values = Vec::new();
        for (name, value) in pairs.into_iter().filter_map(|pair| pair.get("name").zip(pair.get("value"))) {
            if FREE_TEXT.contains(&name) {
                let settings =
                    value.split_whitespace().filter_map(|word| word.trim_start_matches("--env=").split_once('='));
                values.extend(settings.filter(|(name, _)| is_telling(name)).map(|(_, value)| value));
            } else if is_telling(name) && !is_own(name) {
                values.push(value);
            }
        }
        values.retain(|value| value.len() >= SHORTEST && !matches!(*value, "true" | "false"));
        values.sort_by_key(|value| Reverse(value.len()));
        Secrets(values.into_iter().map(str::to_owned).collect())
    }

    pub fn scrub(&self, text: &str) -> String {
        self.0.iter().fold(text.into(), |text, secret| text.replace(secret, REMOVED))
    }
}

fn is_own(name: &str) -> bool {
    PARAMETERS.iter().any(|parameter| parameter.name == name) && !FREE_TEXT.contains(&name)
}

/// The configuration as an indented list, without the parameters of other agents and of alerts.
pub fn outline(cib: &Cib) -> String {
    let mut text = String::new();
    cib.0.at("configuration").into_iter().for_each(|section| describe(section, 0, Shown::All, &mut text));
    text
}

#[derive(Clone, Copy, PartialEq)]
enum Shown {
    All,
    OwnParameters,
    PacemakerParameters,
}

fn describe(element: &Element, depth: usize, shown: Shown, text: &mut String) {
    let mut words = vec![format!("{}{}", "  ".repeat(depth), element.name)];
    match (element.name.as_str(), element.get("name")) {
        ("nvpair", Some(name)) => {
            let is_harmless = match shown {
                Shown::All => true,
                Shown::OwnParameters => is_own(name),
                Shown::PacemakerParameters => name.starts_with("pcmk_") || name == "delay",
            };
            words.push(format!("{name}={}", element.get("value").filter(|_| is_harmless).unwrap_or(REMOVED)));
        }
        _ => words.extend(HARMLESS.split_whitespace().filter_map(|key| Some(format!("{key}={}", element.get(key)?)))),
    }
    *text += &(words.join(" ") + "\n");
    for child in &element.children {
        let shown = match (element.name.as_str(), child.name.as_str()) {
            ("alert" | "recipient", _) => Shown::PacemakerParameters,
            ("node", _) => shown,
            (_, "instance_attributes") if element.has("type", "podman-etcd") => Shown::OwnParameters,
            (_, "instance_attributes") => Shown::PacemakerParameters,
            _ => shown,
        };
        describe(child, depth + 1, shown, text);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const CIB: &str = "<cib><configuration><nodes><node uname='a'><instance_attributes>
        <nvpair name='standby' value='on'/></instance_attributes></node></nodes><resources>
        <primitive class='stonith' type='fence_redfish'><instance_attributes><nvpair name='password' value='HIDE-1'/>
          <nvpair name='odd' value='HIDE-2'/><nvpair name='pcmk_delay_base' value='10s'/></instance_attributes></primitive>
        <primitive type='podman-etcd'><instance_attributes><nvpair name='key_file' value='/p/a.key'/>
          <nvpair name='run_opts' value='--env=TOKEN=HIDE-3 --creds HIDE-4'/></instance_attributes></primitive>
        <bundle><podman options='HIDE-5'/></bundle></resources>
        <alerts><alert><recipient value='https://HIDE-6'/></alert></alerts></configuration>
        <status><lrm_rsc_op op-digest='HIDE-7'/></status></cib>";

    #[test]
    fn the_outline_shows_only_what_is_known_to_be_harmless() {
        let text = outline(&Cib::parse(CIB).unwrap());
        assert!(!text.contains("HIDE"), "{text}");
        for kept in ["standby=on", "type=fence_redfish", "password=[removed]", "pcmk_delay_base=10s", "=/p/a.key"] {
            assert!(text.contains(kept), "{text}");
        }
    }

    #[test]
    fn a_password_that_a_log_repeats_is_removed() {
        let secrets = Secrets::of(Some(&Cib::parse(CIB).unwrap()));
        assert_eq!(secrets.scrub("-p HIDE-1, TOKEN=HIDE-3, /p/a.key"), "-p [removed], TOKEN=[removed], /p/a.key");
    }
}
