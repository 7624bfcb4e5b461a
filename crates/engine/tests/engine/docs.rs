//! Runs the examples of the README and the manual, page by page, each page on a fresh database.
//!
//! - A block fenced as `sql` is run. One fenced as `sql syntax` is a form with blanks in it, and is not.
//! - A block fenced as `csv orders.csv`, or with any other second word that has a dot in it, is a file to `COPY` from.
//! - A block fenced as `text output` is what the last statement before it gave: a table as the shell prints it, of
//!   which spacing, the rule and the row count are not compared, or a summary, or `error: ` and the message.

use std::path::{Path, PathBuf};

use evenkeel_engine::Config;

use crate::sandbox::{Answer, Sandbox};

struct Block<'a> {
    line: usize,
    words: Vec<&'a str>,
    body: String,
}

fn blocks(page: &str) -> Vec<Block<'_>> {
    let (mut lines, mut blocks) = (page.lines().zip(1..), Vec::new());
    while let Some((fence, line)) = lines.find(|(text, _)| text.starts_with("```")) {
        let body = lines.by_ref().take_while(|(text, _)| *text != "```").flat_map(|(text, _)| [text, "\n"]).collect();
        blocks.push(Block { line, words: fence[3..].split_whitespace().collect(), body });
    }
    blocks
}

fn words(text: &str) -> Vec<String> {
    let is_decoration = |line: &&str| {
        line.chars().all(|c| "-+".contains(c))
            || line.starts_with('(') && line.trim_end_matches(['s', ')']).ends_with(" row")
    };
    text.lines().filter(|line| !is_decoration(line)).flat_map(str::split_whitespace).map(str::to_owned).collect()
}

fn printed(answer: &Answer) -> String {
    [&answer.header].into_iter().chain(&answer.rows).map(|row| row.join(" | ")).collect::<Vec<_>>().join("\n")
}

/// Returns what went wrong.
fn run_page(path: &Path) -> Vec<String> {
    let (page, sandbox) = (std::fs::read_to_string(path).unwrap(), Sandbox::new(Config::default()));
    let (blocks, mut client, mut failures) = (blocks(&page), sandbox.client(), Vec::new());
    for (at, block) in blocks.iter().enumerate() {
        match block.words[..] {
            [_, name] if name.contains('.') => sandbox.write(name, &block.body),
            ["sql"] => {
                let result = client.try_run(&block.body);
                let shown = blocks.get(at + 1).filter(|next| next.words == ["text", "output"]);
                let actual = sandbox.relative(&result.as_ref().map_or_else(|error| format!("error: {error}"), printed));
                if shown.map_or(result.is_err(), |shown| words(&shown.body) != words(&actual)) {
                    failures.push(format!("{}:{} gave\n{actual}", path.display(), block.line));
                }
            }
            _ => {}
        }
    }
    failures
}

#[test]
fn every_example_gives_what_the_page_shows() {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("../..");
    let entries = [root.join("docs"), root].into_iter().flat_map(|folder| folder.read_dir().unwrap());
    let mut pages: Vec<PathBuf> = entries.map(|entry| entry.unwrap().path()).collect();
    pages.retain(|path| path.extension().is_some_and(|extension| extension == "md"));
    assert!(!pages.is_empty());
    let failures: Vec<String> = pages.iter().flat_map(|page| run_page(page)).collect();
    assert!(failures.is_empty(), "{}", failures.join("\n\n"));
}
