//! A disk that keeps only what was synced. A file's bytes are safe once it is synced, and its name once its folder is.

use std::cell::Cell;
use std::collections::BTreeMap;
use std::ffi::OsString;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex};
use std::{fs, io};

use fastrand::Rng;

const SECTOR_BYTES: usize = 4096;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Call {
    Open,
    Read,
    Write,
    Sync,
    Truncate,
    Lock,
    MakeFolder,
    Remove,
    Rename,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Target {
    Catalog,
    Data,
    Other,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Effect {
    Fails,
    /// And so does every such call, until the step ends.
    KeepsFailing,
    Killed,
    /// All that was not synced is lost.
    PowerCut,
    /// Each name and each sector that was not synced may or may not be.
    TornPowerCut,
}

#[derive(Clone, Copy, Debug)]
pub struct Fault {
    pub call: Call,
    pub target: Target,
    /// How many such calls succeed first.
    pub after: usize,
    pub effect: Effect,
}

#[derive(Clone, PartialEq)]
enum Node {
    File(Arc<[u8]>),
    Folder(BTreeMap<OsString, Id>),
}

/// Stays the same when a file is written anew after a crash.
type Id = (u64, bool);
type Nodes = BTreeMap<Id, Node>;

/// What is on the disk after a crash, and how much of it is safe.
#[derive(Clone)]
pub struct Wreck {
    present: Nodes,
    synced: Nodes,
}

type Rival = Box<dyn FnOnce() + Send>;

pub struct Disk {
    root: PathBuf,
    rng: Rng,
    /// By inode, which the file system in memory never uses twice.
    ids: BTreeMap<u64, Id>,
    synced: Nodes,
    pub fault: Option<Fault>,
    pub has_struck: bool,
    pub wreck: Option<Wreck>,
    /// Runs just before the next commit takes its turn.
    pub rival: Option<Rival>,
    /// A hash of all calls so far.
    pub trace: u64,
    /// How many there have been of each kind.
    pub calls: BTreeMap<(Call, Target), usize>,
    /// Its syncs do nothing, as if the product had none.
    ignored: Option<Target>,
}

static DISK: Mutex<Option<Disk>> = Mutex::new(None);
static SEED: AtomicU64 = AtomicU64::new(0);

thread_local! {
    /// The calls that this module makes pass untouched.
    static IS_INSIDE: Cell<bool> = const { Cell::new(false) };
}

pub fn next_seed() -> u64 {
    SEED.fetch_add(1, Ordering::Relaxed)
}

pub fn mount(root: &Path, seed: u64) {
    SEED.store(seed << 20, Ordering::Relaxed);
    let ignored =
        std::env::var("IGNORE_SYNC").ok().map(|name| if name == "data" { Target::Data } else { Target::Catalog });
    let (ids, synced, fault, has_struck, wreck, rival, trace, calls) = Default::default();
    let disk = Disk {
        root: root.into(),
        rng: Rng::with_seed(seed),
        ids,
        synced,
        fault,
        has_struck,
        wreck,
        rival,
        trace,
        calls,
        ignored,
    };
    let _ = DISK.lock().map(|mut slot| *slot = Some(disk));
}

pub fn with<T>(work: impl FnOnce(&mut Disk) -> T) -> Option<T> {
    if IS_INSIDE.replace(true) {
        return None;
    }
    let result = DISK.lock().ok().and_then(|mut disk| disk.as_mut().map(work));
    IS_INSIDE.set(false);
    result
}

/// The error with which the call is to fail, if any.
pub fn before(call: Call, path: impl FnOnce() -> PathBuf) -> Option<i32> {
    let (error, rival) = with(|disk| {
        let path = path();
        let rival = disk.rival.take_if(|_| call == Call::Open && path.ends_with("locks/catalog"));
        (disk.target(&path).and_then(|target| disk.strike(call, target)), rival)
    })?;
    if let Some(rival) = rival {
        let _ = std::thread::spawn(rival).join();
    }
    error
}

pub fn sync(path: impl FnOnce() -> PathBuf) {
    with(|disk| {
        let path = path();
        if disk.target(&path).is_some_and(|target| Some(target) != disk.ignored)
            && let Ok((id, node)) = disk.look_at(&path)
        {
            disk.synced.insert(id, node);
        }
    });
}

impl Disk {
    fn target(&self, path: &Path) -> Option<Target> {
        let within = path.strip_prefix(&self.root).ok()?;
        Some(match () {
            () if within.to_string_lossy().contains("catalog.") => Target::Catalog,
            () if within.iter().any(|part| part == "data") => Target::Data,
            () => Target::Other,
        })
    }

    fn strike(&mut self, call: Call, target: Target) -> Option<i32> {
        self.trace = xxhash_rust::xxh3::xxh3_64_with_seed(&[call as u8, target as u8], self.trace);
        *self.calls.entry((call, target)).or_default() += 1;
        let fault = self.fault.as_mut().filter(|fault| (fault.call, fault.target) == (call, target))?;
        if fault.after > 0 {
            fault.after -= 1;
            return None;
        }
        let effect = fault.effect;
        self.has_struck = true;
        self.fault.take_if(|_| effect != Effect::KeepsFailing);
        if matches!(effect, Effect::Fails | Effect::KeepsFailing) {
            return Some(if call == Call::Write && self.rng.bool() { libc::ENOSPC } else { libc::EIO });
        }
        // The process runs on, but nothing that it does from here counts.
        self.wreck = self.crash(effect).ok();
        None
    }

    fn id(&mut self, path: &Path) -> io::Result<Id> {
        let (metadata, fresh) = (fs::metadata(path)?, self.ids.len() as u64);
        Ok(*self.ids.entry(metadata.ino()).or_insert((fresh, metadata.is_dir())))
    }

    fn look_at(&mut self, path: &Path) -> io::Result<(Id, Node)> {
        let id @ (_, true) = self.id(path)? else { return Ok((self.id(path)?, Node::File(fs::read(path)?.into()))) };
        let mut names = fs::read_dir(path)?.map(|entry| Ok(entry?.file_name())).collect::<io::Result<Vec<_>>>()?;
        names.sort();
        let entries = names.into_iter().map(|name| Ok((name.clone(), self.id(&path.join(name))?)));
        Ok((id, Node::Folder(entries.collect::<io::Result<_>>()?)))
    }

    fn survey(&mut self, path: &Path, nodes: &mut Nodes) -> io::Result<()> {
        let (id, node) = self.look_at(path)?;
        if let Node::Folder(entries) = &node {
            entries.keys().try_for_each(|name| self.survey(&path.join(name), nodes))?;
        }
        nodes.insert(id, node);
        Ok(())
    }

    pub fn crash(&mut self, effect: Effect) -> io::Result<Wreck> {
        let mut present = Nodes::new();
        self.survey(&self.root.clone(), &mut present)?;
        if effect == Effect::Killed {
            return Ok(Wreck { present, synced: self.synced.clone() });
        }
        let mut left = self.synced.clone();
        for (id, now) in present.iter().filter(|_| effect == Effect::TornPowerCut) {
            left.insert(*id, torn(self.synced.get(id), now, &mut self.rng));
        }
        Ok(Wreck { present: left.clone(), synced: left })
    }

    /// Every handle on the database must be closed.
    pub fn recover(&mut self, wreck: Wreck) -> io::Result<()> {
        let root = self.root.clone();
        let id = self.id(&root)?;
        fs::remove_dir_all(&root)?;
        self.synced = wreck.synced;
        self.rebuild(&root, id, &wreck.present)
    }

    fn rebuild(&mut self, path: &Path, id: Id, nodes: &Nodes) -> io::Result<()> {
        if id.1 {
            fs::create_dir(path)?
        } else {
            fs::write(path, [])?
        }
        self.ids.insert(fs::metadata(path)?.ino(), id);
        match nodes.get(&id) {
            Some(Node::File(bytes)) => fs::write(path, bytes),
            Some(Node::Folder(entries)) => {
                entries.iter().try_for_each(|(name, id)| self.rebuild(&path.join(name), *id, nodes))
            }
            None => Ok(()),
        }
    }
}

fn torn(synced: Option<&Node>, now: &Node, rng: &mut Rng) -> Node {
    match now {
        Node::File(new) => {
            let old = if let Some(Node::File(old)) = synced { &old[..] } else { &[] };
            let mut bytes = old.to_vec();
            bytes.resize(if rng.bool() { old.len() } else { new.len() }, 0);
            for (sector, new) in
                bytes.chunks_mut(SECTOR_BYTES).zip(new.chunks(SECTOR_BYTES)).filter(|_| rng.u8(..4) > 0)
            {
                sector.iter_mut().zip(new).for_each(|(byte, new)| *byte = *new);
            }
            Node::File(bytes.into())
        }
        Node::Folder(new) => {
            let none = BTreeMap::new();
            let old = if let Some(Node::Folder(old)) = synced { old } else { &none };
            let names: std::collections::BTreeSet<_> = old.keys().chain(new.keys()).collect();
            let either = |name: &OsString| Some((name.clone(), *if rng.bool() { old } else { new }.get(name)?));
            Node::Folder(names.into_iter().filter_map(either).collect())
        }
    }
}
