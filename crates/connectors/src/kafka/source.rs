//! Loads topics into tables. The offsets commit with the rows, so every message counts once.

use std::collections::{BTreeMap, VecDeque};
use std::time::{Duration, Instant};

use evenkeel_engine::service::{Destination, Feed, Link, LinkProgress};
use evenkeel_engine::sql::Name;
use evenkeel_formats::Format;
use rdkafka::ClientConfig;
use serde::{Deserialize, Serialize};

use super::avro::Registry;
use super::records::{Stage, recognise};
use super::topic::{Mark, Message, Start, Topic};
use super::transactions::Transactions;
use crate::fault::{Result, stuck};
use crate::run::Run;
use crate::settings::{destination, now};

const QUIET: Duration = Duration::from_millis(5);
/// How long messages wait for others to share their commit: while more keep coming, and when none do.
const LONG_BATCH: Duration = Duration::from_secs(1);
const SHORT_BATCH: Duration = Duration::from_millis(50);
const REFRESH_PERIOD: Duration = Duration::from_secs(1);

pub struct Settings {
    config: ClientConfig,
    topics: Vec<(String, Destination)>,
    transaction_topic: Option<String>,
    start: Start,
    format: Option<Format>,
    registry: Option<Registry>,
    has_group: bool,
}

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
struct Saved {
    marks: BTreeMap<String, BTreeMap<i32, Mark>>,
    /// Those that were recognised, by topic.
    formats: BTreeMap<String, String>,
    transactions: VecDeque<String>,
}

struct Source<'a> {
    run: &'a mut Run,
    settings: Settings,
    feed: Feed,
    saved: Saved,
    topics: Vec<Topic>,
    markers: Option<(Topic, Transactions)>,
}

fn parse_start(text: &str) -> Option<Start> {
    let offset = |entry: &str| {
        entry.split_once('=').and_then(|(id, offset)| id.trim().parse().ok().zip(offset.trim().parse().ok()))
    };
    let time = || {
        evenkeel_formats::parse_exactly([Some(text)].into_iter(), &evenkeel_formats::postgresql_type("timestamptz")?)
            .ok()
    };
    Some(match text.to_lowercase().as_str() {
        "earliest" => Start::Earliest,
        "latest" => Start::Latest,
        _ if text.contains('=') => Start::Offsets(text.split(',').map(offset).collect::<Option<_>>()?),
        _ => Start::Millis(
            arrow::array::AsArray::as_primitive::<arrow::datatypes::TimestampMicrosecondType>(&time()?).value(0) / 1000,
        ),
    })
}

impl Settings {
    pub fn of(link: &Link) -> Result<Self> {
        let options = link.options()?;
        let mut config = super::client::config(&options)?;
        config
            .set("group.id", options.text("group_id").map_or_else(|| format!("evenkeel-{:x}", link.id), str::to_owned));
        let topic = |name: String| {
            let table = link.table.clone().unwrap_or_else(|| Name::bare(name.rsplit('.').next().unwrap_or(&name)));
            Ok((name, destination(table, &options, &["format"])?))
        };
        let is_avro = options.text("format").is_some_and(|format| format.eq_ignore_ascii_case("avro"));
        let expected = "'earliest', 'latest', a time, or offsets such as '0=120, 1=98'";
        let settings = Self {
            config,
            topics: options.list("topic").into_iter().flatten().map(topic).collect::<Result<_>>()?,
            transaction_topic: options.text("transaction_topic").map(str::to_owned),
            start: options.parsed("start", expected, parse_start)?.unwrap_or(Start::Earliest),
            format: options.text("format").filter(|_| !is_avro).map(str::parse).transpose()?,
            registry: options.text("schema_registry").map(Registry::new).transpose()?,
            has_group: options.text("group_id").is_some(),
        };
        match () {
            () if options.text("format").is_some_and(|it| it.eq_ignore_ascii_case("tsv"))
                && options.text("delimiter").is_none() =>
            {
                stuck("format 'tsv' needs the option delimiter on a topic")
            }
            () if is_avro && settings.registry.is_none() => stuck("format 'avro' needs the option schema_registry"),
            () if options.text("mode").is_some_and(|mode| mode.eq_ignore_ascii_case("snapshot")) => {
                stuck("a topic is no dump: leave mode out")
            }
            () if settings.transaction_topic.is_some() && !matches!(settings.start, Start::Earliest) => stuck(
                "with transaction_topic, it must start from 'earliest', or its first transaction could never be whole",
            ),
            () => Ok(settings),
        }
    }
}

