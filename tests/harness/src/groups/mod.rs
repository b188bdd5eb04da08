//! Consumer groups: real members, what the broker says of them, and the checks of their history.

mod history;
mod members;
mod view;

pub use history::{Breach, Event, GroupHistory, Partition};
pub use members::{GroupLibrary, Member, Members};
pub use view::{GroupView, offset_fetch, offsets_in};

pub use crate::hosts::Host;
