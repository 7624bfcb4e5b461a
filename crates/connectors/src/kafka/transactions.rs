//! Holds Debezium's events back until their transaction is whole.
//!
//! The transaction topic lists transactions in commit order, each with its number of events for each table. The oldest
//! is let through once that many distinct events have come. One that outgrows the buffers is staged as it comes, and no
//! commit is made until it is whole.

use std::collections::{HashMap, HashSet, VecDeque};

use serde::Deserialize;

use super::topic::{Message, Partition, Topic};
use crate::fault::{Result, stuck};

/// After a restart Debezium sends events again, and those of the last so many transactions are known for that.
const REMEMBERED: usize = 2000;

#[derive(Default)]
pub struct Transactions {
    pub done: VecDeque<String>,
    is_done: HashSet<String>,
    /// Each event by its topic, and its place among its table's.
    seen: HashMap<String, HashSet<(usize, u64)>>,
    /// Those that are staged in part.
    open: HashSet<String>,
    /// What the oldest transaction waits for.
    pub awaited: Option<String>,
}

#[derive(Deserialize)]
#[serde(untagged)]
enum Wrapped<T> {
    InSchema { payload: T },
    Bare(T),
}

#[derive(Deserialize)]
struct Envelope {
    transaction: Option<Place>,
    payload: Option<Box<Envelope>>,
}

#[derive(Deserialize)]
struct Place {
    id: String,
    data_collection_order: u64,
}

#[derive(Deserialize)]
struct Marker {
    status: String,
    id: String,
    data_collections: Option<Vec<Count>>,
}

#[derive(Deserialize)]
struct Count {
    data_collection: String,
    event_count: usize,
}

/// PostgreSQL's ids end in an LSN, which differs from event to event.
fn identity(id: &str) -> String {
    id.split_once(':')
        .filter(|(first, _)| first.parse::<u64>().is_ok() && id.matches(':').count() == 1)
        .map_or(id, |(first, _)| first)
        .to_owned()
}

impl Transactions {
    pub fn new(done: VecDeque<String>) -> Self {
        Self { is_done: done.iter().cloned().collect(), done, ..Self::default() }
    }

    /// Whether what is staged ends between two transactions.
    pub fn is_whole(&self) -> bool {
        self.open.is_empty()
    }

    pub fn note(&mut self, topic: usize, message: &mut Message) {
        let envelope = message.value.as_deref().and_then(|value| serde_json::from_slice::<Envelope>(value).ok());
        let Some(place) = envelope.and_then(|it| it.transaction.or_else(|| it.payload?.transaction)) else { return };
        let id = identity(&place.id);
        if !self.is_done.contains(&id) {
            self.seen.entry(id.clone()).or_default().insert((topic, place.data_collection_order));
            message.transaction = Some(id);
        }
    }

    /// Makes ready what may be staged. Unless `may_open`, that ends between two transactions.
    pub fn release(&mut self, markers: &mut Partition, topics: &mut [Topic], may_open: bool) -> Result<()> {
        let names: Vec<String> = topics.iter().map(|topic| topic.name.clone()).collect();
        let mut partitions: Vec<&mut Partition> =
            topics.iter_mut().flat_map(|topic| topic.partitions.values_mut()).collect();
        for is_first in std::iter::once(true).chain(std::iter::repeat(false)) {
            let is_free = |message: &&Message| message.transaction.as_ref().is_none_or(|id| self.is_done.contains(id));
            partitions
                .iter_mut()
                .for_each(|partition| partition.release(partition.waiting().iter().take_while(is_free).count()));
            let Some((id, expected)) = self.oldest(markers, &names)? else {
                let unlisted =
                    partitions.iter().find_map(|partition| partition.waiting().front()?.transaction.as_ref());
                self.awaited = unlisted.map(|id| format!("it waits for the end of transaction {id}"));
                break;
            };
            let arrived = self.seen.get(&id).map_or(0, HashSet::len);
            let is_own = |message: &Message| message.transaction.as_ref() == Some(&id);
            let mut counts: Vec<usize> = partitions
                .iter()
                .map(|it| it.waiting().iter().take_while(|it| is_own(it) || is_free(it)).count())
                .collect();
            let in_front: usize = partitions
                .iter()
                .zip(&counts)
                .map(|(it, &count)| it.waiting().iter().take(count).filter(|it| is_own(it)).count())
                .sum();
            let is_blocked = partitions.iter().any(|partition| partition.is_full());
            if arrived < expected || in_front < expected {
                // Its other events are yet to come, or were staged already, or stand behind those of a later one.
                let may_open = may_open && is_first || !self.is_whole();
                self.awaited = (arrived < expected)
                    .then(|| format!("it waits for transaction {id}, with {arrived} of {expected} events"));
                if !may_open || arrived < expected && !is_blocked {
                    break;
                }
                counts = partitions
                    .iter()
                    .map(|it| it.waiting().iter().rposition(is_own).map_or(0, |last| last + 1))
                    .collect();
            }
            for (partition, count) in partitions.iter_mut().zip(counts) {
                let staged = partition.waiting().iter().take(count).filter_map(|message| message.transaction.clone());
                self.open.extend(staged.filter(|id| !self.is_done.contains(id)));
                partition.release(count);
            }
            if arrived < expected {
                break;
            }
            self.finish(id);
        }
        Ok(())
    }

    /// The first transaction that is not done, and how many of its events are in our topics.
    fn oldest(&self, markers: &mut Partition, topics: &[String]) -> Result<Option<(String, usize)>> {
        while let Some(message) = markers.waiting().front() {
            let (Ok(Wrapped::InSchema { payload: marker }) | Ok(Wrapped::Bare(marker))) =
                serde_json::from_slice::<Wrapped<Marker>>(message.value.as_deref().unwrap_or_default())
            else {
                return stuck(format!(
                    "offset {} of the transaction topic is not one of Debezium's markers",
                    message.offset
                ));
            };
            let is_ours = |count: &&Count| {
                topics.iter().any(|topic| format!(".{topic}").ends_with(&format!(".{}", count.data_collection)))
            };
            let expected: usize =
                marker.data_collections.iter().flatten().filter(is_ours).map(|count| count.event_count).sum();
            if marker.status == "END" && expected > 0 && !self.is_done.contains(&identity(&marker.id)) {
                return Ok(Some((identity(&marker.id), expected)));
            }
            markers.release(1);
        }
        Ok(None)
    }

    fn finish(&mut self, id: String) {
        self.seen.remove(&id);
        self.open.remove(&id);
        self.is_done.insert(id.clone());
        self.done.push_back(id);
        if self.done.len() > REMEMBERED
            && let Some(oldest) = self.done.pop_front()
        {
            self.is_done.remove(&oldest);
        }
    }
}
