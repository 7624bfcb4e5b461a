//! Keeps the blocks of a stream in a temporary file, for an input that has to be read twice and cannot be.

use std::fs::File;
use std::io::{self, BufReader, BufWriter, Read, Seek, Write};

use super::{Block, Blocks, Part};
use crate::error::{Error, Result};

#[derive(Default)]
pub(crate) struct Spool {
    file: Option<BufWriter<File>>,
    blocks: usize,
}

fn failed(cause: io::Error) -> Error {
    Error::io(format!("a temporary file in {}", std::env::temp_dir().display()), cause)
}

impl Spool {
    pub(crate) fn push(&mut self, block: &Block) -> Result<()> {
        let file = match &mut self.file {
            Some(file) => file,
            None => self.file.insert(BufWriter::new(tempfile::tempfile().map_err(failed)?)),
        };
        let parts = block.parts.iter().flat_map(|part| [part.span.start as u64, part.span.end as u64, part.line]);
        let mut numbers =
            [block.framed.into(), block.bytes.len() as u64, block.parts.len() as u64].into_iter().chain(parts);
        self.blocks += 1;
        numbers
            .try_for_each(|number| file.write_all(&number.to_le_bytes()))
            .and_then(|()| file.write_all(&block.bytes))
            .map_err(failed)
    }

    pub(crate) fn replay(self) -> Result<Blocks> {
        let Some(file) = self.file else { return Ok(Box::new(std::iter::empty())) };
        let mut file = file.into_inner().map_err(|error| failed(error.into_error()))?;
        file.rewind().map_err(failed)?;
        let mut file = BufReader::new(file);
        Ok(Box::new((0..self.blocks).map(move |_| read_block(&mut file).map_err(failed))))
    }
}

fn read_block(file: &mut impl Read) -> io::Result<Block> {
    let mut number = || {
        let mut bytes = [0; 8];
        file.read_exact(&mut bytes).map(|()| u64::from_le_bytes(bytes))
    };
    let (framed, mut bytes) = (number()? == 1, vec![0; number()? as usize]);
    let parts = (0..number()?).map(|_| Ok(Part { span: number()? as usize..number()? as usize, line: number()? }));
    let parts = parts.collect::<io::Result<_>>()?;
    file.read_exact(&mut bytes)?;
    Ok(Block { bytes, parts, framed })
}
