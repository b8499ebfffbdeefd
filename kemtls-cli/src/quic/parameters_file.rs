//! The file of `--quic-parameters`, which holds the limits that 0-RTT data must keep to.

use std::fmt::Display;
use std::path::{Path, PathBuf};

use kem_certs::atomic::{self, Access, Draft};
use kem_certs::pki_types::ServerName;
use kemtls_quic::Connector;

use crate::session_file::read_stored;

pub(super) struct ParametersFile {
    path: PathBuf,
    loaded: Vec<u8>,
}

impl ParametersFile {
    /// They only save time, so a file that cannot be used costs a warning, and is left alone.
    pub(super) fn restore(
        path: &Path,
        connector: &Connector,
        name: &ServerName<'static>,
    ) -> Option<Self> {
        let leave_alone = |cause: &dyn Display| {
            let advice = "give --quic-parameters another file";
            tracing::warn!("{}: {cause}, so it is left alone; {advice}", path.display());
        };
        let loaded = read_stored(path)
            .map_err(|error| leave_alone(&error))
            .ok()?;
        if !loaded.is_empty() {
            let restored = connector.restore_parameters(name.clone(), &loaded);
            let cause = "it holds no QUIC parameters that this release can read";
            restored.map_err(|_| leave_alone(&cause)).ok()?;
        }
        Some(Self {
            path: atomic::resolve(path),
            loaded: loaded.to_vec(),
        })
    }

    /// Another flag or process may have written to the file since it was read, and that stays.
    pub(super) fn save(&self, connector: &Connector, name: &ServerName<'static>) {
        let learned = connector.saved_parameters(name);
        if let Some(bytes) = learned.filter(|bytes| *bytes != self.loaded)
            && read_stored(&self.path).is_ok_and(|now| *now == self.loaded)
            && let Err(error) =
                Draft::new(&self.path, &bytes, Access::Public).and_then(Draft::replace)
        {
            tracing::warn!(
                "{}: cannot save the parameters: {error}",
                self.path.display()
            );
        }
    }
}
