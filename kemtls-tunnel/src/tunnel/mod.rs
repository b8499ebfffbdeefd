//! The tunnel: carries the connections of unmodified programs. `kemtls tunnel` runs it, and this
//! module is not part of the API.
//!
//! [`settings`] say what to do. A `plan` is those settings with their files read, and is replaced as
//! a whole. The `service` keeps a `door` open for each listener of the plan in force, and each
//! connection is a `link`: its `opening` as a `server` or a `client`, and then a `relay`.

mod client;
mod door;
mod identity;
mod inherited;
mod link;
mod manager;
mod metrics;
mod opening;
mod plan;
mod relay;
mod server;
mod service;
pub mod settings;
mod socket;
mod status;
mod targets;
mod watch;

use std::path::{Path, PathBuf};

use self::inherited::Inherited;
use self::plan::End;
use self::settings::{Role, Settings};
use crate::shared::failure::Failure;
use crate::shared::runtime;

/// Where the settings come from, at the start and on each reload.
pub enum Source {
    Fixed(Settings),
    /// Each switch turns on what the file may leave off.
    File {
        path: PathBuf,
        watch: bool,
        reuse_port: bool,
    },
}

/// Serves until SIGTERM or SIGINT.
pub fn run(source: Source) -> Result<(), Failure> {
    // This changes the environment, so it comes before the runtime's threads.
    let inherited = Inherited::take()?;
    runtime::on_all_cores(service::run(source, inherited))
}

/// Reads a settings file and all that it names. It neither listens nor makes any file.
pub fn check(path: &Path) -> Result<(), Failure> {
    let settings = settings::read(path)?;
    settings.check()?;
    settings.listeners.into_iter().try_for_each(|mut listener| {
        (listener.common.report, listener.common.keylogfile) = (None, None);
        if let Role::Client(end) = &mut listener.role {
            end.client.key_cache = None;
        }
        let origin = listener.origin.clone();
        let checked = End::load(listener, None).and_then(|end| end.files.check_strictly());
        checked.map_err(|failure| origin.blame(failure))
    })
}

impl Source {
    fn read(&self) -> Result<Settings, Failure> {
        match self {
            Self::Fixed(settings) => Ok(settings.clone()),
            Self::File {
                path,
                watch,
                reuse_port,
            } => {
                let mut settings = settings::read(path)?;
                settings.process.watch |= watch;
                settings.process.reuse_port |= reuse_port;
                for listener in &mut settings.listeners {
                    listener.sockets.reuse_port |= reuse_port;
                }
                Ok(settings)
            }
        }
    }

    fn file(&self) -> Option<PathBuf> {
        match self {
            Self::Fixed(_) => None,
            Self::File { path, .. } => Some(path.clone()),
        }
    }
}
