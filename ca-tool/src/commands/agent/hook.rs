//! `--exec`.

use std::collections::BTreeSet;
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};

/// No renewal happens while the command runs.
const TIME_LIMIT: Duration = Duration::from_secs(60);

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Changed {
    Certificate,
    Crl,
    Roots,
}

/// A command, and the changes that it has not yet been run for with success.
pub(super) struct Hook {
    command: Option<String>,
    pending: BTreeSet<Changed>,
}

impl Hook {
    pub(super) fn new(command: Option<String>) -> Self {
        Self {
            command,
            pending: BTreeSet::new(),
        }
    }

    pub(super) fn note(&mut self, changed: Changed) {
        self.pending.insert(changed);
    }

    pub(super) fn is_pending(&self) -> bool {
        self.command.is_some() && !self.pending.is_empty()
    }

    pub(super) async fn run(&mut self) -> Result<()> {
        let Some(command) = self.command.as_ref().filter(|_| self.is_pending()) else {
            return Ok(());
        };
        let words = self.pending.iter().map(|changed| match changed {
            Changed::Certificate => "certificate",
            Changed::Crl => "crl",
            Changed::Roots => "roots",
        });
        let (shell, flag) = if cfg!(windows) {
            ("cmd", "/C")
        } else {
            ("/bin/sh", "-c")
        };
        let mut child = Command::new(shell)
            .args([flag, command.as_str()])
            .env("CA_TOOL_CHANGED", words.collect::<Vec<_>>().join(" "))
            .stdin(Stdio::null())
            .spawn()
            .context("cannot run the command of --exec")?;
        let started = Instant::now();
        let status = loop {
            if let Some(status) = child.try_wait()? {
                break status;
            } else if started.elapsed() > TIME_LIMIT {
                child.kill().and_then(|()| child.wait())?;
                bail!("the command of --exec took over {TIME_LIMIT:?}, and was killed");
            }
            tokio::time::sleep(Duration::from_millis(20)).await;
        };
        ensure!(status.success(), "the command of --exec failed ({status})");
        self.pending.clear();
        Ok(())
    }
}
