//! The corrections to physical plans.

use std::sync::Arc;

use arrow::array::{ArrayRef, Int64Array, RecordBatch};
use arrow::datatypes::{DataType, Field, Schema};
use datafusion::common::{Result, config::ConfigOptions};
use datafusion::datasource::memory::MemorySourceConfig;
use datafusion::logical_expr::{EmitTo, Operator};
use datafusion::physical_expr::expressions::{Column, binary, lit};
use datafusion::physical_optimizer::filter_pushdown::FilterPushdown;
use datafusion::physical_plan::aggregates::AggregateExec;
use datafusion::physical_plan::filter::FilterExecBuilder;
use datafusion::physical_plan::{ExecutionPlan, collect};
use evenkeel_corrections::{PhysicalRule, physical_rules};

use crate::answers::Without::{self, Nothing, Rule};
use crate::answers::{block_on, context, is_wrong};

#[test]
fn a_constant_is_forgotten_where_it_can_be_null() {
    let sql = "SELECT c, count(*) OVER (PARTITION BY c) FROM (SELECT k, 7 AS c FROM r) a FULL JOIN r b ON a.k = b.y";
    is_wrong(Rule("Forget"), sql, "7,3 7,3 7,3 NULL,2 NULL,2");
}

#[test]
fn a_recursion_keeps_the_rows_after_two_whose_hashes_collide() {
    let start = "SELECT * FROM (VALUES (1, 0, NULL), (1, NULL, 0), (2, 2, 2), (2, 2, 2), (3, 3, 3)) v";
    let sql = format!("WITH RECURSIVE t (a, b, c) AS ({start} UNION SELECT a, b, c FROM t) SELECT count(*) FROM t");
    is_wrong(Rule("KeepNewRows"), &sql, "4");
}

#[test]
fn an_equality_is_forgotten_above_grouping_sets() {
    let sql = "SELECT k, y FROM r WHERE k = y GROUP BY GROUPING SETS ((k, y), (k), (y)) ORDER BY k, y DESC LIMIT 1";
    is_wrong(Rule("Forget"), sql, "1,NULL");
}

#[test]
fn a_sort_by_a_constant_is_there_when_it_is_needed() {
    let joined = "SELECT coalesce(a.y, 0) AS n, a.k FROM r a JOIN r b ON a.y = b.y";
    is_wrong(Rule("RestoreSorts"), &format!("SELECT n, rank() OVER (ORDER BY n) FROM ({joined}) s WHERE n = 1"), "1,1");
}

/// Counts the rows that pass two filters, on two columns of one name. A join of two tables can yield such columns.
fn rows_past_filters(rules: &[PhysicalRule]) -> Result<usize> {
    let field = Field::new("y", DataType::Int64, false);
    let schema = Arc::new(Schema::new(vec![field.clone(), field]));
    let columns = [1, 2].map(|value| Arc::new(Int64Array::from(vec![value])) as ArrayRef);
    let row = RecordBatch::try_new(schema.clone(), columns.into())?;
    let mut plan: Arc<dyn ExecutionPlan> = MemorySourceConfig::try_new_exec(&[vec![row]], schema.clone(), None)?;
    for (index, value) in [(0, 1_i64), (1, 2)] {
        let predicate = binary(Arc::new(Column::new("y", index)), Operator::Eq, lit(value), &schema)?;
        plan = Arc::new(FilterExecBuilder::new(predicate, plan).apply_projection(Some(vec![0, 1]))?.build()?);
    }
    for rule in rules {
        plan = rule.optimize(plan, &ConfigOptions::default())?;
    }
    Ok(block_on(collect(plan, Arc::default()))?.iter().map(RecordBatch::num_rows).sum())
}

#[test]
fn a_filter_keeps_to_its_column_among_those_of_one_name() {
    assert_eq!(rows_past_filters(&physical_rules(false, Vec::new())).unwrap(), 1);
    let pushed_down = rows_past_filters(&[Arc::new(FilterPushdown::new())]).unwrap();
    assert_ne!(pushed_down, 1, "DataFusion is right with FilterPushdown");
}

/// How many bytes a grouped `count(DISTINCT)` holds after it has handed over the state of many values.
fn bytes_kept(without: Without) -> usize {
    let sql = "SELECT k, count(DISTINCT y), count(DISTINCT k) FROM r GROUP BY k";
    let planned = block_on(async { context(without).await?.sql(sql).await?.create_physical_plan().await });
    let mut step: Arc<dyn ExecutionPlan> = planned.unwrap();
    while !step.is::<AggregateExec>() {
        step = step.children()[0].clone();
    }
    let mut accumulator =
        step.downcast_ref::<AggregateExec>().unwrap().aggr_expr()[0].create_groups_accumulator().unwrap();
    let values: ArrayRef = Arc::new(Int64Array::from_iter_values(0..100_000));
    accumulator.update_batch(&[values], &vec![0; 100_000], None, 1).unwrap();
    accumulator.state(EmitTo::All).unwrap();
    accumulator.size()
}

#[test]
fn a_distinct_count_frees_its_memory_when_it_spills() {
    assert!(bytes_kept(Nothing) < 10_000);
    assert!(bytes_kept(Rule("ReleaseDistinctSets")) > 800_000, "DataFusion is right without ReleaseDistinctSets");
}

#[test]
fn a_window_is_partitioned_by_a_constant_that_a_column_equals() {
    let window = "PARTITION BY y % 1, y ORDER BY k ROWS BETWEEN 1 PRECEDING AND 1 FOLLOWING";
    is_wrong(Rule("Forget"), &format!("SELECT y, max(k) OVER ({window}) FROM r WHERE k = 1"), "1,1 5,1");
}

#[test]
fn a_running_maximum_is_sorted_with_its_leading_nulls_last() {
    let running = "max(nullif(y, 1)) OVER (ORDER BY y ROWS UNBOUNDED PRECEDING)";
    is_wrong(Rule("ForgetWindowOrder"), &format!("SELECT {running} AS m FROM r ORDER BY m LIMIT 1"), "5");
}

#[test]
fn a_sliding_count_is_sorted_where_it_falls() {
    let sliding = "count(x) OVER (ORDER BY x ROWS 1 PRECEDING)";
    is_wrong(Rule("ForgetWindowOrder"), &format!("SELECT {sliding} AS n FROM l ORDER BY n LIMIT 2"), "1 1");
}
