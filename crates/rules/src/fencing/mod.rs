//! What a fence device proves, how long it is held back, and how long it takes.

pub mod allowance;
pub mod delays;
pub mod key;
pub mod power;
pub mod switch_on;
pub mod totem;
