//! What all connections share.

use std::collections::HashMap;
use std::net::{Shutdown, TcpStream};
use std::sync::Arc;
use std::sync::atomic::{AtomicI32, Ordering};

use evenkeel_engine::service::{Client, Interrupt, Secret, random_bytes};
use evenkeel_engine::{Connection, Database, Result};
use parking_lot::Mutex;
use ring::hmac;
use tokio::sync::{OwnedSemaphorePermit, Semaphore, watch};

use crate::Options;
use crate::counters::{Metrics, Protocol};
use crate::sessions::Sessions;

/// Beyond the limit, a few more are let in to be told so, or to cancel a statement.
const SPARE_CONNECTIONS: usize = 64;

pub struct State {
    pub database: Database,
    pub options: Options,
    pub tls: Option<Arc<rustls::ServerConfig>>,
    pub metrics: Metrics,
    pub sessions: Sessions,
    pub gates: [Gate; 2],
    pub stopping: watch::Sender<bool>,
    is_public: bool,
    /// Makes up a secret for a user who does not exist.
    decoy: hmac::Key,
    next_id: AtomicI32,
    running: Mutex<HashMap<i32, Running>>,
}

/// Counts one protocol's connections.
pub struct Gate {
    sockets: Arc<Semaphore>,
    admitted: Arc<Semaphore>,
}

struct Running {
    key: i32,
    interrupt: Arc<Interrupt>,
    socket: Option<TcpStream>,
}

/// A client whose statements can be cancelled, for as long as this is kept.
pub struct Ticket {
    pub id: i32,
    pub key: i32,
    pub interrupt: Arc<Interrupt>,
    state: Arc<State>,
}

impl Gate {
    pub fn socket(&self) -> Option<OwnedSemaphorePermit> {
        self.sockets.clone().try_acquire_owned().ok()
    }

    pub fn admit(&self) -> Option<OwnedSemaphorePermit> {
        self.admitted.clone().try_acquire_owned().ok()
    }
}

impl State {
    pub fn new(database: Database, options: Options, is_public: bool) -> Result<Self> {
        let most = options.max_connections;
        let gate = |()| Gate {
            sockets: Arc::new(Semaphore::new(most + SPARE_CONNECTIONS)),
            admitted: Arc::new(Semaphore::new(most)),
        };
        Ok(Self {
            tls: options.tls.as_ref().map(|(certificate, key)| crate::tls::load(certificate, key)).transpose()?,
            database,
            options,
            metrics: Metrics::default(),
            sessions: Sessions::default(),
            gates: [(); 2].map(gate),
            stopping: watch::Sender::new(false),
            is_public,
            decoy: hmac::Key::new(hmac::HMAC_SHA256, &random_bytes()?),
            next_id: AtomicI32::new(1),
            running: Mutex::default(),
        })
    }

    pub fn gate(&self, protocol: Protocol) -> &Gate {
        &self.gates[protocol as usize]
    }

    pub fn connections(&self, protocol: Protocol) -> usize {
        self.options.max_connections - self.gate(protocol).admitted.available_permits()
    }

    pub fn open_connections(&self) -> usize {
        self.connections(Protocol::Postgres) + self.connections(Protocol::Http)
    }

    pub fn too_many(&self) -> String {
        format!(
            "the server has its most connections ({}): close one, or raise --max-connections",
            self.options.max_connections
        )
    }

    /// A public server stays closed even if its last user is dropped.
    pub fn needs_login(&self) -> Result<bool> {
        Ok(self.is_public || self.database.has_users()?)
    }

    /// A name that does not exist gets a secret too, which nothing matches, so that one server's logins do not tell who does.
    pub fn secret(&self, user: &str) -> Result<Secret> {
        let noise = hmac::sign(&self.decoy, user.as_bytes());
        let (salt, password) = noise.as_ref().split_at(18);
        let decoy = Secret::derive(&hex::encode(password), salt.to_vec());
        self.database.user(user)?.map_or(Ok(decoy), |user| user.secret.parse())
    }

    /// A stop ends the reading of `socket`.
    pub fn ticket(self: &Arc<Self>, socket: Option<TcpStream>) -> Result<Ticket> {
        let ([a, b, c, d, ..], interrupt) = (random_bytes()?, Arc::new(Interrupt::default()));
        let (id, key) = (self.next_id.fetch_add(1, Ordering::Relaxed) & i32::MAX, i32::from_be_bytes([a, b, c, d]));
        self.running.lock().insert(id, Running { key, interrupt: interrupt.clone(), socket });
        if self.is_stopping() {
            self.stop();
        }
        Ok(Ticket { id, key, interrupt, state: self.clone() })
    }

    pub fn cancel(&self, id: i32, key: i32) {
        self.running.lock().get(&id).filter(|it| it.key == key).into_iter().for_each(|it| it.interrupt.cancel());
    }

    pub fn is_stopping(&self) -> bool {
        *self.stopping.borrow()
    }

    pub fn stop(&self) {
        self.stopping.send_replace(true);
        for running in self.running.lock().values() {
            running.interrupt.close();
            running.socket.iter().for_each(|socket| drop(socket.shutdown(Shutdown::Read)));
        }
    }
}

impl Ticket {
    pub fn connect(&self, user: Option<String>) -> Connection {
        self.state.database.connect_for(self.client(user))
    }

    pub fn client(&self, user: Option<String>) -> Client {
        let time_limit = self.state.options.statement_timeout;
        Client { id: self.id, user, time_limit, interrupt: self.interrupt.clone(), ..Client::default() }
    }
}

impl Drop for Ticket {
    fn drop(&mut self) {
        self.state.running.lock().remove(&self.id);
    }
}
