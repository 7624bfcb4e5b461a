//! Answers worked out from the SQL standard, for queries that DataFusion alone gets wrong or refuses.

use evenkeel_incremental::correct;

use crate::database::{Database, sorted};

fn answer(sql: &str) -> datafusion::error::Result<String> {
    let mut database = Database::empty();
    database.put("l", &[], "SELECT column1 AS x FROM (VALUES (1), (1), (1), (2), (NULL))");
    database.put("r", &[], "SELECT column1 AS k, column2 AS y FROM (VALUES (1, 1), (1, 5), (2, NULL))");
    Ok(sorted(&database.run(&correct(&database.plan(sql)?)?)?).join(" "))
}

#[test]
fn set_operations_count_duplicates() {
    assert_eq!(answer("SELECT x FROM l EXCEPT ALL SELECT k FROM r").unwrap(), "1 NULL");
    assert_eq!(answer("SELECT x FROM l INTERSECT ALL SELECT y FROM r").unwrap(), "1 NULL");
}

#[test]
fn in_has_three_values() {
    assert_eq!(answer("SELECT x FROM l WHERE x NOT IN (SELECT y FROM r) OR x = 7").unwrap(), "");
    assert_eq!(answer("SELECT DISTINCT x, x IN (SELECT y FROM r) FROM l").unwrap(), "1,true 2,NULL NULL,NULL");
    assert_eq!(answer("SELECT x FROM l WHERE x NOT IN (SELECT y FROM r WHERE k = x)").unwrap(), "NULL");
    assert_eq!(answer("SELECT x FROM l WHERE x > ALL (SELECT y FROM r WHERE k = 1 AND y < 5)").unwrap(), "2");
}

#[test]
fn a_total_over_no_rows_is_still_a_row() {
    assert_eq!(answer("SELECT count(*) FROM l WHERE EXISTS (SELECT max(y) FROM r WHERE k = x)").unwrap(), "5");
    assert_eq!(answer("SELECT x FROM l WHERE 0 IN (SELECT count(*) FROM r WHERE k = x)").unwrap(), "NULL");
    assert_eq!(answer("SELECT DISTINCT x, (SELECT count(*) FROM r WHERE k < x) FROM l").unwrap(), "1,0 2,2 NULL,0");
}

#[test]
fn a_correlated_limit_counts_for_each_outer_row() {
    let sql = "SELECT DISTINCT x, (SELECT y FROM r WHERE k = x ORDER BY y DESC LIMIT 1) FROM l";
    assert_eq!(answer(sql).unwrap(), "1,5 2,NULL NULL,NULL");
}

#[test]
fn a_scalar_subquery_fails_only_for_outer_rows_with_several_matches() {
    let error = answer("SELECT (SELECT y FROM r WHERE k = x) FROM l").unwrap_err();
    assert!(error.to_string().contains("more than one row"), "{error}");
    assert_eq!(answer("SELECT (SELECT k FROM r WHERE k = x) FROM l WHERE x = 2").unwrap(), "2");
}

#[test]
fn a_false_filter_removes_a_total() {
    assert_eq!(answer("SELECT * FROM (SELECT count(*), 1 AS one FROM l) t WHERE one = 2").unwrap(), "");
}

#[test]
fn each_equality_keeps_its_own_treatment_of_nulls() {
    let count = |from: &str| answer(&format!("SELECT count(*) FROM {from}")).unwrap();
    assert_eq!(count("l JOIN r ON (x IS NOT DISTINCT FROM y) JOIN r s ON s.k = r.k"), "7");
    assert_eq!(count("r JOIN r s ON (r.k IS NOT DISTINCT FROM s.k) WHERE r.y = s.y"), "2");
}

#[test]
fn other_queries_are_left_alone() {
    let plan =
        Database::shop().plan("SELECT id FROM orders WHERE id > (SELECT max(id) FROM customers) LIMIT 1").unwrap();
    assert_eq!(correct(&plan).unwrap(), plan);
}
