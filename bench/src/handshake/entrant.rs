//! Who runs a scenario.

use anyhow::{Context, Result};
use kem_certs::Credential;
use serde::{Deserialize, Serialize};

use crate::lab::endpoint::Stack;
use crate::lab::ours::{Ours, OursInQuic};
use crate::lab::pki::Pki;
use crate::lab::quic::QuicStack;
use crate::lab::scenario::Scenario;
use crate::lab::stock::{self, Stock};

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum Implementation {
    Ours,
    /// Stock rustls with its aws-lc-rs provider.
    Rustls,
    /// Stock rustls with kem-suite's provider.
    RustlsKemSuite,
}

impl Implementation {
    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::Ours => "ours",
            Self::Rustls => "rustls",
            Self::RustlsKemSuite => "rustls-kem-suite",
        }
    }
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub(crate) struct Entrant {
    #[serde(flatten)]
    pub(crate) scenario: Scenario,
    pub(crate) implementation: Implementation,
}

impl Entrant {
    pub(super) fn ours(scenario: Scenario) -> Self {
        Self {
            scenario,
            implementation: Implementation::Ours,
        }
    }

    /// Every implementation that can run the scenario. The providers differ only in their KEMs.
    pub(super) fn all_for(scenario: &Scenario) -> impl Iterator<Item = Self> + use<> {
        let scenario = *scenario;
        let implementations = [
            stock::default_provider(&scenario).map(|_| Implementation::Rustls),
            stock::kem_suite_provider(&scenario).map(|_| Implementation::RustlsKemSuite),
            Some(Implementation::Ours),
        ];
        let implementations = implementations.into_iter().flatten();
        implementations.map(move |implementation| Self {
            scenario,
            implementation,
        })
    }

    /// rustls takes no handshake message of over 64 KiB.
    pub(super) fn takes_its_chain(&self, pki: &mut Pki) -> bool {
        if self.implementation == Implementation::Ours || self.scenario.extra_bytes == 0 {
            return true;
        }
        let material = pki.material(&self.scenario).ok();
        let server = material.and_then(|[truth, _]| truth.server);
        let len = |own: Credential| own.chain().iter().map(|der| der.len() + 5).sum::<usize>();
        let fits = server.map_or(0, len) < 64_000;
        if !fits {
            let name = self.implementation.name();
            eprintln!(
                "skipped: the chain of {} is too long for {name}",
                self.scenario
            );
        }
        fits
    }

    pub(super) fn stack(&self, pki: &mut Pki) -> Result<Box<dyn Stack>> {
        Ok(match self.stock(pki)? {
            Some(stock) => Box::new(stock),
            None => Box::new(Ours::new(&self.scenario, pki)?),
        })
    }

    pub(super) fn quic_stack(&self, pki: &mut Pki) -> Result<Box<dyn QuicStack>> {
        Ok(match self.stock(pki)? {
            Some(stock) => Box::new(stock),
            None => Box::new(OursInQuic::new(&self.scenario, pki, None)?),
        })
    }

    /// `None` for ours.
    fn stock(&self, pki: &mut Pki) -> Result<Option<Stock>> {
        let scenario = &self.scenario;
        let provider = match self.implementation {
            Implementation::Ours => return Ok(None),
            Implementation::Rustls => stock::default_provider(scenario),
            Implementation::RustlsKemSuite => stock::kem_suite_provider(scenario),
        };
        let stock = Stock::new(scenario, provider.context("rustls lacks it")?, pki);
        (stock.map(Some)).with_context(|| format!("cannot set up rustls for {scenario}"))
    }

    /// The cells of the scenario, then the implementation.
    pub(crate) fn cells(&self) -> Vec<String> {
        let mut cells = self.scenario.cells();
        cells.push(self.implementation.name().to_owned());
        cells
    }
}
