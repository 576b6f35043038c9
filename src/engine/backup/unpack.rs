//! Takes a snapshot out of a gzip or zip file. Such a file is known by its content, whatever its name.

use std::fs::File;
use std::io::{self, BufReader, Read, Seek, Write};
use std::path::{Path, PathBuf};

use flate2::read::MultiGzDecoder;
use zip::ZipArchive;

use super::source::is_openshifts;
use crate::engine::failure::Failure;
use crate::files::{self, failed_to};
use crate::input::quote;
use crate::sys::etcd::database::{Database, Flaw};

const GZIP: &[u8] = &[0x1f, 0x8b];
const ZIP: &[u8] = b"PK\x03\x04";
/// Where a tar file has its magic word, and that word.
const TAR: (usize, &[u8]) = (257, b"ustar");
const HEAD: u64 = 512;
const PIECE: u64 = 8 << 20;

/// The name that a file had before it was packed.
pub fn plain_name(path: &Path) -> PathBuf {
    let is_packed =
        path.extension().is_some_and(|it| ["gz", "zip"].iter().any(|ending| it.eq_ignore_ascii_case(ending)));
    if is_packed { path.with_extension("") } else { path.into() }
}

/// Writes the snapshot into `folder` and gives its path, or `None` for a file that is not packed. `has_written` hears
/// how many bytes there are so far, and can end the work.
pub fn into(
    folder: &Path,
    path: &Path,
    has_written: &mut dyn FnMut(u64) -> Result<(), Failure>,
) -> Result<Option<PathBuf>, Failure> {
    let bad = |error: io::Error| blame(path, error);
    let (mut file, _) = files::open_regular(path).map_err(|error| Flaw::from(error).of(path))?;
    let head = head_of(&mut file).and_then(|head| file.rewind().map(|()| head)).map_err(bad)?;
    let target = folder.join(path.file_name().unwrap_or_default());
    if head.starts_with(GZIP) {
        write(path, &mut MultiGzDecoder::new(file), &target, has_written)?;
    } else if head.starts_with(ZIP) {
        let mut archive = ZipArchive::new(BufReader::new(file)).map_err(|error| bad(error.into()))?;
        let index = snapshot_among(&mut archive).map_err(bad)?;
        write(path, &mut archive.by_index(index).map_err(|error| bad(error.into()))?, &target, has_written)?;
    } else {
        return Ok(None);
    }
    Ok(Some(target))
}

/// The index of the archive's only database, or the newest if all are from OpenShift's `cluster-backup.sh`.
fn snapshot_among(archive: &mut ZipArchive<impl Read + Seek>) -> io::Result<usize> {
    let mut found = Vec::new();
    for index in 0..archive.len() {
        let mut entry = archive.by_index(index)?;
        if Database::begins(&head_of(&mut entry)?) {
            found.push((files::name_of(Path::new(entry.name())).to_string(), index));
        }
    }
    found.sort();
    match &found[..] {
        [] => Err(io::Error::other("it holds no etcd snapshot")),
        [(one, _), (other, _), ..] if !found.iter().all(|(name, _)| is_openshifts(name.as_ref())) => {
            Err(io::Error::other(format!(
                "it holds several snapshots, such as {} and {}; unzip it, and name one",
                quote(one),
                quote(other)
            )))
        }
        [.., (_, index)] => Ok(*index),
    }
}

fn write(
    packed: &Path,
    content: &mut dyn Read,
    target: &Path,
    has_written: &mut dyn FnMut(u64) -> Result<(), Failure>,
) -> Result<(), Failure> {
    let mut piece = head_of(content).map_err(|error| blame(packed, error))?;
    if !Database::begins(&piece) {
        let is_tar = piece.get(TAR.0..).is_some_and(|rest| rest.starts_with(TAR.1));
        let tar = || Flaw::Packed("it holds a tar archive; extract that, and name the snapshot".into());
        return Err(if is_tar { tar() } else { Flaw::Foreign }.of(packed).into());
    }
    files::make_private_folder(files::folder_of(target))?;
    let (mut file, mut done) = (File::create(target).map_err(failed_to("create", target))?, 0);
    while !piece.is_empty() {
        file.write_all(&piece).and_then(|()| file.sync_data()).map_err(failed_to("write", target))?;
        done += piece.len() as u64;
        has_written(done)?;
        piece.clear();
        content.take(PIECE).read_to_end(&mut piece).map_err(|error| blame(packed, error))?;
    }
    Ok(())
}

