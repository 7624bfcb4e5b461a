//! A load that fails says where and why, and leaves the database as it was.

use super::*;

#[test]
fn bad_input_leaves_no_trace() {
    let sandbox = Sandbox::new(Config::default().miniature());
    let mut client = sandbox.client();
    create_table(&mut client, "");
    client.run("INSERT INTO t VALUES (1, 1, 1); CREATE STREAM s ON TABLE t");
    for name in ["whole.csv.gz", "whole.json.zst", "whole.parquet"] {
        client.run(&format!("COPY (SELECT value AS k, value AS extra FROM generate_series(1, 5000)) TO '{name}'"));
    }
    let cut = |name| std::fs::read(sandbox.path(name)).map(|bytes| bytes[..bytes.len() - 9].to_vec()).unwrap();
    let good = |k| format!("{{\"lsn\":{k},\"op\":\"c\",\"k\":{k},\"extra\":1}}\n");
    let log = |last: &str| ((1..=500).map(good).collect::<String>() + last).into_bytes();
    let cases = [
        (cut("whole.csv.gz"), "cut off"),
        (cut("whole.json.zst"), "cut off"),
        (cut("whole.parquet"), "cut off"),
        (log(r#"{"lsn":501,"op":"c","k":5"#), "line 501"),
        (log(r#"{"lsn":501,"op":"c","k":5,"n":"many"}"#), "line 501: column \"n\": 'many'"),
        (log(r#"{"lsn":501,"op":"c","k":null}"#), "line 501: the key column \"k\" is NULL"),
        (log(r#"{"lsn":501,"op":"x","k":5}"#), "line 501: op: unknown operation 'x'"),
    ];
    let state = "SELECT current_version(), (SELECT count(*) FROM s), (SELECT count(*) FROM system.quarantine)";
    let before = client.run(state);
    for (content, cause) in cases {
        sandbox.write("in/1", log(""));
        sandbox.write("in/2", content);
        let error = client.try_run("COPY t FROM 'in'").unwrap_err();
        assert!(error.message().contains("in/2") && error.message().contains(cause), "{error}");
        assert_eq!(client.run(state), before);
        check(&mut client, "", &Rows::from([(1, [1, 1])]));
    }
    sandbox.verify();
}
