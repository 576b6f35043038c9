//! The orders that a node's data descends from. A disk image keeps the order that stood when it was taken, and only
//! the peer can tell that this order has been carried out since.

use serde::{Deserialize, Serialize};

/// The numbers of the orders, which are random. The newest is first, and zeros fill the rest.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Orders(pub [u32; 4]);

impl Orders {
    pub fn is_empty(&self) -> bool {
        self.0[0] == 0
    }

    pub fn with(mut self, newest: u32) -> Orders {
        if !self.0.contains(&newest) && newest != 0 {
            self.0.rotate_right(1);
            self.0[0] = newest;
        }
        self
    }

    /// These orders, and after them as many of the others as there is room for.
    pub fn and(mut self, others: Orders) -> Orders {
        for other in others.0 {
            if let Some(free) = self.0.iter().position(|known| *known == 0).filter(|_| !self.0.contains(&other)) {
                self.0[free] = other;
            }
        }
        self
    }

    pub fn know_newest_of(self, others: Orders) -> bool {
        !others.is_empty() && self.0.contains(&others.0[0])
    }
}
