//! Materialized views, end to end. Their statements and options are tested in `slt/views/`.

mod concurrency;
mod cost;
mod generated;
mod limits;
mod ordered;
mod other_columns;
mod parallel;
mod tpch;
mod verify;

use crate::sandbox::Client;

fn create(client: &mut Client, name: &str, query: &str) {
    client.run(&format!("CREATE MATERIALIZED VIEW {name} WITH (require_incremental = true) AS {query}"));
}

fn last_refresh(client: &mut Client, view: &str, columns: &str) -> String {
    let query = format!("SELECT {columns} FROM system.refreshes WHERE name = '{view}' ORDER BY version DESC LIMIT 1");
    client.run(&query)[0].join(" ")
}

/// Planning recurses, and a test's own thread has little stack.
pub fn with_large_stack(test: impl FnOnce() + Send + 'static) {
    std::thread::Builder::new().stack_size(64 << 20).spawn(test).unwrap().join().unwrap();
}

#[track_caller]
fn assert_all_incremental(client: &mut Client) {
    let others =
        "SELECT name, reason FROM system.refreshes WHERE mode <> 'incremental' AND reason NOT LIKE '%first build'";
    assert_eq!(client.run(others), Vec::<Vec<String>>::new());
}
