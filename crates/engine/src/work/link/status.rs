//! How a link is doing. It changes many times a second, so it is no commit.

use evenkeel_store::Locks;
use std::fmt;

use serde::{Deserialize, Serialize};

use super::Link;
use crate::catalog::erasures;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum State {
    /// No process runs it.
    #[default]
    Stopped,
    Copying,
    Running,
    /// It has lost its connection.
    Retrying,
    /// It needs a person, or a person has stopped it.
    Paused,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Status {
    pub state: State,
    /// Whether it has ever started a copy, and so may hold something upstream.
    pub has_begun: bool,
    /// By the clock of the machine that runs it, the latest moment whose changes are all known to have been passed on.
    pub caught_up_at: Option<i64>,
    /// In the source's time.
    pub complete_through: Option<i64>,
    pub retained_wal_bytes: Option<i64>,
    /// Why it is retrying or paused.
    pub error: Option<String>,
    /// What it leaves out, or waits for, while it goes on.
    pub warning: Option<String>,
    /// It stays after the link has recovered.
    pub last_error: Option<(i64, String)>,
}

impl fmt::Display for State {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&format!("{self:?}").to_lowercase())
    }
}

impl Link {
    pub fn status(&self) -> Status {
        let stored = self
            .db
            .store
            .status(&self.id.to_string())
            .ok()
            .flatten()
            .and_then(|bytes| serde_json::from_slice(&bytes).ok());
        let mut status: Status = stored.unwrap_or_default();
        status.complete_through = status.complete_through.max(self.progress.complete_through);
        if !matches!(status.state, State::Paused | State::Stopped) && !matches!(self.try_lock(), Ok(None)) {
            status.state = State::Stopped;
        }
        if let Some(pause) = self.pause() {
            status.state = State::Paused;
            status.error = None;
            status.warning = Some(pause);
        }
        status
    }

    /// For the holder of the lock. A failure is no reason to stop the link.
    pub fn publish(&self, status: &Status) {
        let _ = self.save_status(status.clone());
    }

    /// An error may quote a row, so it does not outlive an erasure. Whoever runs the link still has it in memory.
    fn save_status(&self, mut status: Status) -> crate::Result<()> {
        if let Some((at, text)) = &mut status.last_error
            && erasures::all(self.db.store.begin()?.base()).last().is_some_and(|(_, last)| last.started_at >= *at)
        {
            *text = erasures::ERASED_TEXT.into();
            status.error = status.error.map(|_| erasures::ERASED_TEXT.into());
        }
        Ok(self.db.store.set_status(&self.id.to_string(), Some(&serde_json::to_vec(&status)?))?)
    }

    pub(crate) fn strike_out_last_error(&self) -> crate::Result<()> {
        let stored = self.db.store.status(&self.id.to_string())?;
        let status = stored.and_then(|bytes| serde_json::from_slice::<Status>(&bytes).ok());
        status.filter(|status| status.last_error.is_some()).map_or(Ok(()), |status| self.save_status(status))
    }

    pub(crate) fn forget_status(&self) {
        let _ = self.db.store.set_status(&self.id.to_string(), None);
    }

    /// Tells whoever runs the link that someone waits for it to catch up, for as long as the result lives.
    pub fn wait(&self) -> crate::Result<Option<Locks>> {
        Ok(self.db.store.try_lock(&format!("{}-awaited", self.id))?)
    }

    /// Whether the times in its status may be by another clock than ours.
    pub fn may_run_elsewhere(&self) -> bool {
        self.db.store.is_shared()
    }

    pub fn is_awaited(&self) -> bool {
        matches!(self.wait(), Ok(None))
    }

    /// How old the oldest change can be that it has not passed on.
    pub fn lag_seconds(&self, status: &Status) -> Option<f64> {
        let since = status.caught_up_at.max(status.complete_through)?;
        Some((self.db.store.now() - since).max(0) as f64 / 1e6)
    }
}
