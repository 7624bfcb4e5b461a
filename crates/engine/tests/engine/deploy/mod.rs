//! `plan` and `apply`.

mod concurrent;
mod edits;
mod golden;

use evenkeel_engine::{Choices, Config, Plan, Project};

use crate::sandbox::Sandbox;

fn project(sandbox: &Sandbox, sql: &str) -> Project {
    sandbox.write("project/main.sql", sql);
    Project::read(sandbox.path("project")).unwrap()
}

/// Flags as they are typed.
fn choices<'a>(words: impl IntoIterator<Item = &'a str>) -> Choices {
    let (mut words, mut choices) = (words.into_iter(), Choices::default());
    while let Some(word) = words.next() {
        choices = match word {
            "--replay" => words.next().unwrap().split_once('=').map(|(name, from)| choices.replay(name, from)).unwrap(),
            "--keep-output" => choices.keep_output(words.next().unwrap()),
            "--acknowledge" => choices.acknowledge(words.next().unwrap()),
            _ => choices,
        };
    }
    choices
}

fn changes(plan: &Plan) -> Vec<serde_json::Value> {
    serde_json::from_str::<serde_json::Value>(&plan.to_json()).unwrap()["changes"].as_array().unwrap().clone()
}

#[test]
fn a_preview_keeps_every_digit_as_text_as_json_and_once_saved() {
    let sandbox = Sandbox::new(Config::default());
    let view = "CREATE VIEW v AS SELECT 12345678901234567890.10::DECIMAL(38, 2) AS total, 1 AS n";
    let plan = sandbox.open().preview(&project(&sandbox, view), &Choices::default()).unwrap();
    plan.save(&sandbox.path("plan.json")).unwrap();
    let saved = Plan::load(&sandbox.path("plan.json")).unwrap();
    for shown in [plan.to_string(), plan.to_json(), saved.to_string()] {
        assert!(shown.contains(r#"{"total":12345678901234567890.10,"n":1}"#), "{shown}");
    }
}
