//! Each query runs on DataFusion alone with all the memory that it wants, and then under a limit that it far exceeds.
#![allow(clippy::unwrap_used, clippy::panic)]

mod repartition;

use std::sync::Arc;
use std::time::Duration;

use arrow::array::{ArrayRef, Int64Array, RecordBatch, StringViewArray};
use arrow::util::display::array_value_to_string;
use datafusion::common::tree_node::{TreeNode, TreeNodeRecursion};
use datafusion::common::{DataFusionError, Result};
use datafusion::datasource::MemTable;
use datafusion::execution::{SendableRecordBatchStream, SessionStateBuilder};
use datafusion::physical_plan::ExecutionPlan;
use datafusion::prelude::{SessionConfig, SessionContext};
use evenkeel_corrections::{Check, stoppable_windows};
use evenkeel_spill::{Budget, Thrift, content_bytes, pieces, rewrite};
use futures::{FutureExt, StreamExt, TryStreamExt};

const LIMIT: usize = 256 << 10;
/// For what cannot spill. The heap of a LIMIT and an empty table of groups need the larger.
const TIGHT: usize = LIMIT / 2;
const ROOMY: usize = 16 << 20;

/// `id` is unique, `k` has NULLs and repeats, `hot` is mostly 0, and `g` has 3 values.
fn table(rows: i64, seed: u64, partitions: usize) -> Arc<MemTable> {
    let mut random = fastrand::Rng::with_seed(seed);
    let mut batch = |ids: std::ops::Range<i64>| {
        let k: Int64Array =
            ids.clone().map(|_| Some(random.i64(..rows).rem_euclid(rows)).filter(|k| k % 17 != 0)).collect();
        let hot = Int64Array::from_iter_values(ids.clone().map(|id| if id % 10 == 0 { id } else { 0 }));
        let g = Int64Array::from_iter_values(ids.clone().map(|id| id % 3));
        let s =
            StringViewArray::from_iter_values(ids.clone().map(|_| format!("a text past twelve {}", random.u16(..))));
        let id = Int64Array::from_iter_values(ids);
        let columns: [ArrayRef; 5] = [Arc::new(id), Arc::new(k), Arc::new(hot), Arc::new(g), Arc::new(s)];
        let named = ["id", "k", "hot", "g", "s"].into_iter().zip(columns).map(|(name, values)| (name, values, true));
        RecordBatch::try_from_iter_with_nullable(named).unwrap()
    };
    let mut parts = vec![Vec::new(); partitions];
    for (number, start) in (0..rows).step_by(200).enumerate() {
        parts[number % partitions].push(batch(start..rows.min(start + 200)));
    }
    Arc::new(MemTable::try_new(parts[0][0].schema(), parts).unwrap())
}

#[derive(Clone, Copy, Debug)]
enum Shape {
    OnePartition,
    /// All partitions of a join share its left side.
    Shared,
    Partitioned,
}

const SHAPES: [Shape; 3] = [Shape::OnePartition, Shape::Shared, Shape::Partitioned];

fn session(shape: Shape, rows: i64) -> SessionContext {
    let partitions = if matches!(shape, Shape::OnePartition) { 1 } else { 3 };
    let mut config = SessionConfig::new().with_target_partitions(partitions).with_batch_size(256);
    let optimizer = &mut config.options_mut().optimizer;
    let shared_below = if matches!(shape, Shape::Shared) { usize::MAX } else { 0 };
    optimizer.hash_join_single_partition_threshold = shared_below;
    optimizer.hash_join_single_partition_threshold_rows = shared_below;
    let state = SessionStateBuilder::new_with_default_features().with_config(config);
    let rules = evenkeel_corrections::physical_rules(false, Vec::new());
    let session = SessionContext::new_with_state(state.with_physical_optimizer_rules(rules).build());
    session.register_table("a", table(rows, 1, partitions)).unwrap();
    session.register_table("b", table(rows * 3 / 4, 2, partitions)).unwrap();
    session
}

async fn plan(session: &SessionContext, sql: &str, thrift: Thrift) -> Arc<dyn ExecutionPlan> {
    let logical = rewrite(session.sql(sql).await.unwrap().into_optimized_plan().unwrap(), thrift).unwrap();
    let check: Check = Arc::new(|| Ok(()));
    let logical = stoppable_windows(logical, &check).unwrap();
    let state = session.state();
    state.query_planner().create_physical_plan(&logical, &state).await.unwrap()
}