fn head_of(content: &mut dyn Read) -> io::Result<Vec<u8>> {
    let mut head = Vec::new();
    content.take(HEAD).read_to_end(&mut head).map(|_| head)
}

/// Blames an error on the packed file, unless it is the system's own. Only such an error may pass.
fn blame(path: &Path, error: io::Error) -> Failure {
    if error.raw_os_error().is_some() { error.into() } else { Flaw::Packed(error.to_string()) }.of(path).into()
}

#[cfg(test)]
mod tests {
    use std::fs;

    use flate2::write::GzEncoder;
    use zip::write::{SimpleFileOptions, ZipWriter};

    use super::*;

    /// It begins as a database does.
    fn snapshot(filling: u8) -> Vec<u8> {
        [&[0; 16][..], &0xED0C_DAED_u32.to_ne_bytes(), &[filling; 5000]].concat()
    }

    fn gzip(content: &[u8]) -> Vec<u8> {
        let mut encoder = GzEncoder::new(Vec::new(), Default::default());
        encoder.write_all(content).and_then(|()| encoder.finish()).unwrap()
    }

    fn zip(entries: &[(&str, &[u8])]) -> Vec<u8> {
        let mut writer = ZipWriter::new(io::Cursor::new(Vec::new()));
        for (name, content) in entries {
            writer.start_file(*name, SimpleFileOptions::default()).unwrap();
            writer.write_all(content).unwrap();
        }
        writer.finish().unwrap().into_inner()
    }

    fn unpacked(content: &[u8]) -> Result<Option<Vec<u8>>, String> {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("file.db");
        fs::write(&path, content).unwrap();
        let outcome = into(&folder.path().join("out"), &path, &mut |_| Ok(()));
        outcome.map(|path| path.map(|path| fs::read(path).unwrap())).map_err(|failure| failure.to_string())
    }

    #[test]
    fn a_snapshot_comes_out_as_it_went_in() {
        let (old, new) = (snapshot(1), snapshot(2));
        assert_eq!(unpacked(&new), Ok(None));
        for packed in [
            gzip(&new),
            [gzip(&new[..9]), gzip(&new[9..])].concat(),
            zip(&[("__MACOSX/._etcd.db", b"resource fork"), ("../Monday/etcd.db", &new), ("notes.txt", b"")]),
            zip(&[("b/snapshot_2026-02-01.db", &new), ("b/snapshot_2026-01-01.db", &old)]),
        ] {
            assert_eq!(unpacked(&packed), Ok(Some(new.clone())));
        }
    }

    #[test]
    fn what_is_damaged_ambiguous_or_something_else_is_refused_with_its_cause() {
        let (good, tar) = (snapshot(1), [&[0; 257][..], b"ustar"].concat());
        let cut = |bytes: Vec<u8>| bytes[..bytes.len() - 6].to_vec();
        for (packed, words) in [
            (cut(gzip(&good)), "cannot be unpacked"),
            (cut(zip(&[("a.db", &good)])), "cannot be unpacked"),
            (gzip(b"kind: Pod"), "is not an etcd snapshot"),
            (gzip(&tar), "tar archive"),
            (zip(&[("notes.txt", b"")]), "no etcd snapshot"),
            (zip(&[("a.db", &good), ("b.db", &good)]), "several snapshots"),
        ] {
            let message = unpacked(&packed).unwrap_err();
            assert!(message.starts_with("file.db: ") && message.contains(words), "{message}");
        }
    }
}
