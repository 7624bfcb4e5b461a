//! `shop-in-dbsp WORKERS` reads transactions from standard input, one change to a line, with commas between the fields.
//!
//! A line is a table's name and a row to upsert, `cancel` and an order's id, or `commit`. A commit prints a line with
//! its milliseconds, and then one for each view, with semicolons between the rows. Parsing and printing are not timed.

mod circuit;

use std::collections::BTreeMap;
use std::time::Instant;

use anyhow::{Context, Result, bail};
use chrono::{Datelike, NaiveDate};
use dbsp::mimalloc::MiMalloc;
use dbsp::operator::Update;
use dbsp::utils::{Tup2, Tup3, Tup4};
use dbsp::{DBData, IndexedZSetReader, Runtime, ZWeight};

use crate::circuit::{Changes, Labels, Line, LineKey, Market, Order, Rank, Shop};

#[global_allocator]
static ALLOCATOR: MiMalloc = MiMalloc;

const LINES_OF_AN_ORDER: i64 = 4;
/// Of `order_counts`, a client reads only this customer's row.
const WATCHED_CUSTOMER: i64 = 7;

type Updates<K, V> = Vec<Tup2<K, Update<V, ()>>>;

#[derive(Default)]
struct Transaction {
    customers: Updates<i64, Labels>,
    products: Updates<i64, Labels>,
    orders: Updates<i64, Order>,
    lines: Updates<LineKey, Line>,
}

impl Transaction {
    fn add(&mut self, line: &str) -> Result<()> {
        match line.split(',').collect::<Vec<_>>()[..] {
            [table @ ("customers" | "products"), id, group, name] => {
                let updates = if table == "customers" { &mut self.customers } else { &mut self.products };
                updates.push(Tup2(id.parse()?, Update::Insert(Tup2(group.into(), name.into()))));
            }
            ["orders", id, customer, day, status, total] => {
                let day = day.parse::<NaiveDate>()?.num_days_from_ce().try_into()?;
                let order = Tup4(customer.parse()?, day, status.into(), total.parse()?);
                self.orders.push(Tup2(id.parse()?, Update::Insert(order)));
            }
            ["lines", order, number, product, quantity, amount] => {
                let line = Tup3(product.parse()?, quantity.parse()?, amount.parse()?);
                self.lines.push(Tup2(Tup2(order.parse()?, number.parse()?), Update::Insert(line)));
            }
            ["cancel", id] => {
                let id = id.parse()?;
                self.orders.push(Tup2(id, Update::Delete));
                self.lines.extend((0..LINES_OF_AN_ORDER).map(|number| Tup2(Tup2(id, number), Update::Delete)));
            }
            _ => bail!("not a change: {line}"),
        }
        Ok(())
    }

    fn move_into(&mut self, shop: &mut Shop) {
        shop.customers.append(&mut self.customers);
        shop.products.append(&mut self.products);
        shop.orders.append(&mut self.orders);
        shop.lines.append(&mut self.lines);
    }
}

#[derive(Default)]
struct View<K, V>(BTreeMap<(K, V), ZWeight>);

impl<K: DBData, V: DBData> View<K, V> {
    fn follow(&mut self, changes: &Changes<K, V>) {
        for (key, value, change) in changes.concat().consolidate().iter() {
            let row = (key, value);
            let weight = self.0.remove(&row).unwrap_or(0) + change;
            if weight != 0 {
                self.0.insert(row, weight);
            }
        }
    }

    fn print(&self, format: impl Fn(&K, &V) -> Option<String>) {
        let rows: Vec<String> = self.0.keys().filter_map(|(key, value)| format(key, value)).collect();
        println!("{}", rows.join(";"));
    }
}

#[derive(Default)]
struct Views {
    by_status: View<String, i64>,
    running_total: View<u32, i64>,
    order_counts: View<i64, i64>,
    best_sellers: View<String, Rank>,
    by_market: View<Market, i64>,
}

impl Views {
    fn follow(&mut self, shop: &Shop) {
        self.by_status.follow(&shop.by_status);
        self.running_total.follow(&shop.running_total);
        self.order_counts.follow(&shop.order_counts);
        self.best_sellers.follow(&shop.best_sellers);
        self.by_market.follow(&shop.by_market);
    }

    fn print(&self) {
        let date = |day: u32| NaiveDate::from_num_days_from_ce_opt(day.try_into().ok()?);
        self.by_status.print(|status, revenue| Some(format!("{status} {revenue}")));
        self.running_total.print(|day, running| Some(format!("{} {running}", date(*day)?)));
        self.order_counts.print(|id, placed| (*id == WATCHED_CUSTOMER).then(|| format!("{id} {placed}")));
        self.best_sellers.print(|category, Tup2(negated, id)| Some(format!("{id} {category} {}", -negated)));
        self.by_market.print(|Tup2(category, region), revenue| Some(format!("{category} {region} {revenue}")));
    }
}

fn main() -> Result<()> {
    let workers: usize = std::env::args().nth(1).context("usage: shop-in-dbsp WORKERS")?.parse()?;
    let (mut runtime, mut shop) = Runtime::init_circuit(workers, circuit::build)?;
    let mut transaction = Transaction::default();
    let mut views = Views::default();
    for line in std::io::stdin().lines() {
        let line = line?;
        if line != "commit" {
            transaction.add(&line)?;
            continue;
        }
        let start = Instant::now();
        transaction.move_into(&mut shop);
        runtime.transaction()?;
        views.follow(&shop);
        println!("{}", start.elapsed().as_secs_f64() * 1000.0);
        views.print();
    }
    Ok(())
}