async fn start(session: &SessionContext, budget: &Budget, sql: &str, thrift: Thrift) -> SendableRecordBatchStream {
    let plan = plan(session, sql, thrift).await;
    budget.execute(plan, &session.copied_config(), &session.runtime_env(), thrift).unwrap()
}

fn lines(batches: &[RecordBatch]) -> Vec<String> {
    let line = |batch: &RecordBatch, row| {
        let values = batch.columns().iter().map(|column| array_value_to_string(column, row).unwrap());
        values.collect::<Vec<_>>().join("|")
    };
    batches.iter().flat_map(|batch| (0..batch.num_rows()).map(move |row| line(batch, row))).collect()
}

async fn limited(session: &SessionContext, sql: &str, thrift: Thrift, most_unspillable: usize) -> Result<Vec<String>> {
    let budget = Budget::new(LIMIT, 1).with_most_unspillable(most_unspillable);
    let batches: Vec<RecordBatch> = start(session, &budget, sql, thrift).await.try_collect().await?;
    Ok(lines(&batches))
}

/// The order counts if the query ends in one.
async fn agree(rows: i64, thrift: Thrift, most_unspillable: usize, queries: &[impl AsRef<str>]) {
    for shape in SHAPES {
        let session = session(shape, rows);
        for sql in queries.iter().map(AsRef::as_ref) {
            let mut expected = lines(&session.sql(sql).await.unwrap().collect().await.unwrap());
            let mut found = limited(&session, sql, thrift, most_unspillable)
                .await
                .unwrap_or_else(|it| panic!("{shape:?} {sql}: {it}"));
            if sql.rsplit(')').next().is_some_and(|end| !end.contains("ORDER BY")) {
                expected.sort();
                found.sort();
            }
            assert!(!expected.is_empty(), "{sql} tests nothing");
            assert!(found == expected, "{shape:?} {sql}: {} rows for {}", found.len(), expected.len());
        }
    }
}

fn every_join(on: &str) -> Vec<String> {
    let mut queries = Vec::new();
    for (left, right) in [("a", "b"), ("b", "a")] {
        for kind in ["INNER", "LEFT", "RIGHT", "FULL"] {
            queries.push(format!("SELECT x.id, y.s FROM {left} x {kind} JOIN {right} y ON {on}"));
        }
        for test in ["EXISTS", "NOT EXISTS", "x.g = 1 OR EXISTS"] {
            queries.push(format!("SELECT id, s FROM {left} x WHERE {test} (SELECT 1 FROM {right} y WHERE {on})"));
        }
    }
    queries
}

