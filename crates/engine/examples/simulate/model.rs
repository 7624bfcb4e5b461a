//! What the database should hold, worked out with plain collections.

use std::collections::BTreeMap;

pub const SCHEMA: &str = "BEGIN;
    CREATE TABLE customers (id BIGINT PRIMARY KEY, region BIGINT) WITH (retention = '1 hour');
    CREATE TABLE orders (id BIGINT PRIMARY KEY, customer BIGINT, amount BIGINT, rev BIGINT)
        WITH (sequence = 'rev', retention = '1 hour');
    CREATE TABLE events (n BIGINT) WITH (retention = '1 hour');
    CREATE TABLE taken (n BIGINT);
    CREATE TABLE taken_by_rival (n BIGINT);
    CREATE STREAM fresh ON TABLE events;
    CREATE PIPELINE keep_even INTO even AS SELECT n FROM events WHERE n % 2 = 0;
    CREATE MATERIALIZED VIEW regions AS SELECT region, sum(amount) AS total, max(amount) AS top
        FROM orders JOIN customers ON customers.id = customer GROUP BY region;
    CREATE MATERIALIZED VIEW large AS SELECT id FROM orders WHERE amount >= 0;
    COMMIT";

/// Gives the lines of `Model::lines`.
pub const EVERYTHING: &str = "SELECT concat_ws(' ', 'customer', id, region) FROM customers
    UNION ALL SELECT concat_ws(' ', 'order', id, customer, amount) FROM orders
    UNION ALL SELECT 'event ' || n FROM events
    UNION ALL SELECT 'taken ' || n FROM taken
    UNION ALL SELECT 'taken ' || n FROM taken_by_rival
    UNION ALL SELECT 'fresh ' || n FROM fresh
    UNION ALL SELECT 'even ' || n FROM even
    UNION ALL SELECT concat_ws(' ', 'region', region, total, top) FROM regions
    UNION ALL SELECT 'large ' || id FROM large";

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Model {
    pub has_schema: bool,
    /// To the region.
    pub customers: BTreeMap<u64, u64>,
    /// To the highest revision, from which the order's values follow.
    pub orders: BTreeMap<u64, u64>,
    /// They are numbered from 0.
    pub events: u64,
    pub taken: u64,
    pub large_from: u64,
}

/// The customer and the amount.
pub fn order(id: u64, revision: u64) -> (u64, u64) {
    ((id + revision * 7) % 40, (id * 31 + revision * 17) % 100)
}

impl Model {
    pub fn offer_order(&mut self, id: u64, revision: u64) {
        let held = self.orders.entry(id).or_default();
        *held = revision.max(*held);
    }

    /// `None` until there are tables.
    pub fn lines(&self) -> Option<Vec<String>> {
        let mut lines: Vec<String> =
            self.customers.iter().map(|(id, region)| format!("customer {id} {region}")).collect();
        let mut regions = BTreeMap::<u64, (u64, u64)>::new();
        for (&id, &revision) in &self.orders {
            let (customer, amount) = order(id, revision);
            lines.push(format!("order {id} {customer} {amount}"));
            lines.extend((amount >= self.large_from).then(|| format!("large {id}")));
            if let Some((total, top)) = self.customers.get(&customer).map(|region| regions.entry(*region).or_default())
            {
                (*total, *top) = (*total + amount, amount.max(*top));
            }
        }
        lines.extend(regions.iter().map(|(region, (total, top))| format!("region {region} {total} {top}")));
        for n in 0..self.events {
            lines.extend([format!("event {n}"), format!("{} {n}", if n < self.taken { "taken" } else { "fresh" })]);
            lines.extend((n % 2 == 0).then(|| format!("even {n}")));
        }
        lines.sort();
        self.has_schema.then_some(lines)
    }
}
