//! Sending files, within bounds on the memory, descriptors and threads that clients can hold.

use std::fs::{File, Metadata};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::io::{self, Cursor, Read, Seek, SeekFrom};
use std::ops::Range;
use std::path::PathBuf;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use futures_util::stream::try_unfold;
use http_body_util::combinators::UnsyncBoxBody;
use http_body_util::{BodyExt, Empty, Full, StreamBody};
use hyper::body::{Buf, Frame};
use tokio::sync::{OwnedSemaphorePermit, Semaphore, SemaphorePermit};
use tokio::time::Instant;

/// A stream has one chunk in memory at a time, which takes half of what its client has left of this.
const BYTES_PER_CLIENT: usize = 96 << 10;
/// What all clients share. Once stalled ones have taken it, the others get the shortest chunks.
static BYTES: Semaphore = Semaphore::const_new(128 << 20);
/// A stream can always have this much, so that paused ones do not hold up the others.
const MIN_CHUNK_LEN: usize = 2 << 10;
/// Further downloads open their file anew for each chunk.
const OPEN_FILES_PER_CLIENT: usize = 4;
static OPEN_FILES: Semaphore = Semaphore::const_new(0);
static DISK_THREADS: Semaphore = Semaphore::const_new(16);

pub(super) type Body = UnsyncBoxBody<Chunk, io::Error>;

/// Lets all downloads together keep this many files open. Call it once.
pub(crate) fn allow_open_files(count: usize) {
    OPEN_FILES.add_permits(count);
}

pub(super) fn empty() -> Body {
    Empty::new().map_err(io::Error::other).boxed_unsync()
}

pub(super) fn text(text: String) -> Body {
    let data = Cursor::new(text.into());
    let chunk = Chunk { data, lease: None };
    Full::new(chunk).map_err(io::Error::other).boxed_unsync()
}

pub(super) fn file(source: Source, range: Range<u64>, client: Arc<Client>) -> Body {
    let download = Download {
        source,
        range,
        client,
        turn: Arc::new(Semaphore::new(1)),
    };
    StreamBody::new(try_unfold(download, Download::next)).boxed_unsync()
}

/// Runs work that may block. If its request is cancelled while it waits, nothing stays queued.
pub(super) async fn on_disk<T: Send + 'static>(
    work: impl FnOnce() -> io::Result<T> + Send + 'static,
) -> io::Result<T> {
    let thread = DISK_THREADS.acquire().await;
    // Released any sooner, it would let the next task start a thread before this one is idle.
    let (result, _thread) = tokio::task::spawn_blocking(|| (work(), thread)).await?;
    result
}

/// What the requests of one connection share.
pub(super) struct Client {
    bytes: Arc<Semaphore>,
    open_files: Arc<Semaphore>,
    last_progress: Mutex<Instant>,
}

impl Client {
    pub(super) fn new() -> Self {
        Self {
            bytes: Arc::new(Semaphore::new(BYTES_PER_CLIENT)),
            open_files: Arc::new(Semaphore::new(OPEN_FILES_PER_CLIENT)),
            last_progress: Mutex::new(Instant::now()),
        }
    }

    /// It has sent a request, or taken a part of a file.
    pub(super) fn note_progress(&self) {
        *self.last_progress() = Instant::now();
    }

    pub(super) async fn idle_for(&self, limit: Duration) {
        let idle = || self.last_progress().elapsed();
        while let Some(left) = limit.checked_sub(idle()) {
            tokio::time::sleep(left).await;
        }
    }

    fn last_progress(&self) -> MutexGuard<'_, Instant> {
        let locked = self.last_progress.lock();
        locked.unwrap_or_else(PoisonError::into_inner)
    }
}

