//! Any `backup.yaml` is refused, or keeps at least one backup in a folder that is named from the root.
#![no_main]

use libfuzzer_sys::fuzz_target;
use podman_etcd::config::backup::Settings;
use podman_etcd::config::params::Params;

fuzz_target!(|text: &[u8]| {
    let file = tempfile::NamedTempFile::new_in("/dev/shm").unwrap();
    std::fs::write(&file, text).unwrap();
    if let Ok(settings) = Settings::read(file.path(), &Params::lenient(&|_| None)) {
        assert!(settings.folder.is_absolute() && settings.retention.last > 0);
    }
});
