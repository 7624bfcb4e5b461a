//! The `progress` column of an object's row: all of it that moves with each commit and has no column of its own.

use std::borrow::Cow;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::updates::Updates;
use crate::{Hold, Object, Progress, Result};

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
struct Stored<'a> {
    holds: Cow<'a, [Hold]>,
    details: Cow<'a, serde_json::Value>,
    #[serde(skip_serializing_if = "Option::is_none")]
    updates: Option<Arc<Updates>>,
}

pub(super) fn encode(object: &Object) -> Result<String> {
    let Progress { holds, details } = &*object.progress;
    let stored = Stored { holds: holds.into(), details: Cow::Borrowed(details), updates: object.updates.clone() };
    Ok(serde_json::to_string(&stored)?)
}

pub(super) fn decode(text: &str) -> Result<(Arc<Progress>, Option<Arc<Updates>>)> {
    let Stored { holds, details, updates } = serde_json::from_str(text)?;
    Ok((Arc::new(Progress { holds: holds.into_owned(), details: details.into_owned() }), updates))
}
