//! The invalidations that this pod has applied, numbered by the pod that accepted them. They are on the pod's volume,
//! which lives as long as its cache can, so nothing is synced.
//!
//! A segment is a file `ORIGIN.FIRST`, with a line per entry. An origin has one or two; an empty one only says where
//! the numbers stand.

use super::{BATCH_BYTES, head::Head};
use serde::{Deserialize, Serialize};
use std::{
    collections::BTreeMap,
    fs::{self, File},
    io::{self, BufRead, BufReader, Seek, SeekFrom},
    ops::Range,
    os::unix::fs::FileExt,
    path::{Path, PathBuf},
    time::{Duration, SystemTime},
};

/// Memory holds the offset of one entry in so many.
const STRIDE: u64 = 16;
const JOINED: &str = "joined";
/// For the log of a pod that is gone, and then for its number, which tells a pod that was cut off what it lacks.
const KEEP_ENTRIES: Duration = Duration::from_secs(600);
const KEEP_NUMBER: Duration = Duration::from_secs(86_400);

/// By origin.
pub type Extents = BTreeMap<String, Extent>;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Extent {
    /// Of the entries that are kept.
    pub numbers: Range<u64>,
    /// Of the last one. It passes on to new pods, so that all pods forget an origin at about the same time.
    pub age: Duration,
}

impl Extent {
    pub fn may_be_forgotten(&self) -> bool {
        self.age > KEEP_NUMBER - Duration::from_secs(3600)
    }
}

pub struct Logs {
    dir: PathBuf,
    segment_bytes: u64,
    has_joined: bool,
    /// Oldest first.
    origins: BTreeMap<String, Vec<Segment>>,
}

struct Segment {
    path: PathBuf,
    file: File,
    numbers: Range<u64>,
    bytes: u64,
    offsets: Vec<u32>,
}

impl Segment {
    /// A line that a crash has cut short is left out, and written over.
    fn open(path: PathBuf, first: u64) -> io::Result<Self> {
        let file = File::options().read(true).write(true).create(true).truncate(false).open(&path)?;
        let (mut reader, mut line) = (BufReader::new(file.try_clone()?), Vec::new());
        let mut segment = Self { path, file, numbers: first..first, bytes: 0, offsets: Vec::new() };
        while reader.read_until(b'\n', &mut line)? > 0 && line.ends_with(b"\n") {
            segment.count(std::mem::take(&mut line).len());
        }
        Ok(segment)
    }

    fn count(&mut self, length: usize) {
        if (self.numbers.end - self.numbers.start).is_multiple_of(STRIDE) {
            self.offsets.push(self.bytes as u32);
        }
        (self.numbers.end, self.bytes) = (self.numbers.end + 1, self.bytes + length as u64);
    }
}

impl Logs {
    /// It keeps at least the last `segment_bytes` of each origin.
    pub fn open(dir: &Path, segment_bytes: u64) -> io::Result<Self> {
        fs::create_dir_all(dir)?;
        let mut origins = BTreeMap::<_, Vec<_>>::new();
        for file in fs::read_dir(dir)? {
            let (path, name) = file.map(|file| (file.path(), file.file_name().to_string_lossy().into_owned()))?;
            if let Some((origin, Ok(first))) = name.rsplit_once('.').map(|(origin, first)| (origin, first.parse())) {
                origins.entry(origin.to_owned()).or_default().push(Segment::open(path, first)?);
            }
        }
        origins.values_mut().for_each(|segments| segments.sort_by_key(|segment| segment.numbers.start));
        Ok(Self { dir: dir.to_owned(), segment_bytes, has_joined: dir.join(JOINED).exists(), origins })
    }

    /// Before, the cache is empty, and what was accepted earlier is no loss.
    pub fn has_joined(&self) -> bool {
        self.has_joined
    }

    pub fn join(&mut self) -> io::Result<()> {
        self.has_joined = true;
        fs::write(self.dir.join(JOINED), "")
    }

    pub fn next(&self, origin: &str) -> u64 {
        self.origins.get(origin).and_then(|segments| segments.last()).map_or(0, |last| last.numbers.end)
    }

    /// A log with no entries is listed too: a new pod must know where its numbers stand.
    pub fn extents(&self) -> Extents {
        self.origins.keys().filter_map(|origin| Some((origin.clone(), self.extent(origin)?))).collect()
    }

    pub fn extent(&self, origin: &str) -> Option<Extent> {
        let segments = self.origins.get(origin)?;
        let age = segments.last()?.file.metadata().and_then(|it| it.modified()).ok()?.elapsed().unwrap_or_default();
        Some(Extent { numbers: segments.first()?.numbers.start..self.next(origin), age })
    }

