//! A pcap file of bare IP packets, for tcpdump and Wireshark.

use std::fs::File;
use std::io::{BufWriter, Write};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use anyhow::{Context, Result};

const MAGIC_MICROSECONDS: u32 = 0xA1B2_C3D4;
const VERSION_2_4: u32 = 2 | 4 << 16;
const LINKTYPE_RAW: u32 = 101;

pub(super) struct Capture {
    file: BufWriter<File>,
    path: PathBuf,
}

impl Capture {
    pub(super) fn create(path: &Path) -> Result<Self> {
        let file = File::create(path).with_context(|| format!("cannot create {path:?}"))?;
        let mut capture = Self {
            file: BufWriter::new(file),
            path: path.to_owned(),
        };
        let longest = u16::MAX.into();
        let header = [MAGIC_MICROSECONDS, VERSION_2_4, 0, 0, longest, LINKTYPE_RAW];
        capture.write(header.map(u32::to_le_bytes).as_flattened())?;
        Ok(capture)
    }

    pub(super) fn add(&mut self, packet: &[u8]) -> Result<()> {
        let time = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default();
        let len = packet.len() as u32;
        let header = [time.as_secs() as u32, time.subsec_micros(), len, len];
        self.write(header.map(u32::to_le_bytes).as_flattened())?;
        self.write(packet)
    }

    pub(super) fn finish(mut self) -> Result<()> {
        let result = self.file.flush();
        result.with_context(|| format!("cannot write to {:?}", self.path))
    }

    fn write(&mut self, bytes: &[u8]) -> Result<()> {
        let result = self.file.write_all(bytes);
        result.with_context(|| format!("cannot write to {:?}", self.path))
    }
}
