//! The key pool, watched through a KEM that records its batches.

use std::collections::HashSet;
use std::sync::LazyLock;
use std::thread;

use kem_suite::{Group, SystemEntropy, register};

use crate::support::{BATCHES, OUTSIDE};

static WATCHED: LazyLock<Group> =
    LazyLock::new(|| register::hybrid_group("X25519Watched", 0xFED8, &OUTSIDE).unwrap());

fn share(group: Group) -> Vec<u8> {
    group.start().unwrap().as_bytes().to_vec()
}

/// The batches that `work` causes on a thread with an empty pool.
fn batches_of(work: impl FnOnce() + Send + 'static) -> Vec<usize> {
    thread::spawn(|| {
        work();
        BATCHES.take()
    })
    .join()
    .unwrap()
}

fn start(count: usize) {
    (0..count).for_each(|_| drop(WATCHED.start().unwrap()));
}

#[test]
fn one_connection_pays_for_no_batch_even_after_a_retry() {
    assert_eq!(batches_of(|| start(1)), [1]);
    assert_eq!(batches_of(|| start(2)), [1, 1]);
}

#[test]
fn batches_grow_with_use_up_to_the_kems_size() {
    assert_eq!(batches_of(|| start(21)), [1, 1, 2, 4, 6, 6, 6]);
}

#[test]
fn each_thread_has_its_own_pool() {
    let outer = batches_of(|| {
        start(5);
        assert_eq!(batches_of(|| start(1)), [1]);
        start(3);
    });
    assert_eq!(outer, [1, 1, 2, 4]);
}

#[test]
fn given_entropy_bypasses_the_pool() {
    let batches = batches_of(|| {
        start(3);
        WATCHED.start_with(&mut SystemEntropy).unwrap();
        start(1);
    });
    assert_eq!(batches, [1, 1, 2, 1]);
}

#[test]
fn pooled_keys_work_on_any_thread_and_none_repeats() {
    let pooled = Group::all()
        .into_iter()
        .filter(|group| group.batch_size() > 1);
    let mut seen = HashSet::new();
    for group in pooled {
        let take = move || {
            (0..2 * group.batch_size() + 1)
                .map(|_| group.start().unwrap())
                .collect::<Vec<_>>()
        };
        for share in thread::spawn(take)
            .join()
            .unwrap()
            .into_iter()
            .chain(take())
        {
            // These bytes lie in the post-quantum part, whichever side of it a curve is.
            assert!(seen.insert(share.as_bytes()[200..264].to_vec()), "{group}");
            let (reply, secret) = group.respond(share.as_bytes(), &mut SystemEntropy).unwrap();
            assert_eq!(share.finish(&reply).unwrap(), secret, "{group}");
        }
    }
    assert_eq!(
        (
            Group::X25519MLKEM768.batch_size(),
            Group::X25519SNTRUP761.batch_size()
        ),
        (8, 32)
    );
}

#[test]
fn a_refill_fits_in_the_documented_stack() {
    let refill_all = || {
        for group in Group::all()
            .into_iter()
            .filter(|group| group.batch_size() > 1)
        {
            for _ in 0..=group.batch_size() {
                assert_eq!(share(group).len(), group.share_len());
            }
        }
    };
    let small = thread::Builder::new().stack_size(256 << 10);
    small.spawn(refill_all).unwrap().join().unwrap();
}

#[test]
fn a_share_can_be_made_while_its_thread_exits() {
    struct StartsOnDrop(std::sync::mpsc::Sender<Vec<u8>>);
    impl Drop for StartsOnDrop {
        fn drop(&mut self) {
            self.0.send(share(Group::MLKEM768)).unwrap();
        }
    }
    thread_local!(static LATE: std::cell::OnceCell<StartsOnDrop> = const { std::cell::OnceCell::new() });

    let (sender, receiver) = std::sync::mpsc::channel();
    thread::spawn(move || {
        LATE.with(|late| assert!(late.set(StartsOnDrop(sender)).is_ok()));
        share(Group::MLKEM768);
    });
    assert_eq!(receiver.recv().unwrap().len(), Group::MLKEM768.share_len());
}

#[cfg(unix)]
#[test]
fn a_forked_child_never_gets_its_parents_keys() {
    use std::io::{Read, Write};
    use std::os::unix::process::CommandExt;

    for group in [Group::MLKEM768, Group::MLKEM768_RH, Group::SNTRUP761] {
        // The ninth key comes from a batch of eight, so seven wait in the pool.
        let mut keys: HashSet<_> = (0..9).map(|_| share(group)).collect();
        let (mut reader, mut writer) = std::io::pipe().unwrap();
        let next_keys = || (0..7).flat_map(|_| share(group)).collect::<Vec<_>>();
        let fork::Fork::Parent(child) = fork::fork().unwrap() else {
            let sent = writer.write_all(&next_keys()).is_ok();
            // `exit` would run handlers that need locks which other tests held at the fork.
            let _ = std::process::Command::new(sent.to_string()).exec();
            std::process::abort();
        };
        drop(writer);
        let mut childs = vec![0; 7 * group.share_len()];
        reader.read_exact(&mut childs).unwrap();
        assert_eq!(fork::waitpid(child).unwrap(), 0);

        keys.extend(
            [childs, next_keys()]
                .concat()
                .chunks(group.share_len())
                .map(<[u8]>::to_vec),
        );
        assert_eq!(keys.len(), 9 + 7 + 7, "{group}");
    }
}

/// Looks for `z`, which an ML-KEM key holds verbatim, in the memory around the key's share.
#[cfg(target_os = "linux")]
#[test]
fn a_key_leaves_nothing_on_the_heap_whether_used_or_dropped() {
    use std::os::unix::fs::FileExt;

    use crate::support::Replay;

    let memory = std::fs::File::open("/proc/self/mem").unwrap();
    for (used, byte) in [(true, 0xA7), (false, 0xB3)] {
        let holds_z = |address: u64| {
            let mut found = [0; 32];
            memory.read_exact_at(&mut found, address).is_ok() && found == [byte; 32]
        };
        let share = Group::MLKEM512
            .start_with(&mut Replay(&[byte; 64]))
            .unwrap();
        let public = share.as_bytes().as_ptr() as u64;
        let z = (public - 6000..public + 6000)
            .find(|&address| holds_z(address))
            .expect("z lies near the public key");
        if used {
            share.finish(&[0; 768]).unwrap();
        } else {
            drop(share);
        }
        assert!(!holds_z(z));
    }
}
