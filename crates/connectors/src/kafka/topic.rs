//! Reads all partitions of one topic, from offsets that we keep ourselves.

use std::collections::{BTreeMap, VecDeque};
use std::time::Duration;

use rdkafka::consumer::{BaseConsumer, CommitMode, Consumer};
use rdkafka::error::KafkaError;
use rdkafka::types::RDKafkaErrorCode as Code;
use rdkafka::{ClientConfig, Message as _, Offset, TopicPartitionList};
use serde::{Deserialize, Serialize};

use super::client::{Context, TIMEOUT};
use crate::fault::{Fault, Result, stuck};
use crate::settings::now;

/// A partition with this much waiting is not read on.
const MOST_WAITING_BYTES: usize = 16 << 20;

#[derive(Clone)]
pub enum Start {
    Earliest,
    Latest,
    Millis(i64),
    Offsets(BTreeMap<i32, i64>),
}

/// What is stored of a partition.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Mark {
    /// The offset of the first message that is not staged.
    pub next: i64,
    /// The highest time so far in the table's watermark column.
    pub event_time: Option<i64>,
    /// By our clock, when it last had a message, and by the producer's when that was.
    pub active_at: i64,
    pub produced_at: Option<i64>,
}

pub struct Message {
    pub offset: i64,
    pub key: Option<Vec<u8>>,
    pub value: Option<Vec<u8>>,
    pub produced_at: Option<i64>,
    /// Why it is no record.
    pub fault: Option<String>,
    pub transaction: Option<String>,
}

#[derive(Default)]
pub struct Partition {
    pub mark: Mark,
    waiting: VecDeque<Message>,
    waiting_bytes: usize,
    /// To be staged next.
    pub ready: Vec<Message>,
    /// Where the log ended when it was last asked.
    end: i64,
    /// Whether it has been read to its end, and up to what offset. Markers of transactions take offsets too.
    read_through: Option<i64>,
    is_paused: bool,
}

pub struct Topic {
    pub name: String,
    pub partitions: BTreeMap<i32, Partition>,
    consumer: BaseConsumer<Context>,
}

impl Message {
    fn size(&self) -> usize {
        size_of::<Self>() + self.key.iter().chain(&self.value).map(Vec::len).sum::<usize>()
    }
}

impl Partition {
    pub fn waiting(&self) -> &VecDeque<Message> {
        &self.waiting
    }

    pub fn is_full(&self) -> bool {
        self.waiting_bytes >= MOST_WAITING_BYTES
    }

    /// Makes the first `count` waiting messages ready.
    pub fn release(&mut self, count: usize) {
        self.ready.extend(self.waiting.drain(..count).inspect(|message| self.waiting_bytes -= message.size()));
    }

    pub fn take_ready(&mut self) -> Vec<Message> {
        if let Some(last) = self.ready.last() {
            (self.mark.next, self.mark.active_at, self.mark.produced_at) = (last.offset + 1, now(), last.produced_at);
        }
        self.mark.next = self.mark.next.max(self.read_through.filter(|_| self.waiting.is_empty()).unwrap_or(0));
        std::mem::take(&mut self.ready)
    }

    pub fn has_reached_end(&self) -> bool {
        self.mark.next >= self.end || self.read_through.is_some() && self.waiting.is_empty()
    }

    /// Whether nothing more will come of it for now.
    pub fn is_drained(&self) -> bool {
        self.read_through.is_some() || self.is_paused || self.mark.next >= self.end
    }
}

fn list(topic: &str, offsets: impl IntoIterator<Item = (i32, Offset)>) -> Result<TopicPartitionList> {
    let mut list = TopicPartitionList::new();
    offsets.into_iter().try_for_each(|(partition, offset)| list.add_partition_offset(topic, partition, offset))?;
    Ok(list)
}

impl Topic {
    pub fn open(config: &ClientConfig, name: &str) -> Result<Self> {
        let settings = [
            ("enable.auto.commit", "false"),
            ("enable.partition.eof", "true"),
            ("auto.offset.reset", "error"),
            ("isolation.level", "read_committed"),
            ("check.crcs", "true"),
            ("fetch.wait.max.ms", "100"),
            ("fetch.queue.backoff.ms", "10"),
            ("queued.max.messages.kbytes", "32768"),
            ("session.timeout.ms", "6000"),
        ];
        let mut config = config.clone();
        config.extend(settings.map(|(name, value)| (name.to_owned(), value.to_owned())));
        Ok(Self {
            name: name.to_owned(),
            partitions: BTreeMap::new(),
            consumer: config.create_with_context(Context::default())?,
        })
    }

    fn explain(&self, error: KafkaError) -> Fault {
        // Polling is what hands the reasons over. Whatever it drops is read again, since the fault ends this consumer.
        let refusal = (0..20)
            .filter_map(|_| self.consumer.poll(Duration::ZERO)?.err())
            .find(|it| matches!(it.clone().into(), Fault::Stuck(_)));
        self.consumer
            .context()
            .explain(refusal.unwrap_or(error))
            .explained(|cause| format!("topic {}: {cause}", self.name))
    }

