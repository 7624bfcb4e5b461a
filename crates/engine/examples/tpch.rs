//! `tpch data DIR SCALE [ROUNDS]` writes TPC-H's tables, rounds of changed orders and queries, for benchmarks.

#[path = "support/tpch.rs"]
mod tpch;

use std::path::Path;

use tpchgen::text::TextPool;

const DEFAULT_ROUNDS: usize = 10;

fn main() -> tpch::Result<()> {
    let args: Vec<String> = std::env::args().skip(1).collect();
    let (folder, scale, rounds) = match args.as_slice() {
        [command, folder, scale] if command == "data" => (folder, scale, DEFAULT_ROUNDS),
        [command, folder, scale, rounds] if command == "data" => (folder, scale, rounds.parse()?),
        _ => return Err("usage: tpch data DIR SCALE [ROUNDS]".into()),
    };
    tpch::write_files(Path::new(folder), scale.parse()?, rounds, TextPool::get_or_init_default())?;
    let keys: serde_json::Map<_, _> = tpch::TABLES.iter().map(|&(table, key)| (table.into(), key.into())).collect();
    Ok(std::fs::write(Path::new(folder).join("keys.json"), serde_json::to_string_pretty(&keys)?)?)
}
