//! kemtls-quic, set up for a scenario.

use std::sync::Arc;

use anyhow::{Context, Result};
use kemtls_core::{Event, KeyLog, Side};
use kemtls_quic::{Acceptor, Connector, Status};
use quinn_proto::Connection;

use super::{Asked, Ours};
use crate::lab::pki::Pki;
use crate::lab::quic::{Handshake, QuicStack, Settings, in_memory};
use crate::lab::scenario::Scenario;
use crate::lab::sweep::Transport;

pub(crate) struct OursInQuic {
    ours: Ours,
    connector: Connector,
    acceptor: Acceptor,
}

impl OursInQuic {
    pub(crate) fn new(
        scenario: &Scenario,
        pki: &mut Pki,
        key_log: Option<Arc<dyn KeyLog>>,
    ) -> Result<Self> {
        let build = || -> Result<Self> {
            let (ours, first) = Ours::configure(scenario, Transport::Quic, pki, key_log)?;
            let connector = Connector::new(ours.client.clone())?;
            if let Some(first) = first {
                let first = Self::with(first, connector.clone())?;
                let outcome = in_memory::round_trips(&first, &Settings::usual()?, false);
                outcome.context("the first handshake failed")?;
            }
            Self::with(ours, connector.early_data(scenario.early_data))
        };
        build().with_context(|| format!("cannot set up {scenario} in QUIC"))
    }

    fn with(ours: Ours, connector: Connector) -> Result<Self> {
        Ok(Self {
            acceptor: Acceptor::new(ours.server.clone())?,
            connector,
            ours,
        })
    }

    /// With each end's events handed to `watcher`.
    pub(crate) fn watched(
        self,
        watcher: impl Fn(Side, &Event<'_>) + Send + Sync + 'static,
    ) -> Self {
        Self {
            ours: self.ours.watched(watcher),
            ..self
        }
    }

    fn handshake(&self, status: Status) -> Box<dyn Handshake> {
        Box::new(Followed(status, self.ours.asked.clone()))
    }
}

impl QuicStack for OursInQuic {
    fn server_name(&self) -> String {
        self.ours.server_name.to_str().into_owned()
    }

    fn client(&self) -> Result<(quinn_proto::ClientConfig, Box<dyn Handshake>)> {
        let (config, status) = self.connector.prepare(self.ours.options(Side::Client));
        Ok((config, self.handshake(status)))
    }

    fn server(&self) -> Result<(quinn_proto::ServerConfig, Box<dyn Handshake>)> {
        let (config, status) = self.acceptor.prepare(self.ours.options(Side::Server));
        Ok((config, self.handshake(status)))
    }

    fn before_work(&self, side: Side) {
        self.ours.asked.charge(side);
    }
}

struct Followed(Status, Arc<Asked>);

impl Handshake for Followed {
    fn can_write(&self, _: &Connection) -> bool {
        self.0.can_write()
    }

    fn is_confirmed(&self, _: &Connection) -> bool {
        self.0.is_confirmed()
    }

    fn check_outcome(&self, _: &Connection) -> Result<()> {
        self.1.check(&self.0.summary(), self.0.is_confirmed())
    }
}
