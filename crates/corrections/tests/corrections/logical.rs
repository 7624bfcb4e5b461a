//! The rewrites of a query, the guards of optimiser rules, and `sum`.

use evenkeel_corrections::correct;

use crate::answers::Without::{CheckedSum, Guard, Nothing, Rewrites};
use crate::answers::{answer, block_on, context, is_right, is_wrong};

#[test]
fn set_operations_count_duplicates() {
    is_wrong(Rewrites, "SELECT x FROM l EXCEPT ALL SELECT k FROM r", "1 NULL");
    is_wrong(Rewrites, "SELECT x FROM l INTERSECT ALL SELECT y FROM r", "1 NULL");
}

#[test]
fn in_has_three_values() {
    is_wrong(Rewrites, "SELECT x FROM l WHERE x NOT IN (SELECT y FROM r) OR x = 7", "");
    is_wrong(Rewrites, "SELECT DISTINCT x, x IN (SELECT y FROM r) FROM l", "1,true 2,NULL NULL,NULL");
    is_right("SELECT x FROM l WHERE x NOT IN (SELECT y FROM r WHERE k = x)", "NULL");
    is_right("SELECT x FROM l WHERE x > ALL (SELECT y FROM r WHERE k = 1 AND y < 5)", "2");
}

#[test]
fn a_total_over_no_rows_is_still_a_row() {
    is_wrong(Rewrites, "SELECT count(*) FROM l WHERE EXISTS (SELECT max(y) FROM r WHERE k = x)", "5");
    is_right("SELECT x FROM l WHERE 0 IN (SELECT count(*) FROM r WHERE k = x)", "NULL");
    is_wrong(Rewrites, "SELECT DISTINCT x, (SELECT count(*) FROM r WHERE k < x) FROM l", "1,0 2,2 NULL,0");
}

#[test]
fn a_correlated_limit_counts_for_each_outer_row() {
    let sql = "SELECT DISTINCT x, (SELECT y FROM r WHERE k = x ORDER BY y DESC LIMIT 1) FROM l";
    is_wrong(Rewrites, sql, "1,5 2,NULL NULL,NULL");
}

#[test]
fn a_scalar_subquery_fails_only_for_outer_rows_with_several_matches() {
    let error = answer("SELECT (SELECT y FROM r WHERE k = x) FROM l", Nothing).unwrap_err();
    assert!(error.to_string().contains("more than one row"), "{error}");
    is_wrong(Rewrites, "SELECT (SELECT k FROM r WHERE k = x) FROM l WHERE x = 2", "2");
}

#[test]
fn a_scalar_subquery_without_a_row_is_null_whatever_its_column() {
    let none = "(SELECT count(*) FROM r WHERE k > 9 GROUP BY k)";
    is_wrong(Rewrites, &format!("SELECT coalesce({none}, 0), {none} IS NULL"), "0,true");
    is_wrong(Rewrites, &format!("SELECT count(*) FROM (SELECT {none} AS n FROM l) t WHERE n IS NULL"), "5");
}

#[test]
fn an_offset_in_a_subquery_keeps_its_order() {
    let skipped = "SELECT a.k AS n, b.k FROM r a LEFT JOIN r b ON a.k = b.k ORDER BY 1 DESC, 2 OFFSET 1";
    is_wrong(Rewrites, &format!("SELECT n, rank() OVER (ORDER BY n) FROM ({skipped}) t"), "1,1 1,1 1,1 1,1");
}

#[test]
fn other_queries_are_left_alone() {
    let sql = "SELECT x FROM l WHERE x > (SELECT min(k) FROM r) LIMIT 1";
    let plan = block_on(async { context(Nothing).await?.state().create_logical_plan(sql).await }).unwrap();
    assert_eq!(correct(&plan).unwrap(), plan);
}

#[test]
fn a_false_filter_removes_a_total() {
    is_wrong(Guard("push_down_filter"), "SELECT * FROM (SELECT count(*), 1 AS one FROM l) t WHERE one = 2", "");
}

#[test]
fn a_constant_may_come_first_in_a_comparison() {
    for (terms, count) in [("x = 1 AND 1 = x", "6"), ("x >= 1 AND 1 < x", "1"), ("x <= 2 AND 2 > x", "6")] {
        is_wrong(Guard("push_down_filter"), &format!("SELECT count(*) FROM l JOIN r ON x = k AND {terms}"), count);
    }
}

#[test]
fn merged_lists_stay_unknown_for_null() {
    let sql = "SELECT count(*) FROM l WHERE x NOT IN (1, 5) OR x NOT IN (2, 6)";
    is_right(&format!("SELECT ({sql}) = count(x) FROM l"), "true");
    is_wrong(
        Guard("simplify_expressions"),
        "SELECT x IN (1, 5) AND x IN (2, 6) FROM l WHERE x IS NULL LIMIT 1",
        "NULL",
    );
}

#[test]
fn whole_seconds_are_compared_with_all_of_a_finer_time() {
    let bound = "to_timestamp_micros(1500000)";
    is_wrong(Guard("simplify_expressions"), &format!("SELECT x FROM l WHERE to_timestamp_seconds(x) >= {bound}"), "2");
    is_right(&format!("SELECT count(*) FROM l WHERE to_timestamp_seconds(x) IN ({bound}, {bound})"), "0");
}

#[test]
fn a_sliding_sum_of_floats_forgets_the_values_that_left() {
    let sums = "SELECT k, sum(v) OVER (ORDER BY k ROWS BETWEEN CURRENT ROW AND 1 FOLLOWING) AS s";
    is_wrong(
        CheckedSum,
        &format!("SELECT s FROM ({sums} FROM (VALUES (1, 1e20), (2, 1.5e0)) t(k, v)) WHERE k = 2"),
        "1.5",
    );
}

#[test]
fn an_aggregate_may_repeat_a_key_of_its_order() {
    let lists =
        "SELECT array_agg(y ORDER BY y, y DESC) AS a, array_agg(y ORDER BY y DESC NULLS LAST) FROM r GROUP BY k";
    is_wrong(Guard("drop_repeated_keys"), &format!("SELECT max(a[1]) FROM ({lists}) WHERE a[1] = 1"), "1");
}

#[test]
fn each_equality_keeps_its_own_treatment_of_nulls() {
    let chain = "SELECT count(*) FROM l JOIN r ON (x IS NOT DISTINCT FROM y) JOIN r s ON s.k = r.k";
    is_wrong(Guard("eliminate_cross_join"), chain, "7");
    let filtered = "SELECT count(*) FROM r JOIN r s ON (r.k IS NOT DISTINCT FROM s.k) WHERE r.y = s.y";
    is_wrong(Guard("extract_equijoin_predicate"), filtered, "2");
}

#[test]
fn a_sum_of_integers_never_wraps_around() {
    let sql = "SELECT sum(9223372036854775807 - k) FROM r";
    assert!(answer(sql, Nothing).is_err());
    assert!(answer(sql, CheckedSum).is_ok(), "DataFusion is right without checked_sum");
}
