//! The changes of a table or a materialized view, on a connection that does nothing else.

use std::sync::Arc;

use evenkeel::Connection;
use evenkeel::service::Subscription;
use evenkeel::sql::{Options, parse_name};
use parking_lot::Mutex;
use pyo3::prelude::*;

use crate::helper::Caller;
use crate::rows::Rows;
use crate::session::Session;

#[pyclass(frozen, module = "evenkeel._evenkeel")]
pub struct Follower {
    session: Py<Session>,
    subscription: Arc<Mutex<Subscription>>,
    /// The version after which the changes start.
    #[pyo3(get)]
    start: i64,
}

#[pymethods]
impl Follower {
    #[new]
    fn new(
        py: Python,
        session: Py<Session>,
        name: String,
        from_version: Option<i64>,
        show_initial_rows: bool,
    ) -> PyResult<Self> {
        let mut options = vec![("show_initial_rows", show_initial_rows.to_string())];
        options.extend(from_version.map(|version| ("from_version", version.to_string())));
        let start = move |connection: &mut Connection, _: &Caller| {
            Subscription::start(connection, &parse_name(&name)?, &Options::from_pairs(options)?)
        };
        let subscription = session.get().run(py, || Ok(()), start)?;
        Ok(Self { session, start: subscription.version(), subscription: Arc::new(Mutex::new(subscription)) })
    }

    /// The changes since the last call, and the version that they end with. It waits a moment if there are none.
    fn poll(&self, py: Python) -> PyResult<Option<(Rows, i64)>> {
        let session = self.session.get();
        let subscription = self.subscription.clone();
        let ties = session.ties.clone();
        let poll = move |connection: &mut Connection, _: &Caller| {
            let mut subscription = subscription.lock();
            let mut changes = subscription.poll(connection)?;
            if changes.is_none() {
                subscription.wait(connection)?;
                changes = subscription.poll(connection)?;
            }
            changes.map(|rows| Ok((Rows::start(rows, &ties)?, subscription.version()))).transpose()
        };
        session.run(py, || Ok(()), poll)
    }
}
