//! What a connection tells the world: its summary, its events and its key log.

use alloc::boxed::Box;
use alloc::sync::Arc;

use crate::config::Settings;
use crate::msgs::{self, HEADER_LEN};
use crate::schedule::TrafficSecret;
use crate::{Dialect, Event, KeyLog, KeyStage, Limits, MessageKind, Observer, Side, Summary};

#[cfg(not(target_os = "none"))]
pub(crate) type ChainHook =
    Box<dyn FnOnce(&[kem_certs::pki_types::CertificateDer<'_>]) + Send + Sync>;

pub(crate) struct Report {
    pub(crate) summary: Summary,
    observer: Option<Box<dyn Observer>>,
    key_log: Option<Arc<dyn KeyLog>>,
    #[cfg(not(target_os = "none"))]
    pub(crate) on_peer_chain: Option<ChainHook>,
    /// What names the connection in the key log.
    pub(crate) client_random: [u8; 32],
    dialect: Dialect,
    limits: Limits,
}

impl Report {
    pub(crate) fn new(settings: &Settings, observer: Option<Box<dyn Observer>>) -> Self {
        Self {
            summary: Summary::default(),
            observer,
            key_log: settings.key_log.clone(),
            #[cfg(not(target_os = "none"))]
            on_peer_chain: None,
            client_random: [0; 32],
            dialect: settings.dialect,
            limits: settings.limits,
        }
    }

    pub(crate) fn event(&mut self, event: Event<'_>) {
        if let Some(observer) = &mut self.observer {
            observer.observe(&event);
        }
    }

    pub(crate) fn message(&mut self, sender: Side, message: &[u8], key: KeyStage) {
        if self.observer.is_none() {
            return;
        }
        let kind = MessageKind::from_code(message[0], self.dialect);
        let (kind, fields) = msgs::describe(kind, &message[HEADER_LEN..], &self.limits);
        self.event(Event::Message {
            sender,
            kind,
            len: message.len(),
            key,
            fields: &fields,
        });
    }

    /// Not for a `KeyUpdate`, after which readers of the log derive the key themselves.
    pub(crate) fn new_key(&mut self, sender: Side, secret: &TrafficSecret) {
        let key = secret.stage;
        if let Some(label) = key.key_log_label(sender) {
            self.log_secret(label, secret.as_bytes());
        }
        self.event(Event::KeyChange { sender, key });
    }

    pub(crate) fn log_secret(&self, label: &str, secret: &[u8]) {
        if let Some(key_log) = &self.key_log {
            key_log.log(label, &self.client_random, secret);
        }
    }
}
