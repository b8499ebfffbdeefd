//! The end that takes plaintext connections, and protects them.

use std::sync::Arc;

use kem_certs::pki_types::ServerName;
use kemtls_core::{ClientConfig, SessionCache};
use kemtls_tokio::{Connector, Stream};

use super::metrics::Stage;
use super::opening::{Facts, Failed, Opening};
use super::settings;
use super::socket::{Address, Socket};
use super::targets::{Target, Targets};
use crate::shared::failure::{Failure, offer_behind};
use crate::shared::leaf::Witness;
use crate::shared::settings::{CommonSettings, Connections, FileSet};

pub(super) struct Client {
    config: ClientConfig,
    /// Without one, each target goes by its host.
    server_name: Option<ServerName<'static>>,
    targets: Targets,
}

impl Client {
    pub(super) fn load(
        end: &settings::Client,
        common: &CommonSettings,
    ) -> Result<(Self, FileSet), Failure> {
        let (mut builder, files) = end.client.load(common, Connections::Many)?;
        // A pin goes before any ticket for good, so asking for tickets would be waste.
        // The cache starts empty, as a ticket would go on presenting the replaced certificate.
        if !end.no_tickets && end.client.pin.is_none() {
            builder = builder.sessions(Arc::new(SessionCache::default()));
        }
        let client = Self {
            config: builder.build()?,
            server_name: end.client.servername.clone(),
            targets: Targets::new(&end.target),
        };
        Ok((client, files))
    }

    /// Nothing has been read from `plain` yet, so a failed handshake too leads to the next target.
    pub(super) async fn open<'a>(
        &'a self,
        plain: Socket,
        opening: &mut Opening<'a>,
    ) -> Result<(Stream<Socket>, Socket), Failed> {
        let (first, last) = self.targets.in_order();
        for target in first {
            match self.try_target(target, opening).await {
                Ok(stream) => return Ok((stream, plain)),
                Err(failed) => opening.record_failover(&failed),
            }
            opening.facts = Facts::default();
        }
        Ok((self.try_target(last, opening).await?, plain))
    }

    async fn try_target<'a>(
        &'a self,
        target: &'a Target,
        opening: &mut Opening<'a>,
    ) -> Result<Stream<Socket>, Failed> {
        let result = self.reach(&target.address, opening).await;
        let error = result.as_ref().err().map(|(_, error)| error);
        target.note(error);
        opening.facts.mismatch = error.and_then(|error| offer_behind(error, &self.config));
        result
    }

    async fn reach<'a>(
        &'a self,
        target: &'a Address,
        opening: &mut Opening<'a>,
    ) -> Result<Stream<Socket>, Failed> {
        let name = match (&self.server_name, target) {
            (Some(name), _) => name,
            (None, Address::Tcp(target)) => &target.host,
            (None, Address::Unix(_)) => unreachable!("the settings were checked"),
        };
        let (end, witness) = (opening.end, Witness::default());
        let connector =
            Connector::new(self.config.clone()).timeout(end.settings.common.handshake_timeout);
        let started = opening.connect(target).await.and_then(|socket| {
            let started = connector.start(name.clone(), socket, opening.options(&witness));
            started.map_err(|error| (Stage::Handshake, error))
        });
        let mut stream = started.inspect_err(|(_, error)| end.reporter.record_unstarted(error))?;
        opening
            .handshake(&mut stream, witness, |_, _| Ok(()))
            .await?;
        Ok(stream)
    }
}
