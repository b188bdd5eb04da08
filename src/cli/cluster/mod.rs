//! `hotspool cluster`.

mod retirement;
mod status;

use anyhow::Result;
use clap::Subcommand;

use self::retirement::{Retirement, Stage};
use super::client::Cluster;
use super::output::{Consent, Format};

#[derive(Subcommand)]
pub enum ClusterCommand {
    /// Shows the brokers, the controllers and what is being moved. Exits with 3 if a broker or a
    /// controller is down, or a partition is offline or under-replicated.
    Status,
    /// Has a broker hand over its leaderships, and take none until it is restored.
    Drain(Retirement),
    /// Moves every replica off a broker, so that it can leave for good.
    Decommission(Retirement),
    /// Undoes drain and decommission.
    Restore { broker: i32 },
    /// Forgets a broker that has been stopped for good.
    Unregister {
        broker: i32,
        #[command(flatten)]
        consent: Consent,
    },
}

impl ClusterCommand {
    pub async fn run(self, cluster: &Cluster, format: Format) -> Result<()> {
        match self {
            Self::Status => status::show(cluster, format).await,
            Self::Drain(broker) => broker.run(cluster, Stage::Drained, format).await,
            Self::Decommission(broker) => broker.run(cluster, Stage::Decommissioned, format).await,
            Self::Restore { broker } => retirement::restore(cluster, broker, format).await,
            Self::Unregister { broker, consent } => {
                retirement::unregister(cluster, broker, consent, format).await
            }
        }
    }
}
