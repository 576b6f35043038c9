//! What a fence device proves, how long it is held back, and how long it takes.

pub mod allowance;
pub mod command;
pub mod delays;
pub mod device;
pub mod duration;
pub mod gate;
pub mod key;
pub mod outage;
pub mod power;
pub mod readings;
pub mod route;
pub mod switch_on;
pub mod totem;
