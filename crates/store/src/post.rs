//! Keeps the messages of a cluster's tasks short. Long ones go into a file in the storage, and tasks are sent its name.

use std::path::Path;

use bytes::Bytes;
use serde::{Deserialize, Serialize};

use crate::parcel::malformed;
use crate::segment::FileRef;
use crate::side_file::{self, Draft, Span};
use crate::{Result, Store, Table};

/// The extension of such a file.
pub(crate) const MESSAGES: &str = "messages";

/// Every task of a job is sent the messages of all. Together they may have this many bytes.
const MOST_SENT: usize = 32 << 10;

/// The first byte of what is sent.
const WHOLE: u8 = 0;
const NOTICE: u8 = 1;

#[derive(Serialize, Deserialize)]
struct Notice {
    storage: String,
    file: FileRef,
    span: Span,
}

impl Table {
    /// What to send for each of `messages`. They can be received for as long as this table's transaction lasts.
    pub fn post(&self, messages: Vec<Vec<u8>>) -> Result<Vec<Vec<u8>>> {
        let whole = || messages.iter().map(|message| [&[WHOLE], &message[..]].concat()).collect();
        if messages.iter().map(Vec::len).sum::<usize>() <= MOST_SENT {
            return Ok(whole());
        }
        let mut draft = Draft::default();
        let spans: Vec<Span> = messages.iter().map(|message| draft.attach(message)).collect();
        // A client that may only read the storage can still run its queries.
        let Ok(file) = draft.finish(&self.context, MESSAGES, &[]) else { return Ok(whole()) };
        let storage = self.context.folder.storage().to_string_lossy();
        let notice = |span| {
            let notice = Notice { storage: storage.to_string(), file: file.reference.clone(), span };
            Ok([vec![NOTICE], serde_json::to_vec(&notice)?].concat())
        };
        let notices = spans.into_iter().map(notice).collect();
        self.pin.posted.lock().push(file);
        notices
    }
}

impl Store {
    /// The message for which `Table::post` gave `sent`.
    pub fn receive(&self, sent: &[u8]) -> Result<Bytes> {
        match sent.split_first() {
            Some((&WHOLE, message)) => Ok(Bytes::copy_from_slice(message)),
            Some((&NOTICE, notice)) => {
                let Notice { storage, file, span } = serde_json::from_slice(notice).map_err(|_| malformed())?;
                side_file::attachment(&self.context.folder.reaching(Path::new(&storage)), &file, &span)
            }
            _ => Err(malformed()),
        }
    }
}