/// A file, as it was when it was asked for.
pub(super) struct Source {
    pub(super) path: PathBuf,
    pub(super) metadata: Metadata,
    open: Option<(File, (OwnedSemaphorePermit, SemaphorePermit<'static>))>,
}

impl Source {
    pub(super) fn open(path: PathBuf, client: &Client) -> io::Result<Self> {
        let file = File::open(&path)?;
        let own_share = client.open_files.clone().try_acquire_owned().ok();
        let permits = own_share.zip(OPEN_FILES.try_acquire().ok());
        Ok(Self {
            path,
            metadata: file.metadata()?,
            open: permits.map(|permits| (file, permits)),
        })
    }

    /// Reads what the kernel has in memory. A trip to a disk thread costs more than encrypting it.
    #[cfg(target_os = "linux")]
    fn read_cached(&self, offset: u64, len: usize) -> Option<Vec<u8>> {
        use rustix::io::{ReadWriteFlags, preadv2};

        let (file, _) = self.open.as_ref()?;
        let mut data = vec![0; len];
        let buffers = &mut [io::IoSliceMut::new(&mut data)];
        let read = preadv2(file, buffers, offset, ReadWriteFlags::NOWAIT);
        (read == Ok(len)).then_some(data)
    }

    fn read(&self, offset: u64, len: usize) -> io::Result<Vec<u8>> {
        let reopened;
        let mut file = match &self.open {
            Some((file, _)) => file,
            None => {
                reopened = File::open(&self.path)?;
                if version(&reopened.metadata()?) != version(&self.metadata) {
                    return Err(io::Error::other("a file changed while it was being sent"));
                }
                &reopened
            }
        };
        let mut data = vec![0; len];
        file.seek(SeekFrom::Start(offset))?;
        // As `UnexpectedEof`, it would pass for a client that has left.
        let read = file.read_exact(&mut data).map_err(io::Error::other);
        read.map(|()| data)
    }
}

/// Changes whenever the file does, even if its length and date are kept.
pub(super) fn version(metadata: &Metadata) -> u64 {
    let mut hasher = DefaultHasher::new();
    (metadata.len(), metadata.modified().ok()).hash(&mut hasher);
    #[cfg(unix)]
    {
        use std::os::unix::fs::MetadataExt;
        (metadata.ino(), metadata.ctime(), metadata.ctime_nsec()).hash(&mut hasher);
    }
    hasher.finish()
}

struct Download {
    source: Source,
    /// What is left to read.
    range: Range<u64>,
    client: Arc<Client>,
    /// Held by the chunk that is in memory. hyper would otherwise ask for several.
    turn: Arc<Semaphore>,
}

impl Download {
    async fn next(self) -> io::Result<Option<(Frame<Chunk>, Self)>> {
        if self.range.is_empty() {
            return Ok(None);
        }
        let turn = self.turn.clone().acquire_owned().await.ok();
        let (left, budget) = (self.range.end - self.range.start, self.client.bytes.clone());
        let share = (budget.available_permits() / 2).max(MIN_CHUNK_LEN) as u64;
        let bytes = budget.try_acquire_many_owned(left.min(share) as u32).ok();
        let bytes = bytes.zip(BYTES.try_acquire_many(left.min(share) as u32).ok());
        let len = bytes
            .as_ref()
            .map_or(MIN_CHUNK_LEN, |(own, _)| own.num_permits());
        let len = left.min(len as u64);
        let lease = Some(Lease {
            client: self.client.clone(),
            _bytes: bytes,
            _turn: turn,
        });
        #[cfg(target_os = "linux")]
        if let Some(data) = self.source.read_cached(self.range.start, len as usize) {
            return Ok(Some(self.hand_out(data, lease)));
        }
        on_disk(move || {
            let data = self.source.read(self.range.start, len as usize)?;
            Ok(Some(self.hand_out(data, lease)))
        })
        .await
    }

    fn hand_out(mut self, data: Vec<u8>, lease: Option<Lease>) -> (Frame<Chunk>, Self) {
        self.range.start += data.len() as u64;
        let data = Cursor::new(data);
        (Frame::data(Chunk { data, lease }), self)
    }
}

/// hyper advances it as it writes, and drops it when all is written.
pub(super) struct Chunk {
    data: Cursor<Vec<u8>>,
    lease: Option<Lease>,
}

struct Lease {
    client: Arc<Client>,
    _bytes: Option<(OwnedSemaphorePermit, SemaphorePermit<'static>)>,
    _turn: Option<OwnedSemaphorePermit>,
}

impl Buf for Chunk {
    fn remaining(&self) -> usize {
        self.data.remaining()
    }

    fn chunk(&self) -> &[u8] {
        self.data.chunk()
    }

    fn advance(&mut self, len: usize) {
        if let Some(lease) = &self.lease {
            lease.client.note_progress();
        }
        self.data.advance(len);
    }
}
