//! Who has signed in to the console. Sessions live in memory, and so end with the server.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use evenkeel_engine::service::random_bytes;
use evenkeel_engine::{Database, Result};
use parking_lot::Mutex;
use ring::digest::{SHA256, digest};

const LONGEST_IDLE: Duration = Duration::from_secs(12 * 3600);
const MOST_OF_A_USER: usize = 100;

/// They are filed under a digest, so that the time of a lookup tells nothing about any token.
#[derive(Default)]
pub struct Sessions(Mutex<HashMap<Vec<u8>, Session>>);

#[derive(Clone)]
struct Session {
    user: String,
    /// The verifier of the password that opened it. Another password ends the session.
    secret: String,
    last_used: Instant,
}

fn key(token: &str) -> Vec<u8> {
    digest(&SHA256, token.as_bytes()).as_ref().to_vec()
}

impl Sessions {
    /// Returns its token. Past the limit, the user's session that has been idle for longest ends.
    pub fn open(&self, user: &str, secret: String) -> Result<String> {
        let token = hex::encode(random_bytes()?);
        let mut sessions = self.0.lock();
        sessions.retain(|_, session| session.last_used.elapsed() < LONGEST_IDLE);
        let own = || sessions.iter().filter(|(_, session)| session.user == user);
        if own().count() >= MOST_OF_A_USER {
            let idlest = own().min_by_key(|(_, session)| session.last_used).map(|(key, _)| key.clone());
            sessions.retain(|key, _| Some(key) != idlest.as_ref());
        }
        sessions.insert(key(&token), Session { user: user.to_owned(), secret, last_used: Instant::now() });
        Ok(token)
    }

    /// The user of a session that is still good.
    pub fn user(&self, database: &Database, token: &str) -> Result<Option<String>> {
        let session = match self.0.lock().get_mut(&key(token)) {
            Some(session) if session.last_used.elapsed() < LONGEST_IDLE => {
                session.last_used = Instant::now();
                session.clone()
            }
            _ => return Ok(None),
        };
        let is_current = database.user(&session.user)?.is_some_and(|user| user.secret == session.secret);
        Ok(is_current.then_some(session.user))
    }

    pub fn close(&self, token: &str) {
        self.0.lock().remove(&key(token));
    }
}
