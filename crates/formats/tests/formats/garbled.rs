//! Every format, garbled at random, is read or refused. `ROUNDS` makes the run longer.

use std::panic::catch_unwind;
use std::path::Path;

use fastrand::Rng;

use crate::support::*;

const SAMPLES: [&str; 14] = [
    "id,v,at\n1,\"a,\"\"b\"\"\n c\",2026-01-02 03:04:05\n2,,1/2/2026\n",
    "\u{feff}sep=;\r\nReport of 1 May\r\n\r\nid;v;n\r\n1;é;1.234,50\r\n2;'x';(3)\r\n",
    "Op\tid\tv\ttransact_id\nI\t1\ta\t00000001\nD\t1\t\t00000002\n",
    r#"[{"id":1,"v":{"a":[1,2.5,null]}},{"id":2,"v":{"b":"x"}}]"#,
    r#"{"database":"d","table":"t","type":"update","ts":1700000000,"xid":7,"xoffset":1,"position":"binlog.000002:412","data":{"id":2,"v":"b"},"old":{"id":1}}"#,
    r#"{"data":[{"id":"1","v":"1.50"}],"old":[{"id":"2"}],"database":"d","table":"t","es":1700000000000,"isDdl":false,"mysqlType":{"id":"int(11) unsigned","v":"decimal(5,2)"},"pkNames":["id"],"type":"UPDATE"}"#,
    r#"{"action":"U","lsn":"0/1F","timestamp":"2026-01-02 03:04:05+00","schema":"s","table":"t","columns":[{"name":"id","type":"integer","value":1},{"name":"v","type":"numeric(5,2)[]","value":"{1.5}"}],"identity":[{"name":"id","type":"integer","value":2}],"pk":[{"name":"id"}]}"#,
    r#"{"nextlsn":"0/2F","change":[{"kind":"update","schema":"s","table":"t","columnnames":["id","v"],"columntypes":["bigint","interval"],"columnvalues":[1,"1 day"],"oldkeys":{"keynames":["id"],"keyvalues":[2]}}]}"#,
    "id ,v   \n---,----\n  1,NULL\nid ,v   \nTotal,3\n\n(1 row affected)\n",
    "id,v\n1,a\\,b\n2,\\N\nid,v,w\n3,c\\\nd,\0\n",
    "_change_type,_commit_version,id,v\nupdate_preimage,0,1,a\nupdate_postimage,0,1,b\n",
    r#"{"op":"u","source":{"connector":"mongodb","ord":1,"ts_ms":1000},"after":"{\"id\":{\"$numberLong\":\"1\"},\"v\":{\"$date\":-1}}"}"#,
    r#"{"op":"c","source":{"connector":"oracle","scn":"5","commit_scn":"6","rs_id":"0x01.02.03","ssn":0},"after":{"s.t.Value":{"id":1,"v":{"string":"a"}}}}"#,
    r#"{"lsn":"12.3-4","op":"d","ts":"2026-01-02T03:04:05Z","id":1,"v":"x"}"#,
];
const ODDITIES: [&str; 24] = [
    "null",
    "[]",
    "{}",
    "\"\"",
    "-1",
    "0",
    "1e999",
    "-9223372036854775808",
    "18446744073709551616",
    "[[null]]",
    "true",
    "\"é\"",
    "\"\\ud800\"",
    "\"",
    "\n",
    "\r",
    ",",
    ";",
    "\t",
    "\0",
    "\u{feff}",
    "\"////\"",
    "\"decimal(0,99)\"",
    "2147483647",
];

/// The samples, and the first changes of each captured log.
fn corpus() -> Vec<String> {
    let mut folders: Vec<_> = Path::new(env!("CARGO_MANIFEST_DIR"))
        .join("../../testdata/debezium")
        .read_dir()
        .unwrap()
        .flatten()
        .map(|it| it.path())
        .collect();
    folders.sort();
    let logs = folders.iter().filter_map(|folder| std::fs::read_to_string(folder.join("changes.jsonl")).ok());
    let starts = logs.map(|log| log.lines().filter(|line| line.len() < 12_000).take(2).collect::<Vec<_>>().join("\n"));
    SAMPLES.map(str::to_owned).into_iter().chain(starts).collect()
}

fn garble(bytes: &mut Vec<u8>, rng: &mut Rng) {
    let at = rng.usize(..=bytes.len());
    let next = |from: usize, among: &[u8]| {
        bytes[from..].iter().position(|it| among.contains(it)).map_or(bytes.len(), |to| from + to)
    };
    let oddity = rng.choice(ODDITIES).unwrap().as_bytes().to_vec();
    let (part, new) = match rng.u8(..8) {
        0 => (at..bytes.len(), Vec::new()),
        1 => (at..bytes.len().min(at + 1), vec![rng.u8(..)]),
        2 => (at..at, bytes[rng.usize(..=at)..at].to_vec()),
        3 => (at..at, oddity),
        // One value for another leaves the syntax whole, and so reaches the code behind it.
        _ => {
            let start = bytes.len().min(next(at, b":,;") + 1);
            (start..next(start, b",;}\n"), oddity)
        }
    };
    bytes.splice(part, new);
}

#[test]
fn no_input_panics() {
    let (corpus, targets) = (corpus(), [new_table(&["id"]), new_table(&[]), table("id int key, v text")]);
    for seed in 0..std::env::var("ROUNDS").map_or(3000, |rounds| rounds.parse().unwrap()) {
        let mut rng = Rng::with_seed(seed);
        let mut bytes = rng.choice(&corpus).unwrap().clone().into_bytes();
        (0..rng.usize(1..4)).for_each(|_| garble(&mut bytes, &mut rng));
        let (list, target) =
            (rng.choice(["", "", "quarantine", "format=csv header=false"]).unwrap(), rng.choice(&targets).unwrap());
        let read =
            catch_unwind(std::panic::AssertUnwindSafe(|| try_load(stream(&bytes), &options(list), target).map(drop)));
        let is_sound = read.is_ok_and(|read| !matches!(read, Err(evenkeel_formats::Error::Arrow(_))));
        assert!(is_sound, "seed {seed}, with '{list}': {}", String::from_utf8_lossy(&bytes));
    }
}
