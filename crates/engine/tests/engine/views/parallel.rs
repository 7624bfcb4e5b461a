//! Views that refresh on several threads of one commit.

use evenkeel_engine::Config;

use super::create;
use crate::sandbox::Sandbox;

#[test]
fn views_that_refresh_at_once_still_share_their_narrow_table_and_feed_their_readers() {
    let mut client = Sandbox::new(Config::default().with_memory_limit(4 << 30)).client();
    client.run(
        "CREATE TABLE facts (id BIGINT PRIMARY KEY, shop BIGINT, x BIGINT);
         CREATE TABLE shops (id BIGINT PRIMARY KEY, size BIGINT);
         INSERT INTO shops SELECT value, 1 FROM range(1000)",
    );
    for n in 0..4 {
        let joined = format!("SELECT size, sum(x + {n}) AS x FROM facts f JOIN shops s ON shop = s.id GROUP BY 1");
        create(&mut client, &format!("joined{n}"), &joined);
        create(&mut client, &format!("sizes{n}"), &format!("SELECT sum(60 / (size - {n} - 5)) AS x FROM shops"));
        create(&mut client, &format!("both{n}"), &format!("SELECT max(a.x + b.x) AS x FROM joined{n} a, sizes{n} b"));
    }
    client.run("INSERT INTO facts SELECT value, value * 7919 % 1000, value FROM range(30000)");
    for step in 0..12 {
        // At some steps one of the views fails, and its reader with it.
        client.run(&format!(
            "BEGIN; UPDATE shops SET size = {step} WHERE id = 7; UPDATE facts SET shop = 7 WHERE id = {step}; COMMIT"
        ));
        let failing = (0..4).filter(|n| client.try_run(&format!("FROM both{n}")).is_err());
        assert_eq!(failing.collect::<Vec<_>>(), Vec::from_iter((5..9).position(|size| size == step)));
    }
    let narrow_rows = "SELECT rows FROM system.files WHERE table_name = 'facts (narrow)'";
    assert_eq!(client.run(narrow_rows), [["30000"]]);
    client.sandbox.verify();
}
