//! TPC-H as files: its tables, rounds of changed orders, and its queries. Data and text come from `tpchgen`.

use std::collections::HashMap;
use std::fmt::{Display, Write};
use std::fs::{self, File};
use std::path::Path;
use std::sync::Arc;

use arrow::array::{ArrayRef, Date32Array, Decimal128Array, Int32Array, Int64Array, RecordBatch, StringBuilder};
use arrow::datatypes::DataType;
use parquet::arrow::ArrowWriter;
use parquet::basic::Compression;
use parquet::file::properties::WriterProperties;
use tpchgen::generators::{
    CustomerGenerator, LineItem, LineItemGenerator, NationGenerator, Order, OrderGenerator, PartGenerator,
    PartSuppGenerator, RegionGenerator, SupplierGenerator,
};
use tpchgen::{dates::TPCHDate, decimal::TPCHDecimal, distribution::Distributions, text::TextPool};

pub type Result<T> = std::result::Result<T, Box<dyn std::error::Error>>;

/// Each table and its primary key.
pub const TABLES: [(&str, &str); 8] = [
    ("region", "r_regionkey"),
    ("nation", "n_nationkey"),
    ("supplier", "s_suppkey"),
    ("part", "p_partkey"),
    ("partsupp", "ps_partkey, ps_suppkey"),
    ("customer", "c_custkey"),
    ("orders", "o_orderkey"),
    ("lineitem", "l_orderkey, l_linenumber"),
];

const ORDERS_PER_ROUND: usize = 150;
const BATCH_ROWS: usize = 65_536;

/// The specification's validation parameters, and the number of rows that it asks for, if not all.
const PARAMETERS: [(&str, Option<u32>); 22] = [
    ("90", None),
    ("15,BRASS,EUROPE", Some(100)),
    ("BUILDING,1995-03-15", Some(10)),
    ("1993-07-01", None),
    ("ASIA,1994-01-01", None),
    ("1994-01-01,0.06,24", None),
    ("FRANCE,GERMANY", None),
    ("BRAZIL,AMERICA,ECONOMY ANODIZED STEEL", None),
    ("green", None),
    ("1993-10-01", Some(20)),
    ("GERMANY,{fraction}", None),
    ("MAIL,SHIP,1994-01-01", None),
    ("special,requests", None),
    ("1995-09-01", None),
    ("1996-01-01", None),
    ("Brand#45,MEDIUM POLISHED,49,14,23,45,19,3,36,9", None),
    ("Brand#23,MED BOX", None),
    ("300", Some(100)),
    ("Brand#12,Brand#23,Brand#34,1,10,20", None),
    ("forest,1994-01-01,CANADA", None),
    ("SAUDI ARABIA", Some(100)),
    ("13,31,23,29,30,18,17", None),
];

/// Query `number`, from 1 to 22, as one statement without a semicolon.
pub fn query(number: usize, scale: f64) -> Result<String> {
    let template = tpchgen::q_and_a::queries::query(number as i32).ok_or("TPC-H has 22 queries")?;
    let (parameters, limit) = PARAMETERS[number - 1];
    let parameters = parameters.replace("{fraction}", &format!("{:.10}", 0.0001 / scale.max(0.1)));
    let mut text = template.replace(":s", "").replace("day (3)", "day");
    // From the last, so that `:1` does not take the start of `:10`.
    for (at, value) in parameters.split(',').enumerate().collect::<Vec<_>>().into_iter().rev() {
        text = text.replace(&format!(":{}", at + 1), value);
    }
    let statements: Vec<&str> = text.split(';').map(str::trim).collect();
    let text = match statements[0].strip_prefix("create view").and_then(|view| view.split_once(") as")) {
        Some((name, body)) => format!("with{name}) as ({body})\n{}", statements[1]),
        None => statements[0].to_owned(),
    };
    Ok(limit.map_or(text.clone(), |rows| format!("{text}\nlimit {rows}")))
}

fn big<'a>(values: impl Iterator<Item = &'a i64>) -> ArrayRef {
    Arc::new(Int64Array::from_iter_values(values.copied()))
}

fn int<'a>(values: impl Iterator<Item = &'a i32>) -> ArrayRef {
    Arc::new(Int32Array::from_iter_values(values.copied()))
}