    /// Looks for new partitions, and for the end of each. `first` gives a partition's mark from the ends of its log.
    pub fn refresh(&mut self, mut first: impl FnMut(&Self, i32, (i64, i64)) -> Result<Mark>) -> Result<()> {
        let metadata = self.consumer.fetch_metadata(Some(&self.name), TIMEOUT).map_err(|error| self.explain(error))?;
        for topic in metadata.topics() {
            match topic.error().map(Code::from) {
                Some(Code::UnknownTopicOrPartition) => return stuck(format!("topic {} does not exist", self.name)),
                Some(code) => return Err(self.explain(KafkaError::MetadataFetch(code))),
                None => {}
            }
            for id in topic.partitions().iter().map(|partition| partition.id()) {
                let ends =
                    self.consumer.fetch_watermarks(&self.name, id, TIMEOUT).map_err(|error| self.explain(error))?;
                if !self.partitions.contains_key(&id) {
                    let mark = first(self, id, ends)?;
                    self.consumer.incremental_assign(&list(&self.name, [(id, Offset::Offset(mark.next))])?)?;
                    self.partitions.insert(id, Partition { mark, ..Partition::default() });
                }
                self.partitions.entry(id).and_modify(|partition| {
                    partition.read_through.take_if(|through| ends.1 > partition.end.max(*through));
                    partition.end = ends.1;
                });
            }
        }
        Ok(())
    }

    pub fn offset_of(&self, start: &Start, partition: i32, (low, high): (i64, i64)) -> Result<i64> {
        Ok(match start {
            Start::Earliest => low,
            Start::Latest => high,
            Start::Offsets(offsets) => offsets.get(&partition).copied().unwrap_or(low),
            Start::Millis(time) => {
                let found = self
                    .consumer
                    .offsets_for_times(list(&self.name, [(partition, Offset::Offset(*time))])?, TIMEOUT)?;
                found
                    .elements()
                    .first()
                    .and_then(|it| it.offset().to_raw())
                    .filter(|&offset| offset >= 0)
                    .unwrap_or(high)
            }
        })
    }

    /// Takes what has come, after `prepare` has seen each message. Returns whether anything had.
    pub fn receive(&mut self, mut prepare: impl FnMut(&mut Message) -> Result<()>) -> Result<bool> {
        let mut bytes = 0;
        while bytes < MOST_WAITING_BYTES / 4
            && let Some(polled) = self.consumer.poll(Duration::ZERO)
        {
            let received = match polled {
                Ok(received) => received,
                Err(KafkaError::PartitionEOF(id)) => {
                    let position =
                        self.consumer.position()?.find_partition(&self.name, id).and_then(|it| it.offset().to_raw());
                    self.partitions.entry(id).and_modify(|partition| partition.read_through = position.or(Some(0)));
                    continue;
                }
                Err(error)
                    if error
                        .rdkafka_error_code()
                        .is_some_and(|it| matches!(it, Code::BrokerTransportFailure | Code::AllBrokersDown)) =>
                {
                    continue;
                }
                // Connecting again finds an offset that has expired, and says which.
                Err(error) => return Err(self.explain(error)),
            };
            let mut message = Message {
                offset: received.offset(),
                key: received.key().map(<[u8]>::to_vec),
                value: received.payload().map(<[u8]>::to_vec),
                produced_at: received.timestamp().to_millis().map(|millis| millis.saturating_mul(1000)),
                fault: None,
                transaction: None,
            };
            prepare(&mut message)?;
            bytes += message.size();
            let partition = self.partitions.entry(received.partition()).or_default();
            (partition.waiting_bytes, partition.read_through) = (partition.waiting_bytes + message.size(), None);
            partition.waiting.push_back(message);
        }
        Ok(bytes > 0)
    }

    /// Stops reading the partitions that are full, and goes on with those that no longer are.
    pub fn throttle(&mut self) -> Result<()> {
        for (&id, partition) in self.partitions.iter_mut().filter(|(_, it)| it.is_paused != it.is_full()) {
            partition.is_paused = !partition.is_paused;
            let own = list(&self.name, [(id, Offset::Invalid)])?;
            if partition.is_paused { self.consumer.pause(&own)? } else { self.consumer.resume(&own)? }
        }
        Ok(())
    }

    /// Tells the consumer group how far we are, for those who watch it. We never read it back.
    pub fn report(&self) {
        let offsets = list(&self.name, self.partitions.iter().map(|(&id, it)| (id, Offset::Offset(it.mark.next))));
        let _ = offsets.map(|offsets| self.consumer.commit(&offsets, CommitMode::Async));
    }
}
