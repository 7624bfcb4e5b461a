//! A table is a function of the changes it was sent, not of when or how often each came.

use super::*;

fn table_after(events: &[Event]) -> Rows {
    let mut events = events.to_vec();
    events.sort_by_key(|event| event.lsn);
    let last: BTreeMap<_, _> = events.iter().map(|event| (event.key, event.row)).collect();
    last.into_iter().filter_map(|(key, row)| Some((key, row?))).collect()
}

/// Key, values, and the positions from and to which the row had them.
fn history_of(log: &[Event]) -> Vec<Vec<i64>> {
    let mut spans = Vec::new();
    for key in 0..KEYS {
        let mut events: Vec<&Event> = log.iter().filter(|event| event.key == key).collect();
        events.dedup_by_key(|event| event.row);
        for (at, event) in events.iter().enumerate() {
            let end = events.get(at + 1).map_or(-1, |next| next.lsn);
            spans.extend(event.row.map(|[g, n]| vec![key, g, n, event.lsn, end]));
        }
    }
    spans.sort();
    spans
}

#[test]
fn any_delivery_of_a_log_gives_the_same_table_history_and_views() {
    for_each_seed(3, |rng, sandbox| {
        let (mut client, log) = (sandbox.client(), random_log(rng, 100));
        create_table(&mut client, ["", "PARTITION BY (g)", "CLUSTER BY (n)"][rng.usize(..3)]);
        let mut delivery: Vec<Event> = log.iter().flat_map(|&event| vec![event; rng.usize(1..=3)]).collect();
        rng.shuffle(&mut delivery);
        let (mut sent, mut versions) = (0, Vec::new());
        while sent < delivery.len() {
            let end = delivery.len().min(sent + rng.usize(1..50));
            load(&mut client, &delivery[sent..end]);
            sent = end;
            versions.push((numbers(&mut client, "SELECT current_version()")[0][0], table_after(&delivery[..sent])));
            if rng.u8(..3) == 0 {
                client.run("OPTIMIZE");
            }
        }
        check(&mut client, "", &table_after(&log));
        for (version, rows) in &versions {
            check(&mut client, &format!("FOR VERSION AS OF {version}"), rows);
        }
        for lsn in [0, rng.i64(1..50), rng.i64(50..100)] {
            let when = format!("FOR SOURCE_TIME AS OF to_timestamp({})", SOURCE_START + lsn);
            check(&mut client, &when, &table_after(&log[..lsn as usize]));
        }
        let [from, to] = ["_valid_from", "_valid_to"].map(|time| format!("to_unixtime({time}) - {SOURCE_START}"));
        assert_eq!(numbers(&mut client, &format!("SELECT k, g, n, {from}, {to} FROM t@history()")), history_of(&log));
    });
}
