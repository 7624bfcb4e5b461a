//! The shop's tables and views as a circuit. Each step of it takes upserts and deletes, and gives the views' changes.

use dbsp::operator::time_series::{RelOffset, RelRange};
use dbsp::typed_batch::SpineSnapshot;
use dbsp::utils::{Tup2, Tup3, Tup4};
use dbsp::{DBData, MapHandle, OrdIndexedZSet, OutputHandle, RootCircuit, Stream};

/// The region or category, and the name.
pub type Labels = Tup2<String, String>;
/// The customer, day, status and total.
pub type Order = Tup4<i64, u32, String, i64>;
/// The order, and the line's number in it.
pub type LineKey = Tup2<i64, i64>;
/// The product, quantity and amount.
pub type Line = Tup3<i64, i64, i64>;
/// The category and the region.
pub type Market = Tup2<String, String>;
/// The negated revenue and the product, so that the best sorts first.
pub type Rank = Tup2<i64, i64>;

pub type Table<K, V> = MapHandle<K, V, ()>;
pub type Changes<K, V> = OutputHandle<SpineSnapshot<OrdIndexedZSet<K, V>>>;
type Rows<K, V> = Stream<RootCircuit, OrdIndexedZSet<K, V>>;

pub struct Shop {
    pub customers: Table<i64, Labels>,
    pub products: Table<i64, Labels>,
    pub orders: Table<i64, Order>,
    pub lines: Table<LineKey, Line>,
    pub by_status: Changes<String, i64>,
    pub running_total: Changes<u32, i64>,
    pub order_counts: Changes<i64, i64>,
    pub best_sellers: Changes<String, Rank>,
    pub by_market: Changes<Market, i64>,
}

pub fn build(circuit: &mut RootCircuit) -> anyhow::Result<Shop> {
    let (customers, to_customers) = table::<i64, Labels>(circuit);
    let (products, to_products) = table::<i64, Labels>(circuit);
    let (orders, to_orders) = table::<i64, Order>(circuit);
    let (lines, to_lines) = table::<LineKey, Line>(circuit);
    let regions = customers.map_index(|(id, Tup2(region, _))| (*id, region.clone()));
    let categories = products.map_index(|(id, Tup2(category, _))| (*id, category.clone()));
    let by_status = sums(&orders.map_index(|(_, Tup4(_, _, status, total))| (status.clone(), *total)));
    Ok(Shop {
        customers: to_customers,
        products: to_products,
        orders: to_orders,
        lines: to_lines,
        by_status: by_status.accumulate_output(),
        running_total: running_total(&orders).accumulate_output(),
        order_counts: order_counts(&regions, &orders).accumulate_output(),
        best_sellers: best_sellers(&categories, &lines).accumulate_output(),
        by_market: by_market(&regions, &categories, &orders, &lines).accumulate_output(),
    })
}

/// Rows are always replaced whole, so there is no patch to apply.
fn table<K: DBData, V: DBData>(circuit: &RootCircuit) -> (Rows<K, V>, Table<K, V>) {
    circuit.add_input_map(|_, ()| {})
}

/// The count keeps a group whose values add up to zero.
fn sums<K: DBData>(rows: &Rows<K, i64>) -> Rows<K, i64> {
    rows.aggregate_linear_postprocess(|value| Tup2(*value, 1_i64), |Tup2(sum, _count)| sum)
}

fn running_total(orders: &Rows<i64, Order>) -> Rows<u32, i64> {
    let by_day = sums(&orders.map_index(|(_, Tup4(_, day, _, total))| (*day, *total)));
    let up_to_the_day = RelRange::new(RelOffset::Before(u32::MAX), RelOffset::Before(0));
    by_day
        .partitioned_rolling_aggregate_linear(|revenue| ((), *revenue), |revenue| *revenue, |sum| sum, up_to_the_day)
        .map_index(|(_, Tup2(day, running))| (*day, running.unwrap_or(0)))
}

fn order_counts(customers: &Rows<i64, String>, orders: &Rows<i64, Order>) -> Rows<i64, i64> {
    let placed = sums(&orders.map_index(|(_, Tup4(customer, ..))| (*customer, 1)));
    let placed = placed.map_index(|(customer, count)| (*customer, Some(*count)));
    customers.map_index(|(id, _)| (*id, ())).left_join_index(&placed, |id, (), count| Some((*id, count.unwrap_or(0))))
}

fn best_sellers(categories: &Rows<i64, String>, lines: &Rows<LineKey, Line>) -> Rows<String, Rank> {
    let revenues = sums(&lines.map_index(|(_, Tup3(product, _, amount))| (*product, *amount)));
    revenues.join_index(categories, |id, revenue, category| Some((category.clone(), Tup2(-revenue, *id)))).topk_asc(3)
}

fn by_market(
    regions: &Rows<i64, String>,
    categories: &Rows<i64, String>,
    orders: &Rows<i64, Order>,
    lines: &Rows<LineKey, Line>,
) -> Rows<Market, i64> {
    let by_customer = orders.map_index(|(id, Tup4(customer, ..))| (*customer, *id));
    let order_regions = by_customer.join_index(regions, |_, order, region| Some((*order, region.clone())));
    let by_order = lines.map_index(|(Tup2(order, _), Tup3(product, _, amount))| (*order, Tup2(*product, *amount)));
    let by_product = by_order
        .join_index(&order_regions, |_, Tup2(product, amount), region| Some((*product, Tup2(region.clone(), *amount))));
    sums(&by_product.join_index(categories, |_, Tup2(region, amount), category| {
        Some((Tup2(category.clone(), region.clone()), *amount))
    }))
}