#[tokio::test(flavor = "multi_thread")]
async fn joins_by_key() {
    agree(4000, Thrift::Fast, TIGHT, &every_join("x.k = y.k AND x.id + y.id > 900")).await;
    let others = [
        "SELECT count(*) FROM a JOIN b ON a.s = b.s",
        "SELECT a.id, b.id FROM a JOIN b ON a.k IS NOT DISTINCT FROM b.k WHERE b.g = 0",
        "SELECT id, s FROM a WHERE k NOT IN (SELECT k FROM b WHERE k > 0)",
        "SELECT count(s) FROM a WHERE k NOT IN (SELECT k FROM b)",
        "SELECT count(*) FROM (SELECT a.s FROM a JOIN b ON a.id = b.id LIMIT 1500)",
    ];
    agree(4000, Thrift::Fast, TIGHT, &others).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn joins_on_one_key_or_none() {
    agree(900, Thrift::Fast, TIGHT, &every_join("x.hot = y.hot AND x.k + y.id = 700")).await;
    agree(900, Thrift::Fast, TIGHT, &every_join("x.k + y.id = 700")).await;
    agree(900, Thrift::Fast, TIGHT, &["SELECT sum(a.k * b.id), max(b.s) FROM a, b"]).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn joins_on_a_band_in_memory_and_on_disk() {
    let bands = [
        "x.k BETWEEN y.id - 1 AND y.id",
        "x.g = y.g AND x.id > y.k AND x.id <= y.k + y.id % 5 AND x.s < y.s",
        "(x.hot IS NOT DISTINCT FROM y.hot) AND x.k / 2.0 < y.id / 2.0 + 1 AND y.id <= x.k + x.g - 1",
    ];
    for band in bands {
        agree(150, Thrift::Fast, TIGHT, &every_join(band)).await;
    }
    let on_disk = every_join("x.hot % 50 = y.hot % 50 AND x.g = y.g AND x.k BETWEEN y.id - 30 AND y.id");
    agree(1100, Thrift::Fast, TIGHT, &on_disk[..7]).await;
    // The end cannot be computed for a row that no key leads to.
    let guarded = "SELECT a.id, b.id FROM a JOIN b ON a.id + 1 = b.id AND a.k BETWEEN -b.id AND 9000 / b.id";
    agree(150, Thrift::Fast, TIGHT, &[guarded]).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn a_join_keeps_the_order_that_the_plan_relies_on() {
    let sorted = "(SELECT * FROM a ORDER BY id DESC LIMIT 3900)";
    let queries = ["JOIN", "RIGHT JOIN"]
        .map(|join| format!("SELECT b.s, x.s FROM b {join} {sorted} x ON b.id = x.k ORDER BY x.id DESC"));
    agree(4000, Thrift::Fast, ROOMY, &queries).await;
    let on_a_band = "SELECT x.id FROM b RIGHT JOIN (SELECT * FROM a ORDER BY id DESC LIMIT 140) x
                     ON b.g = x.g AND b.id BETWEEN x.k AND x.k + 1 ORDER BY x.id DESC";
    agree(150, Thrift::Fast, ROOMY, &[on_a_band]).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn sorts_and_aggregates() {
    let queries = [
        "SELECT * FROM a ORDER BY s DESC, k NULLS FIRST, id",
        "SELECT id, make_array(s, s), struct(s, k) FROM a ORDER BY k, id",
        "SELECT DISTINCT s, g FROM a",
        "SELECT k, count(*), max(s), avg(id), count(DISTINCT g) FROM a GROUP BY k",
        "SELECT k, g, sum(id) FROM a GROUP BY ROLLUP (g, k)",
        "SELECT k % 500, array_agg(id ORDER BY id), median(id) FROM a GROUP BY 1",
    ];
    agree(12_000, Thrift::Fast, ROOMY, &queries).await;
    agree(12_000, Thrift::Frugal, TIGHT, &["SELECT id, s FROM a ORDER BY s, id LIMIT 10 OFFSET 11000"]).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn windows_over_small_partitions_and_totals_over_large_ones() {
    let queries = [
        "SELECT id, ntile(3) OVER w, cume_dist() OVER w FROM a WINDOW w AS (PARTITION BY id / 40 ORDER BY s, id)",
        "SELECT id, s, sum(k) OVER (), max(s) OVER () FROM a",
        "SELECT id, s, count(k) OVER (PARTITION BY hot) FROM a",
    ];
    agree(6000, Thrift::Fast, TIGHT, &queries).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn calls_that_hold_a_whole_group_have_a_frugal_form() {
    let ahead = "ORDER BY s, id ROWS BETWEEN 1 FOLLOWING AND UNBOUNDED FOLLOWING";
    let whole = "ORDER BY s, id ROWS BETWEEN UNBOUNDED PRECEDING AND UNBOUNDED FOLLOWING";
    let window = |call: &str, over: &str| format!("SELECT id, s, {call} OVER (PARTITION BY g {over}) FROM a");
    let queries = [
        window("ntile(7)", "ORDER BY s, id"),
        window("ntile(9000)", "ORDER BY id"),
        window("percent_rank()", "ORDER BY k / 50"),
        window("cume_dist()", "ORDER BY k / 50 DESC"),
        window("sum(k) FILTER (WHERE id > 70)", ""),
        format!("SELECT id, s, sum(k) OVER w, ntile(2) OVER w, last_value(k) OVER w FROM a WINDOW w AS ({ahead})"),
        format!("SELECT id, s, first_value(k) OVER w, last_value(k) OVER w FROM a WINDOW w AS ({whole})"),
        "SELECT count(DISTINCT s), sum(DISTINCT k) FILTER (WHERE g > 0), count(*) FROM a".into(),
    ];
    let session = session(Shape::OnePartition, 6000);
    for sql in &queries {
        let refusal = limited(&session, sql, Thrift::Fast, TIGHT).await.unwrap_err();
        assert!(matches!(refusal.find_root(), DataFusionError::ResourcesExhausted(_)), "{sql}: {refusal}");
    }
    agree(6000, Thrift::Frugal, TIGHT, &queries).await;
    agree(6000, Thrift::Frugal, ROOMY, &["SELECT g, count(DISTINCT s), avg(DISTINCT k), max(id) FROM a GROUP BY g"])
        .await;
}

#[tokio::test(flavor = "multi_thread")]
async fn explain_analyze_shows_what_was_spilled() {
    let session = session(Shape::Partitioned, 4000);
    let sql = "EXPLAIN ANALYZE SELECT a.s, b.s FROM a JOIN b ON a.id = b.id";
    let text = limited(&session, sql, Thrift::Fast, TIGHT).await.unwrap().concat();
    let join = text.lines().find(|line| line.contains("HashJoinExec")).unwrap();
    assert!(
        join.contains("output_rows=3.00 K") && join.contains("spilled_bytes") && !join.contains("=0.0 B"),
        "{join}"
    );
}

#[tokio::test(flavor = "multi_thread")]
async fn idle_plans_make_others_spill_and_not_wait() {
    let session = session(Shape::Partitioned, 60_000);
    let budget = Budget::new(16 << 20, 1);
    let sql = "SELECT a.s, b.s FROM a JOIN b ON a.id = b.id";
    let mut idle = Vec::new();
    for _ in 0..5 {
        let mut rows = start(&session, &budget, sql, Thrift::Fast).await;
        rows.next().await.unwrap().unwrap();
        idle.push(rows);
    }
    assert!(budget.reserved() < 12 << 20, "{} bytes are held", budget.reserved());
    let batches: Vec<RecordBatch> = start(&session, &budget, sql, Thrift::Fast).await.try_collect().await.unwrap();
    assert_eq!(batches.iter().map(RecordBatch::num_rows).sum::<usize>(), 45_000);
    drop(idle);
    let freed = async {
        while budget.reserved() > 0 {
            tokio::time::sleep(Duration::from_millis(5)).await;
        }
    };
    tokio::time::timeout(Duration::from_secs(60), freed).await.unwrap();
}

#[tokio::test]
async fn large_plans_take_turns_and_small_ones_pass() {
    let session = session(Shape::OnePartition, 100_000);
    let budget = Budget::new(16 << 20, 1);
    let mut large = Vec::new();
    for _ in 0..3 {
        large.push(start(&session, &budget, "SELECT s FROM a ORDER BY s", Thrift::Fast).await);
    }
    let mut held = Vec::new();
    for rows in &mut large {
        assert!(rows.next().now_or_never().is_none());
        held.push(budget.reserved());
        tokio::task::yield_now().await;
    }
    assert!(0 < held[0] && held[0] < held[1] && held[1] == held[2], "{held:?}");
    let small = start(&session, &budget, "SELECT DISTINCT * FROM (VALUES (2), (2))", Thrift::Fast).await;
    assert_eq!(lines(&small.try_collect::<Vec<_>>().await.unwrap()), ["2"]);
}

#[tokio::test]
async fn a_window_stops_when_it_is_told_to() {
    let session = session(Shape::OnePartition, 400);
    let sql = "SELECT median(k) OVER (ORDER BY id ROWS BETWEEN 9 PRECEDING AND 9 FOLLOWING) FROM a";
    let logical = session.sql(sql).await.unwrap().into_optimized_plan().unwrap();
    let check: Check = Arc::new(|| Err(DataFusionError::Execution("stopped".into())));
    let state = session.state();
    let logical = stoppable_windows(logical, &check).unwrap();
    let physical = state.query_planner().create_physical_plan(&logical, &state).await.unwrap();
    let mut windows = 0;
    let count = |step: &Arc<dyn ExecutionPlan>| {
        windows += usize::from(step.name().contains("Window"));
        Ok(TreeNodeRecursion::Continue)
    };
    physical.apply(count).unwrap();
    let error = datafusion::physical_plan::collect(physical, session.task_ctx()).await.unwrap_err();
    assert_eq!((windows, error.find_root().message().as_ref()), (1, "stopped"));
}

#[test]
fn rows_that_share_one_long_text_are_cut_by_what_a_copy_would_take() {
    let one = StringViewArray::from_iter_values(["x".repeat(1000)]);
    let shared = arrow::compute::take(&one, &Int64Array::from(vec![0; 64]), None).unwrap();
    let cut = pieces(RecordBatch::try_from_iter([("s", shared)]).unwrap(), 5000);
    assert_eq!(cut.iter().map(|piece| (piece.num_rows(), content_bytes(piece))).collect::<Vec<_>>(), [(4, 4064); 16]);
}
