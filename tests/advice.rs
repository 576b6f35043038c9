//! Every command that the code can advise, and that none of them only reads.
//!
//! Advice is often put together far from `Advice::run`, and the fixes of `doctor` become `Next` lines too. So this goes
//! by the strings in the source: each that begins with a program's name must be listed here, or be in `Advice::see`.

use std::collections::BTreeSet;
use std::path::Path;

use syn::punctuated::Punctuated;
use syn::visit::{self, Visit};
use syn::{Attribute, Expr, ExprArray, ExprCall, ExprLit, Item, Lit, LitStr, Macro, Token};
use walkdir::WalkDir;

/// How each advised command begins.
const CHANGES: &[&str] = &[
    "{user} add",
    "{} member remove",
    "corosync-cfgtool -R",
    "crm_attribute --node",
    "dnf upgrade",
    "firewall-cmd --add-port",
    "fuser --kill",
    "install -D",
    "ip address add",
    "ln -sf",
    "mkdir",
    "mount -o remount,rw",
    "mv",
    "oc create",
    "pcs cluster node remove",
    "pcs cluster start",
    "pcs cluster stop",
    "pcs constraint delete",
    "pcs constraint location",
    "pcs host auth",
    "pcs node standby",
    "pcs node unmaintenance",
    "pcs node unstandby",
    "pcs property set",
    "pcs quorum unblock",
    "pcs resource cleanup",
    "pcs resource clone",
    "pcs resource create",
    "pcs resource enable",
    "pcs resource manage",
    "pcs resource meta",
    "pcs resource refresh",
    "pcs resource update",
    "pcs stonith cleanup",
    "pcs stonith confirm",
    "pcs stonith create",
    "pcs stonith enable",
    "pcs stonith level add",
    "pcs stonith level delete",
    "pcs stonith update",
    "pkill",
    "podman exec",
    "podman pull",
    "podman rename",
    "podman-etcd backup",
    "podman-etcd certs client",
    "podman-etcd certs install",
    "podman-etcd certs renew",
    "podman-etcd certs rotate-ca",
    "podman-etcd defrag",
    "podman-etcd drill",
    "podman-etcd init",
    "podman-etcd install",
    "podman-etcd rejoin",
    "podman-etcd replace",
    "podman-etcd restart",
    "podman-etcd restore",
    "podman-etcd seed",
    "podman-etcd setup",
    "podman-etcd tune",
    "podman-etcd upgrade",
    "podman-etcd witness remove",
    "podman-etcd witness set",
    "podman-etcd {command}",
    "scp",
    "sed -i",
    "systemctl enable",
    "systemctl restart",
    "systemctl unmask",
    "timedatectl set-ntp",
    "vi",
];

/// Words with which a command changes nothing, wherever they stand in it. `backup verify` marks a damaged copy.
const READS: &str = "--dry-run --help --query --version can-stop config doctor explain get history info inspect list \
                     logs ps show status";

/// Programs that only read, whatever follows.
const READERS: &str = "cat crm_mon crm_simulate crm_verify df du findmnt grep journalctl ls ss ssh";

/// Whole strings that begin with a program's name, and are no command.
const PROSE: &[&str] = &[
    "podman-etcd ",
    "podman-etcd 0.1.",
    "podman-etcd {}\n",
    "podman cibadmin crm_mon crm_attribute attrd_updater crm_simulate",
];

/// The functions whose command is printed as a `See` line.
const SHOWS: &[&str] = &["Advice::see", "unfinished"];

/// A string, and whether it was seen to go straight into `Advice::run`.
#[derive(Default)]
struct Strings {
    found: Vec<(String, bool)>,
    is_advised: bool,
}

fn is_for_tests(attribute: &Attribute) -> bool {
    attribute.meta.require_list().is_ok_and(|list| list.path.is_ident("cfg") && list.tokens.to_string() == "test")
}