pub fn run(run: &mut Run) -> Result<()> {
    let (settings, saved) =
        (Settings::of(&run.link)?, Option::<Saved>::deserialize(&run.link.progress.state)?.unwrap_or_default());
    let topics = settings.topics.iter().map(|(name, _)| Topic::open(&settings.config, name)).collect::<Result<_>>()?;
    let markers = settings.transaction_topic.as_ref().map(|name| Topic::open(&settings.config, name)).transpose()?;
    let markers = markers.map(|topic| (topic, Transactions::new(saved.transactions.clone())));
    Source { feed: Feed::new(run.link.clone()), run, settings, saved, topics, markers }.follow()
}

/// Turns Avro into JSON. A key that is not Avro is taken as it is.
fn decode(registry: Option<&mut Registry>, message: &mut Message) -> Result<()> {
    let Some(registry) = registry else { return Ok(()) };
    if let Some(Ok(key)) = message.key.as_ref().map(|key| registry.decode(key)).transpose()? {
        message.key = Some(key);
    }
    match message.value.as_ref().map(|value| registry.decode(value)).transpose()? {
        Some(Ok(json)) => message.value = Some(json),
        Some(Err(reason)) => message.fault = Some(reason),
        None => {}
    }
    Ok(())
}

impl Source<'_> {
    fn all_topics(&self) -> impl Iterator<Item = &Topic> {
        self.topics.iter().chain(self.markers.iter().map(|(topic, _)| topic))
    }

    fn follow(&mut self) -> Result<()> {
        let (mut asked_at, mut refreshed, mut oldest) = (Some(self.refresh()?), Instant::now(), None::<Instant>);
        self.commit()?;
        loop {
            self.run.goes_on()?;
            let has_received = self.receive()?;
            let has_staged = self.stage()?;
            let is_whole = self.markers.as_ref().is_none_or(|(_, transactions)| transactions.is_whole());
            let mut partitions = self.all_topics().flat_map(|topic| topic.partitions.values());
            let has_reached_end = is_whole && partitions.all(|partition| partition.has_reached_end());
            drop(partitions);
            oldest = oldest.or(has_staged.then(Instant::now));
            let has_waited =
                oldest.is_some_and(|since| since.elapsed() >= if has_received { LONG_BATCH } else { SHORT_BATCH });
            if is_whole && (has_waited || has_reached_end && asked_at.is_some()) {
                self.commit()?;
                oldest = None;
            }
            let is_drained = self.all_topics().flat_map(|topic| topic.partitions.values()).all(|it| it.is_drained());
            let is_stalled = is_drained && !has_received && !has_staged && (oldest.is_none() || !is_whole);
            let awaited = self.markers.as_ref().and_then(|(_, transactions)| transactions.awaited.clone());
            self.run.warn(awaited.filter(|_| is_stalled).as_slice());
            if let Some(at) = asked_at.take_if(|_| has_reached_end || is_stalled) {
                self.run.caught_up(at);
                self.run.status.complete_through = self.run.status.complete_through.max(has_reached_end.then_some(at));
                if self.run.is_once {
                    return Ok(());
                }
            }
            if refreshed.elapsed() >= REFRESH_PERIOD && (asked_at.is_none() || !has_received) {
                let at = self.refresh()?;
                (asked_at, refreshed) = (asked_at.or(Some(at)), Instant::now());
            }
            if !has_received && !has_staged {
                std::thread::sleep(QUIET);
            }
        }
    }

    /// Returns when it asked for the ends of the partitions.
    fn refresh(&mut self) -> Result<i64> {
        let (at, link) = (now(), &self.run.link);
        for topic in self.topics.iter_mut().chain(self.markers.iter_mut().map(|(topic, _)| topic)) {
            let stored = self.saved.marks.get(&topic.name);
            topic.refresh(|topic, id, (low, high)| {
                // A partition that was added later is read from its first message.
                let mut mark = stored
                    .and_then(|marks| marks.get(&id))
                    .cloned()
                    .unwrap_or(Mark { active_at: at, ..Mark::default() });
                if stored.is_none() {
                    mark.next = topic.offset_of(&self.settings.start, id, (low, high))?;
                }
                match (low..=high).contains(&mark.next) {
                    true => Ok(mark),
                    false if link.owes_resync() => Ok(Mark { next: low, ..mark }),
                    false => stuck(format!(
                        "offset {} of topic {}, partition {id}, {}, and its messages now go from {low} to {high}: \
                         ALTER SOURCE {} RESYNC goes on from the earliest, without those that are gone",
                        mark.next,
                        topic.name,
                        if mark.next < low { "has expired" } else { "does not exist" },
                        link.name
                    )),
                }
            })?;
        }
        match &self.markers {
            Some((topic, _)) if topic.partitions.len() != 1 => {
                stuck(format!("topic {} must have one partition, to give transactions an order", topic.name))
            }
            _ => Ok(at),
        }
    }

    fn receive(&mut self) -> Result<bool> {
        let (mut has_received, registry) = (false, &mut self.settings.registry);
        for (at, topic) in self.topics.iter_mut().enumerate() {
            has_received |= topic.receive(|message| {
                decode(registry.as_mut(), message)?;
                self.markers.iter_mut().for_each(|(_, transactions)| transactions.note(at, message));
                Ok(())
            })?;
        }
        let Some((markers, transactions)) = &mut self.markers else {
            self.topics
                .iter_mut()
                .flat_map(|topic| topic.partitions.values_mut())
                .for_each(|it| it.release(it.waiting().len()));
            return Ok(has_received);
        };
        has_received |= markers.receive(|message| decode(registry.as_mut(), message))?;
        for partition in markers.partitions.values_mut() {
            transactions.release(partition, &mut self.topics, self.feed.is_empty())?;
            partition.take_ready();
        }
        self.topics.iter_mut().chain([markers]).try_for_each(Topic::throttle)?;
        Ok(has_received)
    }

    /// Returns whether there was anything to stage.
    fn stage(&mut self) -> Result<bool> {
        let mut has_staged = false;
        for (topic, (_, to)) in self.topics.iter_mut().zip(&self.settings.topics) {
            for (id, partition) in &mut topic.partitions {
                let messages = partition.take_ready();
                if messages.is_empty() {
                    continue;
                }
                let known = self.settings.format.or_else(|| self.saved.formats.get(&topic.name)?.parse().ok());
                let format = known.or_else(|| recognise(&messages));
                self.saved
                    .formats
                    .extend(format.filter(|_| known.is_none()).map(|it| (topic.name.clone(), it.name().to_owned())));
                let mut stage = Stage {
                    feed: &mut self.feed,
                    to,
                    format: format.unwrap_or(Format::Json),
                    name: format!("{}[{id}]", topic.name),
                };
                (partition.mark.event_time, has_staged) =
                    (partition.mark.event_time.max(stage.messages(messages)?), true);
            }
        }
        Ok(has_staged)
    }

    /// A table's watermark follows its slowest partition, of those that `idle_timeout` does not excuse.
    fn move_watermarks(&mut self) -> Result<()> {
        for (_, to) in &self.settings.topics {
            let idle_since = self.feed.idle_timeout(&to.table)?.map(|timeout| now().saturating_sub(timeout));
            let own = self.topics.iter().zip(&self.settings.topics).filter(|(_, (_, other))| other.table == to.table);
            let partitions = own.flat_map(|(topic, _)| topic.partitions.values());
            let active = partitions.filter(|it| !it.has_reached_end() || Some(it.mark.active_at) > idle_since);
            self.feed.reach(&to.table, active.map(|partition| partition.mark.event_time).min().flatten());
        }
        Ok(())
    }

    fn commit(&mut self) -> Result<()> {
        let marks = |topic: &Topic| {
            (topic.name.clone(), topic.partitions.iter().map(|(&id, it)| (id, it.mark.clone())).collect())
        };
        let mut saved = self.saved.clone();
        saved.marks.extend(self.all_topics().map(marks));
        saved.transactions =
            self.markers.as_ref().map(|(_, transactions)| transactions.done.clone()).unwrap_or_default();
        if saved == self.saved && self.feed.is_empty() && !self.run.link.owes_resync() {
            return Ok(());
        }
        self.move_watermarks()?;
        let partitions =
            || self.topics.iter().flat_map(|topic| topic.partitions.iter().map(move |it| (&topic.name, it)));
        let offsets: Vec<String> =
            partitions().map(|(topic, (id, it))| format!("{topic}[{id}]={}", it.mark.next)).collect();
        let behind = partitions().filter(|(_, (_, it))| !it.has_reached_end()).map(|(_, (_, it))| it.mark.produced_at);
        let progress = LinkProgress {
            position: Some(offsets.join(", ")),
            complete_through: self.run.link.progress.complete_through.max(behind.min().flatten()),
            state: serde_json::to_value(&saved)?,
            ..self.run.link.progress.clone()
        };
        self.run.commit(&mut self.feed, progress, 0)?;
        self.saved = saved;
        self.topics.iter().filter(|_| self.settings.has_group).for_each(Topic::report);
        Ok(())
    }
}
