//! Any content of a piece is refused, or gives each entry between its two links once.
#![no_main]

use std::io::Write;

use libfuzzer_sys::fuzz_target;
use podman_etcd::sys::etcd::request;
use podman_etcd::sys::store::archive::piece::Reader;

fuzz_target!(|content: &[u8]| {
    // The fuzzer would rarely get past gzip's checksum by itself.
    let mut packer = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::none());
    packer.write_all(content).unwrap();
    let file = packer.finish().unwrap();
    let Ok(mut reader) = Reader::new(&file[..]) else { return };
    let mut index = reader.head.after.index;
    while let Ok(Some(entry)) = reader.next() {
        index += 1;
        assert!(entry.index == index && index <= reader.head.last.index);
        request::kind(&entry);
    }
});
