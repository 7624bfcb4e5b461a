//! The 22 TPC-H queries as views.

#[path = "../../../examples/support/tpch.rs"]
mod files;

use evenkeel_engine::{Config, Load};
use tpchgen::{distribution::Distributions, text::TextPool};

use super::{assert_all_incremental, create, with_large_stack};
use crate::sandbox::{Client, Sandbox};

const SCALE: f64 = 0.001;
const ROUNDS: usize = 2;

/// At this scale the queries' filters would pass next to nothing, so the data is moved towards them.
const CONCENTRATE: &str = "
    UPDATE supplier SET s_nationkey = [6, 7, 2, 3, 20, 8, 7, 6, 8, 20][s_suppkey];
    UPDATE customer SET c_nationkey = [6, 7, 8, 2][c_custkey % 4 + 1];
    UPDATE part SET p_size = 15, p_type = 'LARGE BRASS', p_name = 'forest green' WHERE p_partkey % 7 = 0;
    UPDATE part SET p_brand = 'Brand#23', p_container = 'MED BOX', p_size = 3 WHERE p_partkey % 7 IN (1, 2);
    UPDATE part SET p_type = 'ECONOMY ANODIZED STEEL' WHERE p_partkey % 7 = 3;
    UPDATE supplier SET s_nationkey = 3 WHERE s_suppkey = 2;
    UPDATE lineitem SET l_quantity = 49 WHERE l_orderkey % 5 = 0";

const DIMENSION_CHANGES: [&str; ROUNDS] = [
    "UPDATE supplier SET s_nationkey = 7, s_comment = 'Customer Complaints' WHERE s_suppkey = 3;
     UPDATE customer SET c_mktsegment = 'BUILDING', c_acctbal = c_acctbal + 900 WHERE c_custkey % 9 = 0;
     UPDATE part SET p_type = 'PROMO BRASS', p_size = 15 WHERE p_partkey % 11 = 0;
     UPDATE partsupp SET ps_supplycost = ps_supplycost / 2 WHERE ps_partkey % 5 = 0 AND ps_suppkey % 2 = 0;
     UPDATE nation SET n_regionkey = 2 WHERE n_name = 'FRANCE'",
    "DELETE FROM supplier WHERE s_suppkey = 2;
     DELETE FROM customer WHERE c_custkey % 13 = 1;
     DELETE FROM part WHERE p_partkey % 17 = 1;
     DELETE FROM partsupp WHERE ps_partkey % 14 = 0;
     INSERT INTO customer SELECT c_custkey + 1000, c_name, c_address, c_nationkey, c_phone, c_acctbal, c_mktsegment,
         c_comment FROM customer WHERE c_custkey < 20;
     UPDATE region SET r_name = 'EUROPE' WHERE r_name = 'AMERICA'",
];

fn load_tables(client: &mut Client) {
    let pool = TextPool::new(1 << 16, Distributions::static_default());
    files::write_files(&client.sandbox.path("tpch"), SCALE, ROUNDS, &pool).unwrap();
    for (table, key) in files::TABLES {
        let path = client.sandbox.path(&format!("tpch/{table}.parquet"));
        client.connection.load(Load::new(table).path(path.display().to_string()).key(key.split(", "))).unwrap();
    }
    client.run(CONCENTRATE);
}

#[test]
fn all_queries_follow_orders_and_dimensions() {
    with_large_stack(|| {
        let mut client = Sandbox::new(Config::default()).client();
        load_tables(&mut client);
        (1..=22).for_each(|number| create(&mut client, &format!("q{number}"), &files::query(number, SCALE).unwrap()));
        for (round, dimension_changes) in (1..).zip(DIMENSION_CHANGES) {
            let copy = |table| format!("COPY {table} FROM 'tpch/round-{round}/{table}.parquet'");
            client.run(&format!("BEGIN; {}; {}; COMMIT", copy("orders"), copy("lineitem")));
            client.run(&format!("BEGIN; {dimension_changes}; COMMIT"));
            client.sandbox.verify();
        }
        assert_all_incremental(&mut client);
        let idle =
            "SELECT name FROM system.refreshes WHERE mode = 'incremental' GROUP BY 1 HAVING sum(rows_changed) = 0";
        assert_eq!(client.run(idle), Vec::<Vec<String>>::new(), "the changes should reach every view");
    });
}
