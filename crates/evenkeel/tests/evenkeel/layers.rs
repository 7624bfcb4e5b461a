//! Each top-level module of a crate may use only its own layer and those below, and none may lead back to itself.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use proc_macro2::{TokenStream, TokenTree};

/// From the top down, as in ARCHITECTURE.md.
const ENGINE: &[&[&str]] = &[
    &["service"],
    &["database", "connection"],
    &["deploy", "links", "verify", "erase", "causes"],
    &["ddl", "load", "export", "system"],
    &["commit"],
    &["views", "streams", "watermarks"],
    &["write", "query"],
    &["work"],
    &["layout", "client", "cluster", "delta"],
    &["catalog"],
];

const CONNECTORS: &[&[&str]] = &[
    &["supervise"],
    &["registry"],
    &["files", "kafka", "mysql", "postgres", "webhook"],
    &["connector", "mirror", "sink"],
    &["run", "settings", "fault"],
];

/// For each module, the others that it names, each with a file that does.
type Imports = BTreeMap<String, BTreeMap<String, PathBuf>>;

/// The first name of each path that follows a `::`: one name, or a list in braces.
fn heads(after: &TokenTree) -> Vec<String> {
    match after {
        TokenTree::Group(list) => {
            let tokens: Vec<TokenTree> = list.stream().into_iter().collect();
            let paths = tokens.split(|token| token.to_string() == ",");
            paths.filter_map(|path| path.first()).flat_map(heads).collect()
        }
        name => vec![name.to_string()],
    }
}

/// What code names at the crate's root. `depth` is how many `super`s lead there.
fn named_at_root(code: TokenStream, depth: usize, found: &mut Vec<String>) {
    let tokens: Vec<TokenTree> = code.into_iter().collect();
    let word = |token: &TokenTree| match token {
        TokenTree::Group(_) => String::new(),
        other => other.to_string(),
    };
    let words: Vec<String> = tokens.iter().map(word).collect();
    let roots = [vec!["crate", ":", ":"], ["super", ":", ":"].repeat(depth)];
    for (at, token) in tokens.iter().enumerate() {
        if let TokenTree::Group(group) = token {
            let is_inline_module = at >= 2 && words[at - 2] == "mod";
            named_at_root(group.stream(), depth + usize::from(is_inline_module), found);
        }
        if roots.iter().any(|root| at >= root.len() && words[at - root.len()..at] == root[..]) {
            found.extend(heads(token));
        }
    }
}

/// The module of each item that the root hands on with `use`.
fn reexports(root: &str) -> BTreeMap<String, String> {
    let mut homes = BTreeMap::new();
    for (_, rest) in root.lines().filter_map(|line| line.split_once("use ")) {
        let Some((module, items)) = rest.split_once("::") else { continue };
        for item in items.split(|c: char| !c.is_alphanumeric() && c != '_') {
            homes.insert(item.to_owned(), module.to_owned());
        }
    }
    homes
}

fn imports_in(source: &Path) -> Imports {
    let mut named: Vec<(String, PathBuf, Vec<String>)> = Vec::new();
    let mut homes = BTreeMap::new();
    for entry in walkdir::WalkDir::new(source) {
        let path = entry.unwrap().into_path();
        if path.extension().is_none_or(|extension| extension != "rs") {
            continue;
        }
        let text = std::fs::read_to_string(&path).unwrap();
        let file = path.strip_prefix(source).unwrap().to_owned();
        let stem = file.with_extension("");
        let modules: Vec<_> = stem.iter().map(|part| part.to_str().unwrap()).filter(|part| *part != "mod").collect();
        if let ["lib" | "main"] = modules[..] {
            homes.extend(reexports(&text));
            continue;
        }
        let mut names = Vec::new();
        named_at_root(text.parse().unwrap(), modules.len(), &mut names);
        named.push((modules[0].to_owned(), file, names));
    }
    let mut imports: Imports = named.iter().map(|(module, ..)| (module.clone(), BTreeMap::new())).collect();
    for (module, file, names) in named {
        for name in names {
            let used = if imports.contains_key(&name) { Some(&name) } else { homes.get(&name) };
            if let Some(used) = used.filter(|used| **used != module && imports.contains_key(*used)) {
                imports.get_mut(&module).unwrap().insert(used.clone(), file.clone());
            }
        }
    }
    imports
}

fn imports_of(crate_name: &str) -> Imports {
    imports_in(&Path::new(env!("CARGO_MANIFEST_DIR")).join("..").join(crate_name).join("src"))
}

fn upward(imports: &Imports, layers: &[&[&str]]) -> Vec<String> {
    let depth = |module: &str| {
        let found = layers.iter().position(|layer| layer.contains(&module));
        found.unwrap_or_else(|| panic!("give the module {module} a layer, here and in ARCHITECTURE.md"))
    };
    let mut faults = Vec::new();
    for (module, uses) in imports {
        let own = depth(module);
        let higher = uses.iter().filter(|(used, _)| depth(used) < own);
        faults.extend(higher.map(|(used, file)| format!("{} uses {used}", file.display())));
    }
    faults
}

/// The modules that lead back to themselves.
fn in_cycles(imports: &Imports) -> Vec<&str> {
    let leads_back = |start: &&String| {
        let mut reached = BTreeSet::new();
        let mut next = vec![*start];
        while let Some(module) = next.pop() {
            next.extend(imports[module].keys().filter(|used| reached.insert(*used)));
        }
        reached.contains(start)
    };
    imports.keys().filter(leads_back).map(String::as_str).collect()
}

#[test]
fn no_import_runs_up_the_layers() {
    assert_eq!(upward(&imports_of("engine"), ENGINE), [""; 0]);
    assert_eq!(upward(&imports_of("connectors"), CONNECTORS), [""; 0]);
}

#[test]
fn no_modules_form_a_cycle() {
    for name in ["engine", "connectors", "evenkeel", "server"] {
        assert_eq!(in_cycles(&imports_of(name)), [""; 0], "in {name}");
    }
}

#[test]
fn an_import_is_found_however_it_is_spelled() {
    let spellings = [
        ("use crate::high::Item;", true),
        ("use crate::{Other, high::{self, Item}};", true),
        ("use crate::Item;", true),
        ("use super::super::high;", true),
        ("fn f() { println!(\"{}\", crate::high::VALUE); }", true),
        ("mod inner { use super::super::super::high; }", true),
        ("use super::high;", false),
        ("/// See [`crate::high`].\nfn f() {}", false),
    ];
    for (code, is_import) in spellings {
        let source = tempfile::tempdir().unwrap();
        std::fs::create_dir(source.path().join("low")).unwrap();
        for (file, text) in [("lib.rs", "pub use high::Item;"), ("high.rs", "use crate::low;"), ("low/part.rs", code)] {
            std::fs::write(source.path().join(file), text).unwrap();
        }
        let imports = imports_in(source.path());
        assert_eq!(upward(&imports, &[&["high"], &["low"]]).len(), usize::from(is_import), "{code}");
        assert_eq!(in_cycles(&imports).len(), 2 * usize::from(is_import), "{code}");
    }
}
