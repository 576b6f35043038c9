//! What systemd and Pacemaker's alerts run, with nobody at a terminal.

pub mod boot_alone;
pub mod gate;
pub mod switch_on;
