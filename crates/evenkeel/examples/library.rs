//! Loads an Arrow batch, and reads a view of it back as Arrow batches.

use std::sync::Arc;

use evenkeel::arrow::array::{ArrayRef, AsArray, Int64Array, RecordBatch};
use evenkeel::arrow::datatypes::Int64Type;
use evenkeel::{Config, Database, Load, Outcome};

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let folder = tempfile::tempdir()?;
    let mut connection = Database::open(folder.path(), Config::default())?.connect();

    let column = |values: [i64; 3]| Arc::new(Int64Array::from(values.to_vec())) as ArrayRef;
    let sales = RecordBatch::try_from_iter([("id", column([1, 2, 1])), ("amount", column([5, 12, 30]))])?;
    println!("{}", connection.load(Load::new("sales").key(["id"]).batches([sales]))?);

    connection.execute("CREATE MATERIALIZED VIEW total AS SELECT sum(amount) FROM sales")?;
    if let Outcome::Rows(rows) = connection.execute("SELECT * FROM total")? {
        for batch in rows {
            println!("total: {}", batch?.column(0).as_primitive::<Int64Type>().value(0));
        }
    }
    Ok(())
}