    /// As if it had applied all of `theirs`.
    pub fn skip(&mut self, origin: &str, theirs: &Extent) -> io::Result<()> {
        if theirs.numbers.end > self.next(origin) {
            self.append(origin, theirs.numbers.end, &[])?;
            self.origins[origin][0]
                .file
                .set_modified(SystemTime::now().checked_sub(theirs.age).unwrap_or(SystemTime::UNIX_EPOCH))?;
        }
        Ok(())
    }

    /// Leaves out what it has. After a gap, it forgets what came before.
    pub fn append(&mut self, origin: &str, first: u64, heads: &[Head]) -> io::Result<()> {
        if !origin.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'-') {
            return Err(io::Error::other("that is no pod's UID"));
        }
        let next = self.next(origin);
        let segments = self.origins.entry(origin.to_owned()).or_default();
        if first > next || segments.last().is_none_or(|last| last.bytes >= self.segment_bytes) {
            let start = first.max(next);
            segments.push(Segment::open(self.dir.join(format!("{origin}.{start}")), start)?);
            let old = segments.len().saturating_sub(if first > next { 1 } else { 2 });
            segments.drain(..old).try_for_each(|segment| fs::remove_file(segment.path))?;
        }
        let new = heads.get(next.saturating_sub(first) as usize..).unwrap_or_default();
        let last = segments.last_mut().expect("there is one by now");
        last.file
            .write_all_at(new.iter().flat_map(|head| [&head.0, "\n"]).collect::<String>().as_bytes(), last.bytes)?;
        new.iter().for_each(|head| last.count(head.0.len() + 1));
        Ok(())
    }

    /// A batch from the number `first` on. Empty if that is not kept.
    pub fn read(&self, origin: &str, first: u64) -> io::Result<Vec<Head>> {
        let mut segments = self.origins.get(origin).into_iter().flatten();
        let Some(segment) = segments.find(|segment| segment.numbers.contains(&first)) else { return Ok(Vec::new()) };
        let (place, mut reader) = (first - segment.numbers.start, BufReader::new(&segment.file));
        reader.seek(SeekFrom::Start(segment.offsets[(place / STRIDE) as usize].into()))?;
        let (lines, mut bytes) =
            (reader.lines().skip((place % STRIDE) as usize).take((segment.numbers.end - first) as usize), 0);
        let fits = |line: &io::Result<String>| {
            let before = bytes;
            bytes += line.as_ref().map_or(0, String::len);
            before < BATCH_BYTES
        };
        lines.take_while(fits).map(|line| line.map(Head)).collect()
    }

    /// For an origin that is gone, once every pod has all of its entries.
    pub fn let_expire(&mut self, origin: &str) -> io::Result<()> {
        let is_due = |it: &Extent| it.age > if it.numbers.is_empty() { KEEP_NUMBER } else { KEEP_ENTRIES };
        if let Some(extent) = self.extent(origin).filter(is_due) {
            self.origins.remove(origin).into_iter().flatten().try_for_each(|segment| fs::remove_file(segment.path))?;
            (!extent.numbers.is_empty()).then(|| self.skip(origin, &extent)).transpose()?;
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn heads(numbers: Range<u64>) -> Vec<Head> {
        numbers.map(|number| Head(format!("{number:09}"))).collect()
    }

    #[test]
    fn it_keeps_the_newest_entries_across_a_restart_and_a_line_cut_short() {
        let dir = tempfile::tempdir().unwrap();
        let mut logs = Logs::open(dir.path(), 500).unwrap();
        for first in (0..200).step_by(10) {
            logs.append("a", first.max(3) - 3, &heads(first.max(3) - 3..first + 10)).unwrap();
        }
        logs.origins["a"][1].file.write_all_at(b"a very long line, cut short", 500).unwrap();
        let mut logs = Logs::open(dir.path(), 1000).unwrap();
        logs.append("a", 200, &heads(200..201)).unwrap();
        assert_eq!(Logs::open(dir.path(), 1000).unwrap().extents()["a"].numbers, 100..201);
        let read = |first| logs.read("a", first).unwrap();
        assert_eq!([read(99), read(100), read(183), read(201)], [vec![], heads(100..150), heads(183..201), vec![]]);
    }

    #[test]
    fn a_gap_and_old_age_leave_only_the_number() {
        let dir = tempfile::tempdir().unwrap();
        let mut logs = Logs::open(dir.path(), 500).unwrap();
        logs.append("a", 0, &heads(0..5)).unwrap();
        logs.append("a", 9, &heads(9..10)).unwrap();
        logs.let_expire("a").unwrap();
        assert_eq!(logs.extents()["a"].numbers, 9..10);
        logs.origins["a"][0].file.set_modified(std::time::UNIX_EPOCH).unwrap();
        for expected in [Some(10..10), None] {
            logs.let_expire("a").unwrap();
            assert_eq!(Logs::open(dir.path(), 500).unwrap().extent("a").map(|it| it.numbers), expected);
        }
        assert!(logs.append("../a", 0, &[]).is_err());
    }
}
