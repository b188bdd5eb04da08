//! What a Hotspool process promises when it, its machine or its disk fails. These tests need root.

mod crashes;
mod damage;
mod full_disk;
mod full_disk_clients;
mod ledger;
mod load;

use std::path::Path;

use harness::{Hotspool, HotspoolBuilder};

fn broker_in(data: &Path) -> HotspoolBuilder {
    Hotspool::builder(env!("CARGO_BIN_EXE_hotspool"), data)
}
