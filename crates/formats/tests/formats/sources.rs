//! Paths, compression and inputs of many blocks.

use std::fs;
use std::io::Write;

use evenkeel_formats::*;

use crate::support::*;

fn gzip(bytes: &[u8]) -> Vec<u8> {
    let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    encoder.write_all(bytes).unwrap();
    encoder.finish().unwrap()
}

#[test]
fn compression_is_recognised_and_a_cut_is_always_an_error() {
    let (head, tail) = (b"id\n1\n", b"2\n");
    let zstd = |bytes: &[u8]| zstd::encode_all(bytes, 0).unwrap();
    for bytes in [[gzip(head), gzip(tail)].concat(), [zstd(head), zstd(tail)].concat()] {
        assert_eq!(load(&bytes, "", &new_table(&[])).rows(), ["1", "2"]);
        assert_refused(&bytes[..bytes.len() - 2], "quarantine", &new_table(&[]), &["input", "cut off"]);
    }
    assert_refused(b"PK\x03\x04....", "", &new_table(&[]), &["Excel"]);
}

#[test]
fn a_late_value_decides_the_type_in_files_and_streams() {
    let pad = "x".repeat(2000);
    let mut json: String = (0..4000).map(|id| format!("{{\"id\":{id},\"n\":{id},\"pad\":\"{pad}\"}}\n")).collect();
    json += "{\"id\":4000,\"n\":0.5,\"late\":true}\n";
    let file = tempfile::NamedTempFile::new().unwrap();
    fs::write(&file, &json).unwrap();
    for target in [new_table(&["id"]), table("id bigint key, n double, pad text")] {
        for input in [Input::File(file.path().into()), stream(&json)] {
            let mut reader = read(input, &options(""), &target).unwrap();
            let batches = reader.by_ref().collect::<Result<_>>().unwrap();
            let loaded = Loaded { batches, format: Format::Json, key: vec![], notices: reader.notices() };
            assert_eq!(loaded.columns(), "id BIGINT, n DOUBLE, pad TEXT, late BOOLEAN");
            let ids = loaded.rows().into_iter().map(|row| row.split('|').next().unwrap().parse::<i32>().unwrap());
            assert!(ids.eq(0..=4000));
            assert_eq!(reader.bytes_read(), json.len() as u64);
        }
    }
}

#[test]
fn paths_expand_in_natural_order() {
    let folder = tempfile::tempdir().unwrap();
    fs::create_dir(folder.path().join("sub")).unwrap();
    for (name, content) in
        [("p-10.csv", "n\n1.5\n"), ("p-2.csv", "n\n1\n"), ("sub/a.csv", "n\n1\n"), ("_SUCCESS", ""), (".p-1.csv", "")]
    {
        fs::write(folder.path().join(name), content).unwrap();
    }
    let root = folder.path().display().to_string();
    let all = expand(&root).unwrap();
    assert_eq!(all, ["p-2.csv", "p-10.csv", "sub/a.csv"].map(|name| folder.path().join(name)));
    assert_eq!(expand(&format!("{root}/*.csv")).unwrap(), all[..2]);
    assert!(expand(&format!("{root}/*.json")).unwrap_err().to_string().contains("*.json"));
    let prints: Vec<_> = all.iter().map(|path| fingerprint(path).unwrap()).collect();
    assert!(prints[0] == prints[2] && prints[0] != prints[1]);
    assert_eq!(type_name(infer(&all, &options(""), &new_table(&[])).unwrap().schema.field(0).data_type()), "DOUBLE");
}

#[test]
fn an_unknown_option_suggests_the_nearest() {
    assert!(ReadOptions::default().set("delimeter", ";").unwrap_err().to_string().contains("'delimiter'"));
    assert!(WriteOptions::default().set("format", "canal").unwrap_err().to_string().contains("parquet"));
}

#[test]
fn a_reader_works_on_a_thread_of_the_pool() {
    let pool = rayon::ThreadPoolBuilder::new().num_threads(1).build().unwrap();
    assert_eq!(pool.install(|| load("n\n1\n", "", &new_table(&[])).rows()), ["1"]);
}
