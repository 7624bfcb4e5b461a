//! A dump that is all files, of which some may still have to be read when it is applied.

use std::path::PathBuf;

use super::intake::Intake;
use super::inventory::Inventory;
use super::read::{Reading, read_with};
use super::request::Request;
use crate::Result;
use crate::cluster::step::DumpFiles;
use crate::sql::Name;
use crate::work::Work;

#[derive(Clone)]
pub(super) struct Listing {
    pub table: Name,
    pub paths: Vec<PathBuf>,
    pub files: DumpFiles,
    pub inventory: Option<Inventory>,
    /// Whether a cluster is to read it, so that nothing has been read yet.
    pub is_spread: bool,
}

impl Listing {
    pub fn read_here(&self, work: &Work) -> Result<Intake> {
        read_with(work, &mut Request::dump(self.table.clone(), &self.files, &self.paths)?, Reading::Here)
    }
}
