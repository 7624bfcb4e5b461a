//! Lists the console's files for `include_str!`, so that a new one cannot be left out of the binary.

use std::fmt::Write;
use std::path::{Path, PathBuf};
use std::{env, fs, io};

fn main() -> io::Result<()> {
    println!("cargo::rerun-if-changed=console/app");
    let folder =
        |name: &str| env::var_os(name).map(PathBuf::from).ok_or_else(|| io::Error::other(format!("no {name}")));
    let mut entries = String::new();
    list(&folder("CARGO_MANIFEST_DIR")?.join("console/app"), "/console", &mut entries)?;
    fs::write(folder("OUT_DIR")?.join("console.rs"), format!("&[\n{entries}]"))
}

/// Adds a route, a content type and a text for each file. Other kinds of file are for the type checker.
fn list(folder: &Path, route: &str, entries: &mut String) -> io::Result<()> {
    let mut paths = fs::read_dir(folder)?.map(|entry| Ok(entry?.path())).collect::<io::Result<Vec<_>>>()?;
    paths.sort();
    for path in paths {
        let route = format!("{route}/{}", path.file_name().unwrap_or_default().to_string_lossy());
        if path.is_dir() {
            list(&path, &route, entries)?;
            continue;
        }
        let kind = match path.extension().and_then(|extension| extension.to_str()) {
            Some("js") => "text/javascript; charset=utf-8",
            Some("css") => "text/css; charset=utf-8",
            Some("txt") => "text/plain; charset=utf-8",
            Some("svg") => "image/svg+xml",
            _ => continue,
        };
        // Not by its full path, since a target folder can outlive the checkout that it was built from.
        let within_crate = route.replacen("/console", "/console/app", 1);
        let text = format!(r#"include_str!(concat!(env!("CARGO_MANIFEST_DIR"), {within_crate:?}))"#);
        writeln!(entries, "({route:?}, {kind:?}, {text}),").map_err(io::Error::other)?;
    }
    Ok(())
}