impl<'a> Visit<'a> for Strings {
    fn visit_attribute(&mut self, _: &'a Attribute) {}

    fn visit_item(&mut self, item: &'a Item) {
        if !matches!(item, Item::Mod(module) if module.attrs.iter().any(is_for_tests)) {
            visit::visit_item(self, item);
        }
    }

    fn visit_expr_call(&mut self, call: &'a ExprCall) {
        let Expr::Path(function) = &*call.func else { return visit::visit_expr_call(self, call) };
        let name = Vec::from_iter(function.path.segments.iter().map(|it| it.ident.to_string())).join("::");
        if !SHOWS.iter().any(|it| name.ends_with(it)) {
            self.is_advised = name.ends_with("Advice::run") && matches!(call.args[0], Expr::Lit(_) | Expr::Macro(_));
            visit::visit_expr_call(self, call);
        }
    }

    /// A command may be given word by word.
    fn visit_expr_array(&mut self, array: &'a ExprArray) {
        let word = |element: &Expr| match element {
            Expr::Lit(ExprLit { lit: Lit::Str(text), .. }) => Some(text.value()).filter(|it| !it.contains(' ')),
            _ => None,
        };
        self.found.push((Vec::from_iter(array.elems.iter().map_while(word)).join(" "), false));
        visit::visit_expr_array(self, array);
    }

    fn visit_macro(&mut self, call: &'a Macro) {
        for argument in &call.parse_body_with(Punctuated::<Expr, Token![,]>::parse_terminated).unwrap_or_default() {
            Visit::visit_expr(self, argument);
        }
    }

    fn visit_lit_str(&mut self, text: &'a LitStr) {
        self.found.push((text.value(), std::mem::take(&mut self.is_advised)));
    }
}

fn is_among(words: &str, word: &str) -> bool {
    words.split(' ').any(|it| it == word)
}

fn program(command: &str) -> Option<&str> {
    command.split_once(' ').map(|(program, _)| program).filter(|program| !program.starts_with('{'))
}

fn commands_in(source: &str) -> Vec<String> {
    let mut strings = Strings::default();
    strings.visit_file(&syn::parse_file(source).unwrap());
    let is_known = |name: &str| is_among(READERS, name) || CHANGES.iter().any(|it| it.split(' ').next() == Some(name));
    let is_command = |text: &str| program(text).is_some_and(is_known) && !PROSE.contains(&text);
    strings.found.into_iter().filter(|(text, is_advised)| *is_advised || is_command(text)).map(|it| it.0).collect()
}

/// Each command, with its file.
fn advised() -> BTreeSet<(String, String)> {
    let root = Path::new(env!("CARGO_MANIFEST_DIR"));
    let files = ["src", "crates/rules/src"].into_iter().flat_map(|folder| WalkDir::new(root.join(folder)));
    let names = files.map(|file| file.unwrap().path().strip_prefix(root).unwrap().display().to_string());
    let shipped = names.filter(|name| name.ends_with(".rs") && !name.contains("/test") && !name.contains("real_"));
    let commands = |name: String| {
        let source = std::fs::read_to_string(root.join(&name)).unwrap();
        commands_in(&source).into_iter().map(move |command| (command, name.clone()))
    };
    shipped.flat_map(commands).collect()
}

fn only_reads(command: &str) -> bool {
    program(command).is_some_and(|it| is_among(READERS, it)) || command.split(' ').any(|word| is_among(READS, word))
}

#[test]
fn no_advised_command_only_reads() {
    let reading = Vec::from_iter(advised().into_iter().filter(|(command, _)| only_reads(command)));
    assert!(reading.is_empty(), "give a cure, or use Advice::see: {reading:#?}");
}

#[test]
fn the_list_is_whole() {
    let advised = advised();
    let unlisted = Vec::from_iter(advised.iter().filter(|(it, _)| !CHANGES.iter().any(|start| it.starts_with(start))));
    assert!(unlisted.is_empty(), "list these, if they change the state: {unlisted:#?}");
    let unused = Vec::from_iter(CHANGES.iter().filter(|start| !advised.iter().any(|(it, _)| it.starts_with(*start))));
    assert!(unused.is_empty(), "nothing advises these: {unused:#?}");
}

#[test]
fn a_command_that_reads_is_found_wherever_it_is_put_together() {
    let source = r#"fn advise() {
        let far = format!("podman logs {name}");
        [Advice::run(far), Advice::run("dmesg"), Advice::see("pcs status"), fix("journalctl -u x"), quote(["pcs", "config", id])]
    }"#;
    let found = commands_in(source);
    assert_eq!(found, ["podman logs {name}", "dmesg", "journalctl -u x", "pcs config"]);
    assert!(only_reads(&found[0]) && only_reads(&found[2]) && !only_reads("pcs stonith confirm b"));
}
