//! Reads a few entries of a bbolt file. The crates that could do so load or map all of it, and trust what they find.

use std::fs::File;
use std::os::unix::fs::FileExt;

use super::Flaw;

const MAGIC: u32 = 0xED0C_DAED;
const PAGE_HEADER: u64 = 16;
const ELEMENT: u64 = 16;
const BRANCH: u16 = 1;
const LEAF: u16 = 2;
/// The most pages that are visited, which is far beyond what the buckets and entries that are read here take.
const MOST_PAGES: usize = 4096;
const MOST_ENTRIES: usize = 1 << 16;
const MOST_BYTES: u32 = 256;

pub struct Bolt {
    file: File,
    page_size: u64,
    pages: u64,
    root: u64,
}

/// Where a bucket's top page begins. That of a small bucket lies inside its parent's.
#[derive(Clone, Copy)]
pub struct Bucket(u64);

struct Entry {
    key: Vec<u8>,
    value_at: u64,
    value_bytes: u32,
}

struct Meta {
    page_size: u64,
    root: u64,
    pages: u64,
    transaction: u64,
}

impl Meta {
    fn at(file: &File, offset: u64) -> Option<Meta> {
        let mut bytes = [0; 64];
        file.read_exact_at(&mut bytes, offset + PAGE_HEADER).ok()?;
        let fnv = |hash: u64, byte: &u8| (hash ^ u64::from(*byte)).wrapping_mul(0x100_0000_01b3);
        let is_sound =
            u32_in(&bytes, 0) == MAGIC && bytes[..56].iter().fold(0xcbf2_9ce4_8422_2325, fnv) == u64_in(&bytes, 56);
        let [root, pages, transaction] = [16, 40, 48].map(|at| u64_in(&bytes, at));
        is_sound.then_some(Meta { page_size: u32_in(&bytes, 8).into(), root, pages, transaction })
    }
}

impl Bolt {
    pub fn open(file: File, size: u64) -> Result<Bolt, Flaw> {
        // There are two, and the second is one page in, for a page of 4 to 64 KiB.
        let second = (12..=16).find_map(|power| Meta::at(&file, 1 << power).filter(|it| it.page_size == 1 << power));
        let newest = [Meta::at(&file, 0), second].into_iter().flatten().max_by_key(|meta| meta.transaction);
        let Meta { page_size, root, pages, .. } = newest.ok_or(if size == 0 { Flaw::Empty } else { Flaw::Foreign })?;
        let bolt = Bolt { file, page_size, pages, root };
        match bolt.used_bytes() {
            wanted if wanted > size => Err(Flaw::Truncated { found: size, wanted }),
            _ => Ok(bolt),
        }
    }

    pub fn used_bytes(&self) -> u64 {
        self.pages.saturating_mul(self.page_size)
    }

    pub fn bucket(&self, name: &[u8]) -> Result<Option<Bucket>, Flaw> {
        let Some(entry) = self.find(Bucket(self.page(self.root)?), name)? else { return Ok(None) };
        Ok(Some(Bucket(match u64_in(&self.bytes(entry.value_at, 8)?, 0) {
            0 => entry.value_at + 16,
            root => self.page(root)?,
        })))
    }

    pub fn get(&self, bucket: Bucket, key: &[u8]) -> Result<Option<Vec<u8>>, Flaw> {
        self.find(bucket, key)?.map(|entry| self.bytes(entry.value_at, entry.value_bytes)).transpose()
    }

    pub fn keys(&self, bucket: Bucket) -> Result<Vec<Vec<u8>>, Flaw> {
        Ok(self.entries(bucket, false)?.into_iter().map(|entry| entry.key).collect())
    }

    pub fn last_key(&self, bucket: Bucket) -> Result<Option<Vec<u8>>, Flaw> {
        Ok(self.entries(bucket, true)?.pop().map(|entry| entry.key))
    }

    fn find(&self, bucket: Bucket, key: &[u8]) -> Result<Option<Entry>, Flaw> {
        Ok(self.entries(bucket, false)?.into_iter().find(|entry| entry.key == key))
    }

    fn entries(&self, bucket: Bucket, only_last: bool) -> Result<Vec<Entry>, Flaw> {
        let (mut pages, mut entries, mut visited) = (vec![bucket.0], Vec::new(), 0);
        while let Some(&page) = pages.get(visited) {
            visited += 1;
            let header = self.bytes(page, PAGE_HEADER as u32)?;
            let [kind, count] = [8, 10].map(|at| u16::from_ne_bytes([header[at], header[at + 1]]));
            for index in if only_last { count.saturating_sub(1) } else { 0 }..count {
                let at = page + PAGE_HEADER + ELEMENT * u64::from(index);
                let element = self.bytes(at, ELEMENT as u32)?;
                match kind {
                    BRANCH if pages.len() < MOST_PAGES => pages.push(self.page(u64_in(&element, 8))?),
                    LEAF if entries.len() < MOST_ENTRIES => {
                        let [position, key_bytes, value_bytes] = [4, 8, 12].map(|at| u32_in(&element, at));
                        let key_at = at + u64::from(position);
                        let key = self.bytes(key_at, key_bytes)?;
                        entries.push(Entry { key, value_at: key_at + u64::from(key_bytes), value_bytes });
                    }
                    _ => return Err(tangled()),
                }
            }
            if !matches!(kind, BRANCH | LEAF) {
                return Err(tangled());
            }
        }
        Ok(entries)
    }

    fn page(&self, number: u64) -> Result<u64, Flaw> {
        if number < self.pages { Ok(number * self.page_size) } else { Err(tangled()) }
    }

    fn bytes(&self, at: u64, length: u32) -> Result<Vec<u8>, Flaw> {
        if length > MOST_BYTES || at + u64::from(length) > self.used_bytes() {
            return Err(tangled());
        }
        let mut bytes = vec![0; length as usize];
        self.file.read_exact_at(&mut bytes, at)?;
        Ok(bytes)
    }
}

pub fn has_magic(head: &[u8]) -> bool {
    head.get(PAGE_HEADER as usize..).is_some_and(|meta| meta.starts_with(&MAGIC.to_ne_bytes()))
}

fn tangled() -> Flaw {
    Flaw::Damaged("its pages do not fit together".into())
}

fn u32_in(bytes: &[u8], at: usize) -> u32 {
    u32::from_ne_bytes(std::array::from_fn(|index| bytes[at + index]))
}

fn u64_in(bytes: &[u8], at: usize) -> u64 {
    u64::from_ne_bytes(std::array::from_fn(|index| bytes[at + index]))
}