fn hundredths(values: impl Iterator<Item = i64>) -> ArrayRef {
    Arc::new(Decimal128Array::from_iter_values(values.map(i128::from)).with_data_type(DataType::Decimal128(15, 2)))
}

fn money<'a>(values: impl Iterator<Item = &'a TPCHDecimal>) -> ArrayRef {
    hundredths(values.map(|value| value.0))
}

fn units<'a>(values: impl Iterator<Item = &'a i64>) -> ArrayRef {
    hundredths(values.map(|value| value * 100))
}

fn date<'a>(values: impl Iterator<Item = &'a TPCHDate>) -> ArrayRef {
    Arc::new(Date32Array::from_iter_values(values.map(TPCHDate::to_unix_epoch)))
}

fn text(values: impl Iterator<Item = impl Display>) -> ArrayRef {
    let mut builder = StringBuilder::new();
    for value in values {
        // Writing to a builder cannot fail.
        write!(builder, "{value}").ok();
        builder.append_value("");
    }
    Arc::new(builder.finish())
}

type Columns = Vec<(&'static str, ArrayRef)>;

/// The named fields of some rows, each through the function that makes its column.
macro_rules! columns {
    ($rows:expr; $($field:ident: $kind:ident),*) => {
        vec![$((stringify!($field), $kind($rows.iter().map(|row| &row.$field)))),*]
    };
}

fn order_columns(rows: &[Order]) -> Columns {
    columns!(rows; o_orderkey: big, o_custkey: big, o_orderstatus: text, o_totalprice: money, o_orderdate: date,
        o_orderpriority: text, o_clerk: text, o_shippriority: int, o_comment: text)
}

fn line_columns(rows: &[LineItem]) -> Columns {
    columns!(rows; l_orderkey: big, l_partkey: big, l_suppkey: big, l_linenumber: int, l_quantity: units,
        l_extendedprice: money, l_discount: money, l_tax: money, l_returnflag: text, l_linestatus: text,
        l_shipdate: date, l_commitdate: date, l_receiptdate: date, l_shipinstruct: text, l_shipmode: text,
        l_comment: text)
}

fn write<R>(path: &Path, mut rows: impl Iterator<Item = R>, columns: impl Fn(&[R]) -> Columns) -> Result<()> {
    let properties = WriterProperties::builder().set_compression(Compression::SNAPPY).build();
    let schema = RecordBatch::try_from_iter(columns(&[]))?.schema();
    let mut writer = ArrowWriter::try_new(File::create(path.with_extension("parquet"))?, schema, Some(properties))?;
    loop {
        let chunk: Vec<R> = rows.by_ref().take(BATCH_ROWS).collect();
        if chunk.is_empty() {
            return Ok(writer.close().map(drop)?);
        }
        writer.write(&RecordBatch::try_from_iter(columns(&chunk))?)?;
    }
}

/// What happens to the orders that change: in which round, and whether they are created, updated or deleted.
struct Fates {
    by_order: HashMap<i64, (usize, &'static str)>,
    rounds: usize,
}

impl Fates {
    /// The orders are spread over the whole table, which is the hard case for lookups.
    fn draw(scale: f64, rounds: usize) -> Result<Self> {
        let (orders, changed) = (OrderGenerator::calculate_row_count(scale, 1, 1), rounds * ORDERS_PER_ROUND);
        if orders < changed as i64 {
            return Err(format!("scale {scale} has {orders} orders, too few for {rounds} rounds").into());
        }
        let (mut random, mut by_order) = (fastrand::Rng::with_seed(1), HashMap::new());
        while by_order.len() < changed {
            let (number, drawn) = (random.i64(1..=orders), by_order.len());
            // Of every 32 keys, TPC-H uses the first 8.
            let key = number / 8 * 32 + number % 8;
            by_order.entry(key).or_insert((drawn / ORDERS_PER_ROUND + 1, ["c", "u", "d"][drawn % 3]));
        }
        Ok(Self { by_order, rounds })
    }

    /// Writes a table without the orders that are yet to be created, and each round's changes to it.
    fn write<R: Clone>(
        &self,
        (folder, table): (&Path, &str),
        rows: impl Iterator<Item = R>,
        order_of: impl Fn(&R) -> i64,
        update: impl Fn(&mut R),
        columns: impl Fn(&[R]) -> Columns,
    ) -> Result<()> {
        let mut changes = vec![Vec::new(); self.rounds];
        let present = rows.filter(|row| {
            let Some(&(round, op)) = self.by_order.get(&order_of(row)) else { return true };
            changes[round - 1].push((op, row.clone()));
            op != "c"
        });
        write(&folder.join(table), present, &columns)?;
        for (round, mut changes) in (1..).zip(changes) {
            changes.iter_mut().filter(|(op, _)| *op == "u").for_each(|(_, row)| update(row));
            fs::create_dir_all(folder.join(format!("round-{round}")))?;
            write(&folder.join(format!("round-{round}/{table}")), changes.into_iter(), |changes| {
                let (ops, rows): (Vec<_>, Vec<_>) = changes.iter().cloned().unzip();
                let log = vec![("op", text(ops.iter())), ("lsn", big(ops.iter().map(|_| &round)))];
                [log, columns(&rows)].concat()
            })?;
        }
        Ok(())
    }
}

fn update_order(order: &mut Order) {
    order.o_totalprice.0 += 10_000;
    order.o_orderpriority = if order.o_orderpriority == "1-URGENT" { "5-LOW" } else { "1-URGENT" };
}

fn update_line(line: &mut LineItem) {
    let quantity = 51 - line.l_quantity;
    line.l_extendedprice.0 = line.l_extendedprice.0 / line.l_quantity * quantity;
    (line.l_quantity, line.l_discount.0) = (quantity, 10 - line.l_discount.0);
    std::mem::swap(&mut line.l_commitdate, &mut line.l_receiptdate);
}

/// Writes `TABLE.parquet`, `round-N/orders.parquet`, `round-N/lineitem.parquet` and `queries/N.sql`, N from 1.
///
/// A round is in the `changes` format: whole rows, with `op` (`c`, `u` or `d`) and `lsn` (the round).
pub fn write_files(folder: &Path, scale: f64, rounds: usize, pool: &TextPool) -> Result<()> {
    let (fates, words) = (Fates::draw(scale, rounds)?, Distributions::static_default());
    fs::create_dir_all(folder.join("queries"))?;
    for number in 1..=PARAMETERS.len() {
        fs::write(folder.join(format!("queries/{number}.sql")), query(number, scale)? + "\n")?;
    }
    write_dimensions(folder, scale, pool)?;
    let orders = OrderGenerator::new_with_distributions_and_text_pool(scale, 1, 1, words, pool);
    fates.write((folder, "orders"), orders.iter(), |order| order.o_orderkey, update_order, order_columns)?;
    let lines = LineItemGenerator::new_with_distributions_and_text_pool(scale, 1, 1, words, pool);
    fates.write((folder, "lineitem"), lines.iter(), |line| line.l_orderkey, update_line, line_columns)
}

fn write_dimensions(folder: &Path, scale: f64, pool: &TextPool) -> Result<()> {
    let words = Distributions::static_default();
    macro_rules! table {
        ($name:literal, $generator:ident($($size:expr),*); $($columns:tt)*) => {
            let generator = $generator::new_with_distributions_and_text_pool($($size,)* words, pool);
            write(&folder.join($name), generator.iter(), |rows| columns!(rows; $($columns)*))?;
        };
    }
    table!("region", RegionGenerator(); r_regionkey: big, r_name: text, r_comment: text);
    table!("nation", NationGenerator(); n_nationkey: big, n_name: text, n_regionkey: big, n_comment: text);
    table!("supplier", SupplierGenerator(scale, 1, 1); s_suppkey: big, s_name: text, s_address: text,
        s_nationkey: big, s_phone: text, s_acctbal: money, s_comment: text);
    table!("part", PartGenerator(scale, 1, 1); p_partkey: big, p_name: text, p_mfgr: text, p_brand: text,
        p_type: text, p_size: int, p_container: text, p_retailprice: money, p_comment: text);
    table!("customer", CustomerGenerator(scale, 1, 1); c_custkey: big, c_name: text, c_address: text,
        c_nationkey: big, c_phone: text, c_acctbal: money, c_mktsegment: text, c_comment: text);
    write(
        &folder.join("partsupp"),
        PartSuppGenerator::new_with_text_pool(scale, 1, 1, pool).iter(),
        |rows| columns!(rows; ps_partkey: big, ps_suppkey: big, ps_availqty: int, ps_supplycost: money, ps_comment: text),
    )
}
