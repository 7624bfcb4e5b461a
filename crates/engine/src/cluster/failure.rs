//! Errors on their way back from an executor. Ballista passes on only their debugging form, inside text of its own.

use arrow::error::ArrowError;
use base64::prelude::{BASE64_STANDARD_NO_PAD as BASE64, Engine};
use datafusion::error::DataFusionError;

use evenkeel_error::Code;

use crate::Error;

const MARK: &str = "evenkeel-error-";

pub(crate) fn encode(error: &Error) -> DataFusionError {
    let packed = serde_json::to_vec(&(error.code(), error.message())).unwrap_or_default();
    let text = format!("{MARK}{}. {error}", BASE64.encode(packed));
    match error.code() {
        // The scheduler runs such a task again.
        Code::Storage => DataFusionError::IoError(std::io::Error::other(text)),
        _ => DataFusionError::Execution(text),
    }
}

pub(crate) fn decode(error: DataFusionError) -> Error {
    let text = error.strip_backtrace();
    let own = || {
        let packed = BASE64.decode(text.split_once(MARK)?.1.split_once('.')?.0).ok()?;
        let (code, message): (Code, String) = serde_json::from_slice(&packed).ok()?;
        Some(code.error(message))
    };
    own().or_else(|| of_operator(&text)).unwrap_or_else(|| {
        Error::storage(format!("the cluster failed: {}", text.trim_start_matches("Execution error: ")))
    })
}

/// What one of DataFusion's own operators found wrong with the data.
fn of_operator(text: &str) -> Option<Error> {
    let cause = text.split_once("runtime execution error: ")?.1;
    let (variant, rest) = cause.split_once('"').unwrap_or((cause, ""));
    let end = rest.char_indices().find(|&(at, c)| c == '"' && !rest[..at].ends_with('\\')).map_or(0, |(at, _)| at);
    let message = rest[..end].replace("\\\"", "\"").replace("\\n", "\n").replace("\\\\", "\\");
    let has = |name| variant.contains(name);
    Some(match () {
        // The executor that had its input was lost, which says nothing about the data.
        () if message.contains("Ipc error: ") || message.contains("hyper::Error(") => return None,
        () if has("DivideByZero") => ArrowError::DivideByZero.into(),
        () if has("ArithmeticOverflow") => ArrowError::ArithmeticOverflow(message).into(),
        () if has("CastError") => ArrowError::CastError(message).into(),
        () if has("ParseError") => ArrowError::ParseError(message).into(),
        () if has("InvalidArgumentError") || has("ComputeError") => ArrowError::ComputeError(message).into(),
        () if has("ResourcesExhausted") => DataFusionError::ResourcesExhausted(message).into(),
        () if has("Execution(") || has("Plan(") || has("NotImplemented(") || has("External(") => {
            DataFusionError::Execution(message).into()
        }
        () if has("Internal(") => Error::internal(format!("the cluster failed: {message}")),
        () => return None,
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_broken_transfer_may_pass_and_bad_data_does_not() {
        let failed =
            |cause: &str| decode(DataFusionError::Execution(format!("runtime execution error: Execution({cause:?})")));
        assert!(failed("Ipc error: h2 protocol error").may_pass());
        assert!(failed("Arrow error: Ipc error: h2 protocol error").may_pass());
        assert!(!failed("a value is out of range").may_pass());
    }
}
