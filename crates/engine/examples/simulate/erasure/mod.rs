//! One seed of erasure. A marked value is planted by every route, and then erased several times from the same disk, each
//! time with a fault at one of the calls that an erasure makes.
//!
//! An `ERASE` that reports success must have left the mark in no file, even if the power is cut next. Any other must have
//! changed nothing, or else be finished by `VACUUM`. All other keys must keep their past.

mod files;
mod planting;

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicI64, Ordering};

use evenkeel_engine::{Config, Database};
use fastrand::Rng;

use self::planting::{ERASE, Model};
use crate::Result;
use crate::disk::{self, Call, Effect, Fault, Target};
use crate::run::{execute, lines};

const TRIALS: usize = 5;
const MOST_SECONDS: u32 = 600;
/// So many faults can follow the first, while the erasure is being finished.
const MOST_SETBACKS: usize = 2;

struct Run {
    rng: Rng,
    config: Config,
    folder: PathBuf,
    model: Model,
    /// As a server would be, it is open while another process erases, and it wrote the files.
    bystander: Option<Database>,
}

pub fn seed(seed: u64) -> Result<()> {
    let scratch = tempfile::tempdir_in("/dev/shm")?;
    // An erasure waits for readers without a limit, so a mistake there would otherwise never end.
    unsafe { libc::alarm(MOST_SECONDS) };
    disk::mount(scratch.path(), seed);
    rayon::ThreadPoolBuilder::new().num_threads(1).build_global()?;
    let time = Arc::new(AtomicI64::new(1_800_000_000_000_000));
    let clock = time.clone();
    let config = Config::default().serial().with_clock(move || clock.load(Ordering::Relaxed));
    // Real thresholds keep these few rows in the catalog, and miniature ones put them in files.
    let config = if seed.is_multiple_of(4) { config } else { config.miniature() };
    let folder = scratch.path().join("db");
    let mut rng = Rng::with_seed(seed);
    let writer = Database::open(&folder, config.clone())?;
    let model = planting::plant(&mut writer.connect(), &mut rng, &time)?;
    let mut run = Run { rng, config, folder, model, bystander: Some(writer) };
    run.check_others()?;
    if files::holders(&run.folder)?.is_empty() {
        return Err("the mark is not found even before the erasure".into());
    }
    let planted = disk::with(|disk| disk.crash(Effect::Killed)).ok_or("the disk is gone")??;

    disk::with(|disk| disk.calls.clear());
    execute(&mut run.open()?.connect(), ERASE)?;
    let calls = disk::with(|disk| disk.calls.clone()).ok_or("the disk is gone")?;
    run.check_erased()?;
    run.crash(Effect::PowerCut)?;
    run.check_erased()?;
    for trial in 0..TRIALS {
        println!("trial {trial}");
        run.recover(planted.clone())?;
        run.trial(&calls)?;
    }
    println!("trace {:016x}", disk::with(|disk| disk.trace).unwrap_or(0));
    Ok(())
}

impl Run {
    fn open(&self) -> Result<Database> {
        Ok(Database::open(&self.folder, self.config.clone())?)
    }

    fn ask(&self, query: &str) -> Result<Vec<String>> {
        lines(self.open()?.connect().execute(query)?)
    }

    fn crash(&mut self, effect: Effect) -> Result<()> {
        self.recover(disk::with(|disk| disk.crash(effect)).ok_or("the disk is gone")??)
    }

    fn recover(&mut self, wreck: disk::Wreck) -> Result<()> {
        self.bystander = None;
        Ok(disk::with(|disk| disk.recover(wreck)).ok_or("the disk is gone")??)
    }

    /// At any one of `calls`, each kind of call being as likely as another.
    fn fault(&mut self, calls: &BTreeMap<(Call, Target), usize>) -> Option<Fault> {
        use Effect::*;
        let (&(call, target), &count) = self.rng.choice(calls)?;
        let effect = self.rng.choice([Fails, KeepsFailing, Killed, PowerCut, TornPowerCut])?;
        Some(Fault { call, target, after: self.rng.usize(..count), effect })
    }

    /// Returns whether the statement reported success.
    fn attempt(&mut self, statement: &str, fault: Option<Fault>) -> Result<bool> {
        let database = self.open()?;
        disk::with(|disk| (disk.fault, disk.has_struck) = (fault, false));
        let outcome = execute(&mut database.connect(), statement);
        let ended = disk::with(|disk| {
            disk.fault = None;
            (disk.has_struck, disk.wreck.take())
        });
        let (has_struck, wreck) = ended.ok_or("the disk is gone")?;
        if let Some(Fault { call, target, effect, .. }) = fault.filter(|_| has_struck) {
            println!("  fault: {call:?} {target:?} {effect:?}");
        }
        match (outcome, wreck) {
            (_, Some(wreck)) => {
                drop(database);
                self.recover(wreck).map(|()| false)
            }
            (Err(error), None) if !has_struck => Err(error),
            // The process lives on, and with it the lease on any file that it failed to delete.
            (outcome, None) => {
                // A lease that could not be written holds everything until its next use, as in a server's upkeep.
                database.version()?;
                self.bystander = Some(database).filter(|_| outcome.is_err());
                Ok(outcome.is_ok())
            }
        }
    }

    fn trial(&mut self, calls: &BTreeMap<(Call, Target), usize>) -> Result<()> {
        let past = self.ask(planting::MARKED_PAST)?;
        let mut statement = ERASE;
        let mut setbacks = 0..=self.rng.usize(..=MOST_SETBACKS);
        loop {
            let fault = setbacks.next().and_then(|_| self.fault(calls));
            if self.attempt(statement, fault)? {
                break;
            }
            self.check_others()?;
            let has_begun = self.ask("SELECT count(*) FROM system.erasures")? != ["0"];
            if !has_begun && self.ask(planting::MARKED_PAST)? != past {
                return Err("an erasure that did not commit has changed the key's past".into());
            }
            statement = if has_begun { "VACUUM" } else { ERASE };
        }
        if let Some(effect) =
            self.rng.choice([Effect::Killed, Effect::PowerCut, Effect::TornPowerCut]).filter(|_| self.rng.bool())
        {
            println!("  fault: afterwards {effect:?}");
            self.crash(effect)?;
        }
        self.check_erased()
    }

    fn check_others(&self) -> Result<()> {
        let found = self.ask(&self.model.query())?;
        let expected = self.model.lines();
        if found != expected {
            let difference = crate::run::difference(&Some(expected), &Some(found));
            return Err(format!("the past of the other keys is wrong: {difference}").into());
        }
        Ok(())
    }

    fn check_erased(&self) -> Result<()> {
        let holders = files::holders(&self.folder)?;
        if !holders.is_empty() {
            return Err(format!("the mark is still in {holders:?}").into());
        }
        if self.ask("SELECT DISTINCT finished_at IS NOT NULL FROM system.erasures")? != ["true"] {
            return Err("an erasure is not finished".into());
        }
        self.check_others()?;
        Ok(self.open()?.verify()?.problems.into_iter().try_for_each(Err)?)
    }
}
