//! `plan` and `apply`.

mod concurrent;
mod edits;
mod golden;

use evenkeel_engine::{Choices, Plan, Project};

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
