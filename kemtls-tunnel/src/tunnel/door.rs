//! The task that accepts on one socket.

use std::pin::pin;
use std::time::Duration;

use tokio::sync::oneshot;
use tokio::task::JoinHandle;

use super::plan::Fresh;
use super::socket::{Peer, Socket};
use crate::shared::gate::{Gate, Limits, Pass};

/// For TCP handshakes that have begun to end, and for the queue to be emptied.
const HAND_OVER_TIME: Duration = Duration::from_millis(250);

pub(super) struct Door {
    /// Whether another process may be there to take its connections.
    pub(super) is_shared: bool,
    adjust: Box<dyn Fn(Limits) + Send>,
    stop: oneshot::Sender<()>,
    task: JoinHandle<()>,
}

impl Door {
    pub(super) fn open(
        socket: Fresh,
        mut gate: Gate<Socket>,
        serve: impl Fn(Socket, Peer, Pass) + Send + Sync + 'static,
    ) -> Self {
        let Fresh {
            listener,
            is_shared,
            hands_over,
            ..
        } = socket;
        let (adjust, (stop, stopped)) = (Box::new(gate.adjuster()), oneshot::channel());
        // As a task, it hands each connection to its own thread without waking another.
        let task = tokio::spawn(async move {
            let mut accepting = pin!(async {
                loop {
                    let (socket, peer, pass) = gate.admit(|| listener.accept()).await;
                    serve(socket, Peer(peer), pass);
                }
            });
            tokio::select! {
                biased;
                _ = stopped => {}
                () = &mut accepting => {}
            }
            if hands_over {
                listener.ignore_newcomers();
                // This looks at the time only when there is nobody to accept.
                tokio::select! {
                    biased;
                    () = accepting => {}
                    () = tokio::time::sleep(HAND_OVER_TIME) => {}
                }
            }
        });
        Self {
            is_shared,
            adjust,
            stop,
            task,
        }
    }

    pub(super) fn set_limits(&self, limits: Limits) {
        (self.adjust)(limits);
    }

    /// Ends once the socket is closed. Dropping the door closes it too.
    pub(super) async fn close(self) {
        drop(self.stop);
        let _ = self.task.await;
    }
}
