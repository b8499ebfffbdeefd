//! The model of a link: when each packet arrives, and whether it does.

use std::time::{Duration, Instant};

use crate::lab::sweep::Shape;

impl Shape {
    pub(super) fn rtt(&self) -> Duration {
        Duration::from_secs_f64(self.rtt_ms / 1e3)
    }

    /// From the client, and to it.
    pub(super) fn rates_mbps(&self) -> [f64; 2] {
        let up = self.uplink_mbps.unwrap_or(self.bandwidth_mbps);
        [up, self.bandwidth_mbps]
    }

    /// The two directions, from the client and to it, each with losses of its own.
    pub(super) fn lanes(&self, seed: u64) -> [Lane; 2] {
        let mut seeds = fastrand::Rng::with_seed(seed);
        self.rates_mbps().map(|mbps| Lane {
            shape: *self,
            mbps,
            free_at: Instant::now(),
            chance: seeds.fork(),
            was_lost: None,
        })
    }
}

/// One direction of one connection's link. Its queue never overflows.
pub(super) struct Lane {
    shape: Shape,
    mbps: f64,
    /// When the line has sent all that it was given.
    free_at: Instant,
    chance: fastrand::Rng,
    /// What became of the last packet.
    was_lost: Option<bool>,
}

impl Lane {
    /// When a packet of `len` bytes that enters `now` comes out, unless it is lost.
    pub(super) fn carry(&mut self, len: usize, now: Instant) -> Option<Instant> {
        if self.loses() {
            return None;
        }
        let sending = Duration::from_secs_f64(len as f64 * 8.0 / (self.mbps * 1e6));
        self.free_at = self.free_at.max(now) + sending;
        Some(self.free_at + self.shape.rtt() / 2)
    }

    /// With bursts this is Gilbert's model: two states, of which the bad one loses everything.
    fn loses(&mut self) -> bool {
        let loss = self.shape.loss_percent / 100.0;
        let risk = match self.shape.burst.zip(self.was_lost) {
            None => loss,
            Some((length, true)) => 1.0 - 1.0 / length,
            Some((length, false)) => loss / (length * (1.0 - loss)),
        };
        *self.was_lost.insert(self.chance.f64() < risk)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn shape(loss_percent: f64) -> Shape {
        Shape {
            loss_percent,
            ..Shape::new(100.0, 12.0)
        }
    }

    fn lost(shape: Shape, seed: u64) -> [Vec<u32>; 2] {
        let now = Instant::now();
        let lost =
            |mut lane: Lane| Vec::from_iter((0..200_000).filter(|_| lane.carry(40, now).is_none()));
        shape.lanes(seed).map(lost)
    }

    #[test]
    fn packets_queue_behind_each_other_but_an_idle_line_saves_up_nothing() {
        let shape = Shape {
            uplink_mbps: Some(1.2),
            ..shape(0.0)
        };
        let lanes = shape.lanes(1);
        let start = Instant::now();
        let [up, down] = lanes.map(|mut lane| {
            [0, 0, 0, 500, 500].map(|sent_ms| {
                let due = lane.carry(1500, start + Duration::from_millis(sent_ms));
                ((due.unwrap() - start).as_secs_f64() * 1e3).round()
            })
        });
        assert_eq!(down, [51.0, 52.0, 53.0, 551.0, 552.0]);
        assert_eq!(up, [60.0, 70.0, 80.0, 560.0, 570.0]);
    }

    #[test]
    fn losses_follow_the_seed_and_the_rate() {
        let [out, back] = lost(shape(3.0), 7);
        assert!((5700..6300).contains(&out.len()), "{}", out.len());
        assert_ne!(out, back);
        assert_eq!(out, lost(shape(3.0), 7)[0]);
        assert_ne!(out, lost(shape(3.0), 8)[0]);
    }

    #[test]
    fn bursts_have_their_length_and_keep_the_rate() {
        let bursty = Shape {
            burst: Some(4.0),
            ..shape(10.0)
        };
        let [out, _] = lost(bursty, 7);
        assert!((19_000..21_000).contains(&out.len()), "{}", out.len());
        let runs = out.chunk_by(|a, b| a + 1 == *b).count();
        assert!((3.8..4.2).contains(&(out.len() as f64 / runs as f64)));
    }
}
