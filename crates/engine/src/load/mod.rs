//! Loads. The input is read and sorted first, without any lock (`read`); then it is applied as one commit (`intake`).

mod appender;
mod content;
mod intake;
mod inventory;
mod listing;
mod read;
mod repeats;
mod report;
mod request;
mod settings;
mod snapshot;
mod spread;
mod stager;

pub(crate) use self::appender::Appender;
pub(crate) use self::intake::Intake;
pub(crate) use self::read::read;
pub use self::report::LoadReport;
pub use self::request::Load;
pub(crate) use self::request::{Request, Source};
pub use self::settings::option_names;
pub(crate) use self::spread::read_part;
