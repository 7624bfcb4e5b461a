//! What writers say with the names of their files and folders.

use std::path::Path;

use percent_encoding::percent_decode_str;

/// A folder such as `day=2026-01-01`, which gives a column to all the rows below it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Partition {
    pub column: String,
    pub value: Option<String>,
}

const HIVE_NULL: &str = "__HIVE_DEFAULT_PARTITION__";

/// Of two folders for one column, the inner one counts.
pub(crate) fn partitions(file: &Path) -> Vec<Partition> {
    let decoded = |text: &str| percent_decode_str(text).decode_utf8_lossy().into_owned();
    let folders = file.parent().into_iter().flatten().filter_map(|folder| folder.to_str()?.split_once('='));
    let mut found: Vec<Partition> = Vec::new();
    for (column, value) in folders.filter(|(column, _)| !column.trim().is_empty()) {
        let column = decoded(column);
        found.retain(|outer| !outer.column.eq_ignore_ascii_case(&column));
        found.push(Partition { column, value: (value != HIVE_NULL).then(|| decoded(value)) });
    }
    found
}

/// A file's name up to its first dot.
fn stem(file: &Path) -> &str {
    file.file_name().and_then(|name| name.to_str()?.split('.').next()).unwrap_or_default()
}

/// Whether it is a file of the full load that DMS writes before its changes: `LOAD0000000A.csv`.
pub fn is_full_load(file: &Path) -> bool {
    let number = stem(file).strip_prefix("LOAD");
    number.is_some_and(|number| {
        number.len() >= 5 && number.starts_with("00") && number.bytes().all(|byte| byte.is_ascii_hexdigit())
    })
}

/// Whether it has the name that Snowflake gives the parts of an unload: `data_0_3_1.csv.gz`.
pub(crate) fn is_snowflake_unload(file: &Path) -> bool {
    let is_number = |part: &str| part.parse::<u32>().is_ok();
    let numbers = stem(file).strip_prefix("data_");
    numbers.is_some_and(|numbers| numbers.split('_').count() == 3 && numbers.split('_').all(is_number))
}

/// All in a path that bears on how its file is read. Two files that agree in this and in their content give the same rows.
pub fn told_by_name(file: &Path) -> String {
    let folders: Vec<_> = partitions(file).into_iter().map(|folder| (folder.column, folder.value)).collect();
    let extension = file.extension().unwrap_or_default().to_string_lossy().to_lowercase();
    serde_json::json!([folders, extension, is_full_load(file), is_snowflake_unload(file)]).to_string()
}

/// Files load in the order of this: a full load first, and otherwise `part-2` before `part-10`.
pub fn load_order(file: &Path) -> (bool, Vec<u8>) {
    match is_full_load(file) {
        true => (false, file.as_os_str().as_encoded_bytes().to_vec()),
        false => (true, natural_key(file)),
    }
}

/// The name with each run of digits led by its length, so that bytewise order compares the runs as numbers.
pub fn natural_key(name: impl AsRef<std::ffi::OsStr>) -> Vec<u8> {
    let mut key = Vec::new();
    for run in name.as_ref().as_encoded_bytes().chunk_by(|a, b| a.is_ascii_digit() == b.is_ascii_digit()) {
        let zeros = run.iter().take_while(|&&byte| byte == b'0').count();
        if run[0].is_ascii_digit() {
            key.extend([b'0', (run.len() - zeros).min(255) as u8]);
        }
        key.extend(&run[zeros..]);
    }
    key
}
