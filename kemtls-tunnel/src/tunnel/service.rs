//! Keeps the listeners in step with the plan in force, and drains them at the end.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use futures_util::future::join_all;
use tokio::runtime::Handle;
use tokio::signal::unix::SignalKind;
use tokio::sync::watch::Sender;
use tokio::task::JoinSet;
use tracing::{info, warn};

use super::Source;
use super::door::Door;
use super::inherited::Inherited;
use super::link::Link;
use super::manager::Manager;
use super::metrics::Metrics;
use super::plan::{End, Fresh, Key, Plan};
use super::settings::{LogFormat, Process};
use super::status::{self, Status};
use super::watch::Watch;
use crate::shared::failure::Failure;
use crate::shared::gate::{Gate, Limits};
use crate::shared::reload::{Progress, Reloadable};
use crate::shared::{console, signals};

struct Service {
    metrics: Arc<Metrics>,
    status: Arc<Status>,
    manager: Manager,
    watch: Arc<Watch>,
    ports: Mutex<Ports>,
}

#[derive(Default)]
struct Ports {
    open: HashMap<Key, Port>,
    status: Option<(Key, Door)>,
    /// The listeners that a reload has removed, while their connections end.
    leaving: JoinSet<()>,
    is_draining: bool,
}

struct Port {
    door: Option<Door>,
    /// Each connection has a receiver, by which it learns of reloads, and we of its end.
    end: Sender<Arc<End>>,
}

pub(super) async fn run(source: Source, inherited: Inherited) -> Result<(), Failure> {
    let hangup = signals::watch(SignalKind::hangup())?;
    let mut terminate = signals::watch(SignalKind::terminate())?;
    let mut interrupt = signals::watch(SignalKind::interrupt())?;
    let mut stop = async || {
        tokio::select! {
            _ = terminate.recv() => {}
            _ = interrupt.recv() => {}
        }
    };

    let metrics = Arc::new(Metrics::new());
    let service = Arc::new(Service {
        status: Arc::new(Status::new(metrics.clone())),
        metrics: metrics.clone(),
        manager: Manager::new()?,
        watch: Arc::new(Watch::new(source.file())),
        ports: Mutex::default(),
    });
    let (reader, runtime) = (service.clone(), Handle::current());
    let load = Reloadable::load(move |previous: Option<&Plan>| {
        reader.watch.begin_reading();
        let settings = source.read()?;
        reader.watch.follow(settings.files());
        if previous.is_none() {
            start_log(&settings.process);
        }
        settings.check()?;
        let plan = Plan::load(settings, previous)?;
        // A new address is our successor's, and we would take its Unix socket away.
        if reader.ports().is_draining {
            return Ok(plan);
        }
        runtime.block_on(plan.bind(previous, &inherited))
    });
    let plans = tokio::select! {
        plans = load => plans?,
        () = stop() => return Ok(()),
    };
    service.watch.start(&plans)?;
    service.follow(&plans.get());
    service.manager.ready("serving");
    let told = service.clone();
    tokio::spawn(
        plans
            .clone()
            .reload_on(hangup, move |progress| told.note(progress)),
    );
    stop().await;

    let emptied = service.close_doors().await;
    info!(open = metrics.open.get(), "draining");
    tokio::select! {
        () = emptied => return Ok(()),
        () = tokio::time::sleep(plans.get().drain_timeout) => {}
        () = stop() => {}
    }
    warn!(
        open = metrics.open.get(),
        "cutting the connections that are still open"
    );
    Ok(())
}

fn start_log(process: &Process) {
    console::log_events(process.log_level, process.log_format == LogFormat::Json);
}

impl Service {
    fn ports(&self) -> MutexGuard<'_, Ports> {
        self.ports.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn note(&self, progress: Progress<'_, Plan>) {
        let outcome = match progress {
            Progress::Begun => return self.manager.reloading(),
            Progress::Taken(plan) => {
                start_log(&plan.process);
                self.follow(plan);
                info!("reloaded");
                Ok(())
            }
            Progress::Failed(error) => Err(error),
        };
        self.watch.note_outcome(outcome.is_ok());
        self.metrics.record_reload(outcome.is_ok());
        match outcome {
            Ok(()) => self.manager.ready("reloaded"),
            Err(error) => (self.manager).ready(format_args!(
                "reload failed; the old set stays in force: {error}"
            )),
        }
    }

    fn follow(&self, plan: &Plan) {
        let (mut ports, mut fresh) = (self.ports(), plan.take_fresh());
        if ports.is_draining {
            fresh.clear();
        }
        let places = plan.limits.iter().map(|limits| limits.places).sum();
        self.metrics.limit.set(places as i64);
        self.watch.turn(plan.process.watch);
        self.status
            .show(plan.ends.iter().map(|(_, end)| end.clone()).collect());
        ports
            .status
            .take_if(|(key, _)| plan.status.as_ref() != Some(&*key));
        if let Some((key, socket)) = plan.status.as_ref().and_then(|key| fresh.remove_entry(key)) {
            ports.status = Some((key, self.status.open(socket, places)));
        } else if let Some((_, door)) = &ports.status {
            door.set_limits(status::limits(places));
        }

        let mut former = std::mem::take(&mut ports.open);
        for ((key, end), &limits) in plan.ends.iter().zip(&plan.limits) {
            let limits = end.limits(limits);
            let kept = former.remove(key).inspect(|port| {
                port.end.send_replace(end.clone());
                port.door.iter().for_each(|door| door.set_limits(limits));
            });
            let port = kept.or_else(|| Some(self.open(fresh.remove(key)?, end.clone(), limits)));
            ports.open.extend(port.map(|port| (key.clone(), port)));
        }
        while ports.leaving.try_join_next().is_some() {}
        for Port { door, end } in former.into_values() {
            let (listen, patience) = (end.borrow().settings.listen.clone(), plan.drain_timeout);
            ports.leaving.spawn(async move {
                join_all(door.map(Door::close)).await;
                info!(
                    open = end.receiver_count(),
                    "{listen} takes no more connections"
                );
                // Dropping the sender cuts the rest, which no later reload could reach.
                let _ = tokio::time::timeout(patience, end.closed()).await;
            });
        }
    }

    fn open(&self, socket: Fresh, end: Arc<End>, limits: Limits) -> Port {
        console::say(format_args!("listening on {}", socket.address));
        let (gate, metrics) = (Gate::new(&socket.address, limits), self.metrics.clone());
        let (end, ends) = tokio::sync::watch::channel(end);
        let door = Door::open(socket, gate, move |socket, peer, pass| {
            Link::new(peer, pass, ends.clone(), metrics.clone()).spawn(socket);
        });
        Port {
            door: Some(door),
            end,
        }
    }

    /// The result ends when the last connection has.
    async fn close_doors(&self) -> impl Future<Output = ()> + use<> {
        self.manager.stopping();
        let (doors, ends, leaving) = {
            let mut ports = self.ports();
            ports.is_draining = true;
            let mut doors =
                Vec::from_iter(ports.open.values_mut().filter_map(|port| port.door.take()));
            // Our 503 would be taken for the answer of the process that follows us.
            let status = ports.status.take_if(|(_, door)| door.is_shared);
            if status.is_none() {
                self.metrics.draining.set(1);
            }
            doors.extend(status.map(|(_, door)| door));
            let ends = Vec::from_iter(ports.open.values().map(|port| port.end.clone()));
            (doors, ends, std::mem::take(&mut ports.leaving))
        };
        join_all(doors.into_iter().map(Door::close)).await;
        async move {
            join_all(ends.iter().map(Sender::closed)).await;
            leaving.join_all().await;
        }
    }
}
