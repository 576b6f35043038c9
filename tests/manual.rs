//! The manual's links lead somewhere, and its commands exist. The lab's theme `manual` runs them.

use std::fs;
use std::path::{Path, PathBuf};

use assert_cmd::Command;
use pulldown_cmark::{CodeBlockKind, Event, Options, Parser, Tag, TagEnd};

fn pages() -> Vec<PathBuf> {
    let root = Path::new(env!("CARGO_MANIFEST_DIR"));
    let files = [root.into(), root.join("docs")].into_iter().flat_map(|folder: PathBuf| fs::read_dir(folder).unwrap());
    files.map(|file| file.unwrap().path()).filter(|path| path.extension().is_some_and(|it| it == "md")).collect()
}

#[derive(Default)]
struct Page {
    anchors: Vec<String>,
    links: Vec<String>,
    /// Each code span, and each line of a block of commands.
    code: Vec<String>,
}

impl Page {
    fn read(path: &Path) -> Page {
        let (mut page, mut heading, mut is_script) = (Page::default(), None::<String>, false);
        for event in Parser::new_ext(&fs::read_to_string(path).unwrap(), Options::ENABLE_TABLES) {
            if let (Event::Text(text) | Event::Code(text), Some(heading)) = (&event, &mut heading) {
                heading.push_str(text);
            }
            match event {
                Event::Start(Tag::Heading { .. }) => heading = Some(String::new()),
                Event::End(TagEnd::Heading(_)) => page.anchors.extend(heading.take().as_deref().map(anchor)),
                Event::Start(Tag::Link { dest_url, .. } | Tag::Image { dest_url, .. }) => {
                    page.links.push(dest_url.into())
                }
                Event::Start(Tag::CodeBlock(CodeBlockKind::Fenced(kind))) => {
                    is_script = matches!(&*kind, "sh" | "bash")
                }
                Event::End(TagEnd::CodeBlock) => is_script = false,
                Event::Text(text) if is_script => page.code.extend(text.lines().map(String::from)),
                Event::Code(text) => page.code.push(text.into()),
                _ => {}
            }
        }
        page
    }
}

/// As GitHub makes it.
fn anchor(heading: &str) -> String {
    heading.to_lowercase().replace(' ', "-").replace(|c: char| !c.is_alphanumeric() && !"-_".contains(c), "")
}

fn leads_somewhere(from: &Path, link: &str) -> bool {
    let (file, anchor) = link.split_once('#').unwrap_or((link, ""));
    let path = if file.is_empty() { from.into() } else { from.with_file_name(file) };
    path.exists() && (anchor.is_empty() || Page::read(&path).anchors.iter().any(|it| it == anchor))
}

#[test]
fn every_link_leads_to_a_file_and_a_heading() {
    let (mut broken, mut count) = (Vec::new(), 0);
    for path in pages() {
        for link in Page::read(&path).links.iter().filter(|link| !link.starts_with("https://")) {
            count += 1;
            if !leads_somewhere(&path, link) {
                broken.push(format!("{}: {link}", path.display()));
            }
        }
    }
    assert!(count > 100 && broken.is_empty(), "{broken:#?}");
}

#[test]
fn every_file_of_the_source_that_is_named_exists() {
    let is_source = |code: &String| {
        let is_path = !code.contains([' ', '*']) && !code.ends_with("/COMMIT");
        is_path && ["src/", "crates/", "tests/", "packaging/", "ocf/", "docs/"].iter().any(|it| code.starts_with(it))
    };
    let named = pages().into_iter().flat_map(|path| Page::read(&path).code).filter(is_source);
    let gone = Vec::from_iter(named.filter(|path| !Path::new(env!("CARGO_MANIFEST_DIR")).join(path).exists()));
    assert!(gone.is_empty(), "{gone:?}");
}

#[test]
fn every_alert_links_to_its_own_section() {
    let (rules, from) = (include_str!("../ocf/alerts.yml"), Path::new(env!("CARGO_MANIFEST_DIR")).join("docs/alerts"));
    let alerts = Vec::from_iter(rules.split("- alert: ").skip(1));
    assert!(alerts.len() > 10);
    for alert in alerts {
        let link = format!("monitoring.md#{}", anchor(alert.lines().next().unwrap()));
        assert!(alert.contains(&format!("/{link}\n")) && leads_somewhere(&from, &link), "{link}");
    }
}

/// `--help` comes last, so the program reads every other argument and then does nothing.
#[test]
fn the_program_knows_every_command_and_option_that_is_named() {
    let (mut unknown, mut count) = (Vec::new(), 0);
    for code in pages().iter().flat_map(|path| Page::read(path).code) {
        let Some(words) = code.strip_prefix("podman-etcd ").and_then(shlex::split) else { continue };
        let words = Vec::from_iter(words.into_iter().take_while(|word| !["&&", "|", ">"].contains(&word.as_str())));
        if ["COMMAND", "meta-data", "usage"].contains(&words[0].as_str()) {
            continue;
        }
        count += 1;
        let output = Command::new(env!("CARGO_BIN_EXE_podman-etcd")).args(&words).arg("--help").output().unwrap();
        let error = String::from_utf8_lossy(&output.stderr);
        // A word in capitals is for the reader to fill in.
        let is_blank =
            |word: &String| *word == word.to_uppercase() && error.contains(&format!("invalid value '{word}'"));
        if !output.status.success() && !words.iter().any(is_blank) {
            unknown.push(format!("{code}: {error}"));
        }
    }
    assert!(count > 100 && unknown.is_empty(), "{unknown:#?}");
}
