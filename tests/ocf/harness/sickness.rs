//! What can be wrong with a program or a file.

use std::fs::{self, File};

use nix::sys::stat::Mode;
use nix::unistd::mkfifo;

use super::Host;

/// The script `fake` acts on these names.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fault {
    /// With a child that hangs too.
    Hang,
    Fail,
    /// And exits 0.
    Garbage,
    Flood,
}

impl Fault {
    pub const ALL: [Fault; 4] = [Fault::Hang, Fault::Fail, Fault::Garbage, Fault::Flood];
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Damage {
    Fifo,
    Huge,
    Folder,
    Garbage,
}

impl Host {
    pub fn afflict(&self, program: &str, fault: Fault) {
        self.write(&format!("fake/fault/{program}"), format!("{fault:?}\n"));
    }

    pub fn cure(&self, program: &str) {
        self.remove(&format!("fake/fault/{program}"));
    }

    pub fn damage(&self, file: &str, damage: Damage) {
        let path = self.path(file);
        self.remove(file);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        match damage {
            Damage::Fifo => mkfifo(&path, Mode::S_IRWXU).unwrap(),
            // Sparse, so it takes no room.
            Damage::Huge => File::create(path).unwrap().set_len(64 << 30).unwrap(),
            Damage::Folder => fs::create_dir(path).unwrap(),
            Damage::Garbage => fs::write(path, b"{\"version\":1,\"\xff\x1b[2J: [[[\0").unwrap(),
        }
    }
}
