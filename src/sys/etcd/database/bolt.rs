//! Reads the entries of a bbolt file. The crates that could do so load or map all of it, and trust what they find.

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
/// etcd takes no request that is larger.
const MOST_VALUE_BYTES: u32 = 32 << 20;

pub struct Bolt {
    file: File,
    page_size: u64,
    pages: u64,
    root: u64,
}

/// Where a bucket's top page begins. That of a small bucket lies inside its parent's.
#[derive(Clone, Copy)]
pub struct Bucket(u64);

/// Where a value is.
#[derive(Clone, Copy)]
pub struct Place {
    at: u64,
    bytes: u32,
}

struct Entry {
    key: Vec<u8>,
    value: Place,
}

/// What a page holds.
enum Element {
    /// A page further down, with its first key.
    Child(Vec<u8>, u64),
    Leaf(Entry),
}

/// The entries of a bucket from one key on, in order. It holds only the pages on the way down to the next.
pub struct Walk<'a> {
    bolt: &'a Bolt,
    from: Vec<u8>,
    /// What is still to visit, with the next at the end.
    ahead: Vec<Element>,
    visited: u64,
}

impl Iterator for Walk<'_> {
    type Item = Result<(Vec<u8>, Place), Flaw>;

    fn next(&mut self) -> Option<Self::Item> {
        loop {
            let page = match self.ahead.pop()? {
                Element::Leaf(entry) if entry.key < self.from => continue,
                Element::Leaf(entry) => return Some(Ok((entry.key, entry.value))),
                Element::Child(..) if matches!(self.ahead.last(), Some(Element::Child(next, _)) if *next <= self.from) =>
                {
                    continue;
                }
                Element::Child(_, page) => page,
            };
            self.visited += 1;
            let is_sound = self.visited <= self.bolt.pages && self.ahead.len() < MOST_ENTRIES;
            match if is_sound { self.bolt.elements(page, false) } else { Err(tangled()) } {
                Ok(elements) => self.ahead.extend(elements.into_iter().rev()),
                Err(flaw) => {
                    self.ahead.clear();
                    return Some(Err(flaw));
                }
            }
        }
    }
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
        Ok(Some(Bucket(match u64_in(&self.bytes(entry.value.at, 8)?, 0) {
            0 => entry.value.at + 16,
            root => self.page(root)?,
        })))
    }

    pub fn get(&self, bucket: Bucket, key: &[u8]) -> Result<Option<Vec<u8>>, Flaw> {
        self.find(bucket, key)?.map(|entry| self.bytes(entry.value.at, entry.value.bytes)).transpose()
    }

    pub fn keys(&self, bucket: Bucket) -> Result<Vec<Vec<u8>>, Flaw> {
        Ok(self.entries(bucket, false)?.into_iter().map(|entry| entry.key).collect())
    }

    pub fn last_key(&self, bucket: Bucket) -> Result<Option<Vec<u8>>, Flaw> {
        Ok(self.entries(bucket, true)?.pop().map(|entry| entry.key))
    }

    pub fn walk(&self, bucket: Bucket, from: Vec<u8>) -> Walk<'_> {
        Walk { bolt: self, from, ahead: vec![Element::Child(Vec::new(), bucket.0)], visited: 0 }
    }

    pub fn value(&self, place: Place) -> Result<Vec<u8>, Flaw> {
        self.read(place.at, place.bytes, MOST_VALUE_BYTES)
    }

    fn find(&self, bucket: Bucket, key: &[u8]) -> Result<Option<Entry>, Flaw> {
        Ok(self.entries(bucket, false)?.into_iter().find(|entry| entry.key == key))
    }

    fn entries(&self, bucket: Bucket, only_last: bool) -> Result<Vec<Entry>, Flaw> {
        let (mut pages, mut entries, mut visited) = (vec![bucket.0], Vec::new(), 0);
        while let Some(&page) = pages.get(visited) {
            visited += 1;
            for element in self.elements(page, only_last)? {
                match element {
                    Element::Child(_, page) if pages.len() < MOST_PAGES => pages.push(page),
                    Element::Leaf(entry) if entries.len() < MOST_ENTRIES => entries.push(entry),
                    _ => return Err(tangled()),
                }
            }
        }
        Ok(entries)
    }

    fn elements(&self, page: u64, only_last: bool) -> Result<Vec<Element>, Flaw> {
        let header = self.bytes(page, PAGE_HEADER as u32)?;
        let [kind, count] = [8, 10].map(|at| u16::from_ne_bytes([header[at], header[at + 1]]));
        if !matches!(kind, BRANCH | LEAF) {
            return Err(tangled());
        }
        let element = |index: u16| {
            let at = page + PAGE_HEADER + ELEMENT * u64::from(index);
            let element = self.bytes(at, ELEMENT as u32)?;
            // A leaf's element begins with its flags.
            let [position, key_bytes] = [0, 4].map(|at| u32_in(&element, if kind == LEAF { at + 4 } else { at }));
            let key_at = at + u64::from(position);
            // The name of a user or a role can be long.
            let key = self.bytes(key_at, key_bytes.min(MOST_BYTES))?;
            Ok(match kind {
                LEAF => Element::Leaf(Entry {
                    key,
                    value: Place { at: key_at + u64::from(key_bytes), bytes: u32_in(&element, 12) },
                }),
                _ => Element::Child(key, self.page(u64_in(&element, 8))?),
            })
        };
        (if only_last { count.saturating_sub(1) } else { 0 }..count).map(element).collect()
    }

    fn page(&self, number: u64) -> Result<u64, Flaw> {
        if number < self.pages { Ok(number * self.page_size) } else { Err(tangled()) }
    }

    fn bytes(&self, at: u64, length: u32) -> Result<Vec<u8>, Flaw> {
        self.read(at, length, MOST_BYTES)
    }

    fn read(&self, at: u64, length: u32, limit: u32) -> Result<Vec<u8>, Flaw> {
        if length > limit || at + u64::from(length) > self.used_bytes() {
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
