//! Drives the parsing of blocks, and the one survey that an input may need.

use std::collections::{BTreeSet, VecDeque};
use std::sync::Arc;

use super::Job;
use super::draft::Arena;
use super::finish::finish;
use super::parse::parse;
use super::plan::Plan;
use super::survey::Survey;
use super::tables::check_tables;
use super::window::Window;
use crate::changes::{Changes, Target};
use crate::error::Result;
use crate::input::{Block, Blocks, Spool};
use crate::options::Format;

/// Starts an input again from its first block.
pub(super) type Reopen = Box<dyn Fn() -> Result<Blocks> + Send>;

/// The batches of a block, and the source tables that it has changes to.
type Parsed = Option<(Vec<Changes>, BTreeSet<String>)>;

pub(super) struct TextReader {
    pub job: Arc<Job>,
    pub plan: Arc<Plan>,
    pub declared_key: Vec<String>,
    pub tables: BTreeSet<String>,
    blocks: Blocks,
    reopen: Option<Reopen>,
    /// How many blocks have been taken from the input.
    taken: usize,
    /// Blocks that are taken and not yet yielded; the first `started` of them are being parsed.
    held: VecDeque<Arc<Block>>,
    started: usize,
    window: Window<Parsed>,
    /// Whether rows have been yielded.
    begun: bool,
}

impl TextReader {
    /// `first` is the input's first block, which `blocks` no longer has.
    pub(super) fn new(job: Job, target: &Target, first: Block, blocks: Blocks, reopen: Option<Reopen>) -> Result<Self> {
        let mut plan = Plan::new(target, &job);
        let mut declared_key = Vec::new();
        if matches!(job.format, Format::Canal | Format::Maxwell | Format::Wal2json) {
            declared_key = parse(&first, &job, &plan, &Arena::default())?.declared_key;
        }
        if plan.creating && plan.key.is_empty() {
            plan.key.clone_from(&declared_key);
        }
        job.note_options(&plan);
        Ok(Self {
            job: Arc::new(job),
            plan: Arc::new(plan),
            declared_key,
            tables: BTreeSet::new(),
            blocks,
            reopen,
            taken: 1,
            held: VecDeque::from([Arc::new(first)]),
            started: 0,
            window: Window::new(),
            begun: false,
        })
    }

    pub(super) fn next(&mut self) -> Result<Option<Vec<Changes>>> {
        if !self.plan.settled && self.may_have_decimal_commas() {
            self.settle()?;
        }
        loop {
            self.start_blocks()?;
            let Some(parsed) = self.window.pop()? else { return Ok(None) };
            if let Some((batches, tables)) = parsed {
                self.tables.extend(tables);
                if self.plan.settled || check_tables(&self.tables, &self.job).is_ok() {
                    self.held.pop_front();
                    self.started -= 1;
                    self.begun |= batches.iter().any(|changes| changes.rows.num_rows() > 0);
                    return Ok(Some(batches));
                }
            }
            self.settle()?;
        }
    }

    /// Between semicolons, 1.234 may be a thousand, so it must not be read before the rest has been seen.
    fn may_have_decimal_commas(&self) -> bool {
        self.job.delimiter() == Some(b';') && self.job.options.decimal_separator.is_none()
    }

    fn start_blocks(&mut self) -> Result<()> {
        while self.window.has_room() {
            if self.started == self.held.len() {
                let Some(block) = self.blocks.next() else { break };
                self.held.push_back(Arc::new(block?));
                self.taken += 1;
            }
            let (block, job, plan) = (self.held[self.started].clone(), self.job.clone(), self.plan.clone());
            self.started += 1;
            self.window.push(move || {
                let arena = Arena::default();
                let mut draft = parse(&block, &job, &plan, &arena)?;
                let tables = std::mem::take(&mut draft.tables);
                if !plan.settled && check_tables(&tables, &job).is_err() {
                    return Ok(None);
                }
                Ok(finish(draft, &job, &plan)?.map(|batches| (batches, tables)))
            });
        }
        Ok(())
    }

    fn settle(&mut self) -> Result<()> {
        (self.window, self.started) = (Window::new(), 0);
        let mut survey = self.survey()?;
        survey.tables.extend(self.tables.iter().cloned());
        self.plan = Arc::new(survey.settle(&self.plan, &self.job, self.begun)?);
        self.job.note_options(&self.plan);
        Ok(())
    }

    /// Surveys all that has not been yielded, and arranges to read it again.
    pub(super) fn survey(&mut self) -> Result<Survey> {
        let (mut survey, mut window, mut spool) = (Survey::default(), Window::new(), Spool::default());
        let (mut held, mut has_more) = (self.held.iter().cloned(), false);
        loop {
            let block = match held.next() {
                Some(block) => block,
                None => {
                    let Some(block) = self.blocks.next().transpose()? else { break };
                    has_more = true;
                    if self.reopen.is_none() {
                        spool.push(&block)?;
                    }
                    Arc::new(block)
                }
            };
            if !window.has_room() {
                survey.merge(window.pop()?.unwrap_or_default());
            }
            let (job, plan) = (self.job.clone(), self.plan.clone());
            window.push(move || Ok(Survey::of(parse(&block, &job, &plan, &Arena::default())?, &job, &plan)));
        }
        while let Some(part) = window.pop()? {
            survey.merge(part);
        }
        self.blocks = match self.reopen.as_ref().filter(|_| has_more) {
            Some(reopen) => Box::new(reopen()?.skip(self.taken)),
            None => spool.replay()?,
        };
        Ok(survey)
    }
}
