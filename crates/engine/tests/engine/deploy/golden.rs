//! Replays the transcripts in `plans/`, and compares all that is printed. `BLESS=1` rewrites them.
//!
//! A line that starts with `$` is a command, and the `>` lines after it are its text. `#` starts a comment.

use std::path::Path;

use evenkeel_engine::{Config, Project, Result};

use super::choices;
use crate::sandbox::{Client, Sandbox};

fn run(client: &mut Client, command: &str, text: &str) -> Result<String> {
    let (sandbox, (verb, rest)) = (client.sandbox.clone(), command.split_once(' ').unwrap_or((command, "")));
    let (database, choices) = (sandbox.open(), choices(rest.split_whitespace()));
    let project = || match verb {
        "rollback" => database.deployed(rest.split(' ').next().and_then(|number| number.parse().ok())),
        _ => Project::read(sandbox.path("project")),
    };
    Ok(match verb {
        "file" => {
            sandbox.write(&format!("project/{rest}"), text);
            String::new()
        }
        "hours" => {
            sandbox.advance(rest.parse::<i64>().unwrap() * 3_600_000_000);
            String::new()
        }
        "sql" => client.try_run(rest).map(|_| String::new())?,
        "rows" => client.try_run(rest)?.rows.iter().map(|row| row.join(" ")).collect::<Vec<_>>().join("\n"),
        "plan" => database.plan(&project()?, &choices)?.to_string(),
        "preview" => database.preview(&project()?, &choices)?.to_string(),
        "apply" | "rollback" => {
            let number = database.apply(&database.plan(&project()?, &choices)?)?.number;
            sandbox.verify();
            let again = database.plan(&database.deployed(number).or_else(|_| project()).unwrap(), &Default::default());
            assert!(number.is_none() || again.as_ref().is_ok_and(|plan| plan.is_empty()), "after {command}: {again:?}");
            number.map_or("nothing to record".into(), |number| format!("deployment {number}"))
        }
        _ => panic!("no such command: {command}"),
    })
}

fn replay(transcript: &str, config: Config) -> String {
    let (mut client, mut lines, mut printed) =
        (Sandbox::new(config).client(), transcript.lines().peekable(), String::new());
    while let Some(line) = lines.next() {
        if line.starts_with('#') {
            printed += &format!("{}{line}\n", if printed.is_empty() { "" } else { "\n" });
        }
        let Some(command) = line.strip_prefix("$ ") else { continue };
        let mut text = String::new();
        printed += &format!("{line}\n");
        while let Some(line) = lines.next_if(|line| line.starts_with("> ")) {
            text += &format!("{}\n", &line[2..]);
            printed += &format!("{line}\n");
        }
        let output = run(&mut client, command, &text).unwrap_or_else(|error| format!("error: {error}"));
        printed.extend(client.sandbox.relative(&output).lines().flat_map(|line| [line, "\n"]));
    }
    printed
}

#[test]
fn transcripts_match() {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/engine/deploy/plans");
    let paths: Vec<_> = folder.read_dir().unwrap().map(|entry| entry.unwrap().path()).collect();
    assert!(!paths.is_empty());
    for path in paths {
        let expected = std::fs::read_to_string(&path).unwrap();
        if std::env::var_os("BLESS").is_some() {
            std::fs::write(&path, replay(&expected, Config::default())).unwrap();
            continue;
        }
        for config in [Config::default(), Config::default().miniature()] {
            let actual = replay(&expected, config);
            let differing =
                actual.lines().zip(expected.lines()).enumerate().find(|(_, (actual, expected))| actual != expected);
            assert!(actual == expected, "{}: {differing:?}", path.display());
        }
    }
}
