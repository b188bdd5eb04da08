//! The callers at a controller listener who have not yet shown who they are.
//!
//! Their number is bounded, or strangers could take all memory and descriptors. Nobody waits for a
//! place, so strangers who stall cannot keep a node out either.

use std::cell::RefCell;
use std::collections::{BTreeMap, VecDeque};
use std::net::IpAddr;

use futures::FutureExt;
use futures::channel::oneshot;

use crate::types::limits::MAX_UNKNOWN_CALLERS;

/// The oldest comes first.
#[derive(Default)]
pub struct Lobby(RefCell<VecDeque<(IpAddr, oneshot::Sender<()>)>>);

impl Lobby {
    /// The caller has a place until the future is dropped. It resolves if the caller must make way.
    pub fn enter(&self, address: IpAddr) -> impl Future<Output = ()> + use<> {
        let mut callers = self.0.borrow_mut();
        callers.retain(|(_, place)| !place.is_canceled());
        if callers.len() >= MAX_UNKNOWN_CALLERS {
            let mut counts = BTreeMap::<_, usize>::new();
            callers.iter().for_each(|&(address, _)| *counts.entry(address).or_default() += 1);
            let most = counts.values().max();
            let oldest = callers.iter().position(|(address, _)| counts.get(address) == most);
            callers.remove(oldest.expect("some address has the most"));
        }
        let (place, lost) = oneshot::channel();
        callers.push_back((address, place));
        lost.map(drop)
    }
}
