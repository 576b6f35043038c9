//! Finds the blocks of a PEM file. OpenSSL's own reader would take a file that is cut inside a BEGIN line for whole.

use std::path::Path;

use encoding_rs::UTF_8;
use openssl::base64;
use openssl::x509::X509;

use super::{CertError, Problem};
use crate::input::{self, BadFile};

pub const MAX_BYTES: usize = 1024 * 1024;
const BEGIN: &str = "-----BEGIN ";
const END: &str = "-----END ";
const BOM: &[u8] = "\u{feff}".as_bytes();
const DASHES: &str = "-----";

/// One block of a PEM file. It has no `Debug`, since it may hold a key.
pub struct Block {
    pub label: String,
    pub line: usize,
    /// What makes Go pass over this block, if anything.
    pub hidden_by: Option<&'static str>,
    body: String,
}

impl Block {
    pub fn is_certificate(&self) -> bool {
        self.label == "CERTIFICATE"
    }

    pub fn is_encrypted(&self) -> bool {
        self.label.starts_with("ENCRYPTED") || self.body.starts_with("Proc-Type:")
    }

    pub fn check_visible(&self) -> Result<(), Problem> {
        self.hidden_by.map_or(Ok(()), |cause| Err(Problem::Hidden(self.line, cause)))
    }

    /// The block as text, which is the same for equal blocks, however their lines are broken.
    pub fn text(&self) -> String {
        format!("{} {}", self.label, self.body)
    }

    pub fn decode<T, E>(&self, from_der: impl FnOnce(&[u8]) -> Result<T, E>) -> Result<T, Problem> {
        let der = base64::decode_block(&self.body).ok();
        der.and_then(|der| from_der(&der).ok()).ok_or(Problem::Damaged(self.line))
    }
}

/// Hands a file's blocks to `interpret`, and names the file in any error.
pub fn read<T>(path: &Path, interpret: impl FnOnce(&[Block]) -> Result<T, Problem>) -> Result<T, CertError> {
    let read = || interpret(&blocks(&input::read(path, MAX_BYTES)?.ok_or(Problem::Missing)?)?);
    read().map_err(|problem| BadFile::new(path, problem))
}

/// The certificates among the blocks, in order: at least one.
pub fn certificates(blocks: &[Block]) -> Result<Vec<X509>, Problem> {
    let blocks = blocks.iter().filter(|block| block.is_certificate());
    let certificates = blocks.map(|block| block.decode(X509::from_der)).collect::<Result<Vec<_>, _>>()?;
    if certificates.is_empty() { Err(Problem::NoCertificate) } else { Ok(certificates) }
}

/// The blocks of a file. Text between them is comment, in any encoding.
pub fn blocks(bytes: &[u8]) -> Result<Vec<Block>, Problem> {
    let (text, encoding, _) = UTF_8.decode(bytes);
    let (mut blocks, mut open) = (Vec::new(), None::<Block>);
    let mut lines = (1..).zip(text.split('\n')).peekable();
    while let Some((number, whole_line)) = lines.next() {
        // Joining files leaves their byte order marks in the middle.
        let line = whole_line.trim_start_matches('\u{feff}').trim();
        let hidden_by = match whole_line.strip_suffix('\r').unwrap_or(whole_line) {
            _ if encoding != UTF_8 => Some("UTF-16"),
            raw if raw.starts_with('\u{feff}') || (number == 1 && bytes.starts_with(BOM)) => Some("a byte order mark"),
            raw if raw.contains(|c: char| c.is_whitespace() && !" \t\r".contains(c)) => Some("an unusual space"),
            raw if line.starts_with(DASHES) && !raw.starts_with(DASHES) => Some("indentation"),
            raw if line.starts_with(DASHES) && raw.contains('\r') => Some("a stray CR"),
            _ => None,
        };
        if let Some(block) = &mut open {
            block.hidden_by = block.hidden_by.or(hidden_by);
        }
        match open.as_mut() {
            Some(block) if label(line, END) == Some(&block.label) => blocks.extend(open.take()),
            Some(block) if line.starts_with(DASHES) => return Err(Problem::CutOff(block.line)),
            Some(block) => block.body.extend(line.split_whitespace()),
            None if line.contains("-\r") && line.contains(BEGIN) => return Err(Problem::CarriageReturns),
            None => match label(line, BEGIN) {
                Some(label) => open = Some(Block { label: label.into(), line: number, hidden_by, body: String::new() }),
                None if is_remnant(line, lines.peek().is_none()) => return Err(Problem::CutOff(number)),
                None => {}
            },
        }
    }
    open.map_or(Ok(blocks), |block| Err(Problem::CutOff(block.line)))
}

/// The blocks of `text`, or an error if etcd would pass over one.
pub fn visible_blocks(text: &str) -> Result<Vec<Block>, Problem> {
    let all = blocks(text.as_bytes())?;
    all.iter().try_for_each(Block::check_visible).map(|()| all)
}

fn label<'a>(line: &'a str, marker: &str) -> Option<&'a str> {
    line.strip_prefix(marker)?.strip_suffix(DASHES)
}

/// Whether a line outside any block shows that one has lost its start, or was never written to its end.
fn is_remnant(line: &str, ends_file: bool) -> bool {
    let begins_marker = ends_file && !line.is_empty() && BEGIN.starts_with(line);
    // A file that was extended but not filled before a power cut ends in zeros.
    begins_marker || line.starts_with(BEGIN) || line.starts_with(END) || line.ends_with('\0')
}
