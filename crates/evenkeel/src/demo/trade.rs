//! Made-up business for the demo's shop: Debezium events that go on from the captured ones, and visits to its pages.

use std::io::Cursor;
use std::sync::mpsc::{self, RecvTimeoutError, Sender};
use std::thread::{self, JoinHandle};
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use evenkeel_engine::{Connection, Database, Error, Load, split_statements};
use serde_json::json;
use tracing::warn;

use crate::allocator::STACK_BYTES;
use crate::failure::Result;

const DEFINITIONS: &str = include_str!("shop.sql");
const PERIOD: Duration = Duration::from_secs(1);
/// These lie beyond the positions and keys of the captured log.
const FIRST_POSITION: u64 = 1 << 32;
const FIRST_ID: u64 = 100;
/// Changes go to this many of the newest orders.
const OPEN_ORDERS: u64 = 30;

/// It goes on until it is dropped.
pub struct Trade {
    stop: Sender<()>,
    worker: Option<JoinHandle<()>>,
}

impl Trade {
    pub fn start(database: &Database) -> Result<Self> {
        let mut connection = database.connect();
        split_statements(DEFINITIONS).try_for_each(|statement| connection.execute(statement.text).map(drop))?;
        let mut shop = Shop { connection, position: FIRST_POSITION, last_id: FIRST_ID, delayed: Vec::new() };
        let (stop, stopped) = mpsc::channel();
        let trade = move || {
            while stopped.recv_timeout(PERIOD) == Err(RecvTimeoutError::Timeout) {
                // Whoever looks around may have altered a table, and may alter it back.
                if let Err(error) = shop.send_orders().and_then(|()| shop.send_visits()) {
                    warn!(%error, "the demo's changes were refused");
                }
            }
        };
        let worker = thread::Builder::new().stack_size(STACK_BYTES).spawn(trade)?;
        Ok(Self { stop, worker: Some(worker) })
    }
}

impl Drop for Trade {
    /// Waits for the last commit, since the folder is removed next.
    fn drop(&mut self) {
        let _ = self.stop.send(());
        let _ = self.worker.take().map(JoinHandle::join);
    }
}

struct Shop {
    connection: Connection,
    position: u64,
    last_id: u64,
    /// Events that arrive with the next load: late, or for the second time.
    delayed: Vec<String>,
}

impl Shop {
    fn send_orders(&mut self) -> Result<(), Error> {
        let mut events = std::mem::take(&mut self.delayed);
        self.last_id += 1;
        events.push(self.event(self.last_id, "c", "new"));
        for status in ["paid", "paid", "shipped", "shipped", "refunded"] {
            let id = fastrand::u64(self.last_id.saturating_sub(OPEN_ORDERS).max(FIRST_ID + 1)..=self.last_id);
            let event = self.event(id, "u", status);
            match fastrand::u8(..4) {
                0 => self.delayed.push(event),
                1 => {
                    self.delayed.push(event.clone());
                    events.push(event);
                }
                _ => events.push(event),
            }
        }
        fastrand::shuffle(&mut events);
        let log = Box::new(Cursor::new(events.join("\n") + "\n"));
        self.connection.load(Load::new("orders").option("format", "debezium").reader("the demo's log", log)).map(drop)
    }

    fn event(&mut self, id: u64, operation: &str, status: &str) -> String {
        self.position += 1;
        let now = SystemTime::now();
        let millis = now.duration_since(UNIX_EPOCH).unwrap_or_default().as_millis() as u64;
        // An order keeps its customer and its amount.
        let mut of_order = fastrand::Rng::with_seed(id);
        let order = json!({
            "id": id,
            "customer": format!("c{}", of_order.u8(..12)),
            "status": status,
            "amount_cents": of_order.u32(500..50_000),
            "note": null,
            "updated_at": humantime::format_rfc3339_micros(now).to_string(),
        });
        let source = json!({
            "connector": "postgresql",
            "name": "shop",
            "db": "shop",
            "schema": "public",
            "table": "orders",
            "ts_ms": millis,
            "lsn": self.position,
            "sequence": format!("[\"{0}\",\"{0}\"]", self.position),
        });
        json!({ "before": null, "after": order, "source": source, "op": operation, "ts_ms": millis }).to_string()
    }

    fn send_visits(&mut self) -> Result<(), Error> {
        let visits = "INSERT INTO visits SELECT (ARRAY['/', '/cart', '/checkout'])[value % 3 + 1], now()
                      FROM generate_series(0, $1)";
        self.connection.execute_with(visits, &[fastrand::i64(0..8).into()]).map(drop)
    }
}
