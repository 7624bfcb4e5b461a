//! Changes to one key at one position, which only their order in the input tells apart.
//!
//! A position is a *place*, such as a second or an event of the binary log, and perhaps a *rank* within it: the
//! operation, or the number of the row. Where a key's later change would not outrank its earlier one at the same place,
//! it gets that one's position and a *turn*. So a delete and an insert at 10:00 become (10:00, delete) and
//! (10:00, delete, turn 1). A change without a rival keeps its position, whichever file it stands in.

use arrow::array::{Array, BinaryBuilder};
use hashbrown::{HashMap, HashSet};

use crate::changes::{Changes, Op};

/// So many keys are remembered at least, and twice as many at most.
const REMEMBERED_KEYS: usize = 400_000;
/// Comes before a turn, which is four bytes.
const TURN: u8 = 0xff;

/// How finely a position tells changes apart.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum Grain {
    /// Each change has its own.
    #[default]
    Exact,
    /// A place alone.
    Coarse,
    /// A place, and a byte for the operation.
    Ranked,
    /// An event and the number of a row in it. The statements of a compressed transaction share one event, and each
    /// numbers its rows from zero.
    Binlog,
    /// As `Ranked`, but the order within a place means nothing, and a key's new row replaces its old one.
    Version,
}

impl Grain {
    /// The place, and the bytes of the rank.
    pub(super) fn split(self, position: &[u8]) -> (&[u8], &[u8]) {
        let rank_bytes = match self {
            Self::Exact | Self::Coarse => 0,
            Self::Ranked | Self::Version => 1,
            Self::Binlog => 8,
        };
        position.split_at(position.len().saturating_sub(rank_bytes))
    }
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Identity {
    pub grain: Grain,
    /// A hash of the key and the place.
    pub slot: u64,
    /// A hash of the operation and all values.
    pub change: u64,
}

/// The deletes of a version whose keys it also gives a row, and which so delete nothing.
pub(super) fn replaced_rows(
    identities: &[Option<Identity>],
    ops: &[Op],
    is_good: impl Fn(usize) -> bool,
) -> Vec<usize> {
    let of_versions = || {
        let rows = identities.iter().enumerate().filter_map(|(row, identity)| Some((row, (*identity)?)));
        rows.filter(|(row, identity)| identity.grain == Grain::Version && is_good(*row))
    };
    let written: HashSet<u64> =
        of_versions().filter(|(row, _)| ops[*row] != Op::Delete).map(|(_, it)| it.slot).collect();
    of_versions()
        .filter(|(row, it)| ops[*row] == Op::Delete && written.contains(&it.slot))
        .map(|(row, _)| row)
        .collect()
}

/// A key's last change at a place.
#[derive(Clone, Copy)]
struct Last {
    change: u64,
    op: Op,
    rank: u64,
    turn: u32,
}

/// The event of the binary log that is being read.
#[derive(Default)]
struct Event {
    place: Vec<u8>,
    /// The change of its row zero.
    first: Option<(u64, Op)>,
    /// Whether a second statement has begun in it.
    is_compressed: bool,
}

/// What the changes read so far mean for the order of the next.
#[derive(Default)]
pub struct Ties {
    recent: HashMap<u64, Last>,
    older: HashMap<u64, Last>,
    event: Event,
    /// How many changes were given a turn.
    pub(super) broken: u64,
    /// The last position in the input so far, and how many deletes without one were put after such a one.
    previous: Vec<u8>,
    pub(super) placed_deletes: u32,
}

impl Ties {
    pub(super) fn uncounted(self) -> Self {
        Self { broken: 0, placed_deletes: 0, ..self }
    }

    pub(super) fn break_ties(&mut self, changes: &mut Changes) {
        let identities = std::mem::take(&mut changes.identities);
        let (Some(positions), Some(ops)) = (&changes.positions, &changes.ops) else { return };
        let mut moved = Vec::new();
        for (row, identity) in identities.into_iter().enumerate() {
            let Some(identity) = identity.filter(|identity| identity.grain != Grain::Version) else { continue };
            let (place, rank) = identity.grain.split(positions.value(row));
            if let Some(last) = self.take_turn(identity, ops[row], place, rank) {
                let rank = &last.rank.to_be_bytes()[8 - rank.len()..];
                moved.push((row, [place, rank, &[TURN], &last.turn.to_be_bytes()].concat()));
            }
        }
        reposition(changes, moved);
    }

    /// `None` if the change keeps its own position.
    fn take_turn(&mut self, identity: Identity, op: Op, place: &[u8], rank: &[u8]) -> Option<Last> {
        let rank = rank.iter().fold(0, |sum, &byte| sum << 8 | u64::from(byte));
        let own = Last { change: identity.change, op, rank, turn: 0 };
        if identity.grain == Grain::Binlog {
            self.follow_event(place, own);
        }
        // Rows of one statement that arrive out of order are only that.
        let trusts_rank = identity.grain == Grain::Binlog && !self.event.is_compressed;
        let next = match self.recent.get(&identity.slot).or_else(|| self.older.get(&identity.slot)) {
            Some(last) if rank > last.rank => own,
            Some(last) if last.change == own.change => *last,
            // No insert follows an update, so this one is late or repeated.
            Some(last) if (last.op, op) == (Op::Update, Op::Insert) || rank < last.rank && trusts_rank => return None,
            Some(last) => {
                self.broken += 1;
                Last { rank: last.rank, turn: last.turn.saturating_add(1), ..own }
            }
            None => own,
        };
        if self.recent.len() == REMEMBERED_KEYS {
            self.older = std::mem::take(&mut self.recent);
        }
        self.recent.insert(identity.slot, next);
        (next.turn > 0).then_some(next)
    }

    fn follow_event(&mut self, place: &[u8], change: Last) {
        let event = &mut self.event;
        if event.place != place {
            place.clone_into(&mut event.place);
            event.first = None;
            event.is_compressed = false;
            // A position of the binary log never comes back, so this keeps the map small enough for the cache.
            self.recent.clear();
            self.recent.shrink_to(64);
        }
        if change.rank == 0 {
            let (first, first_op) = *event.first.get_or_insert((change.change, change.op));
            let is_key_change = (first_op, change.op) == (Op::Delete, Op::Insert);
            event.is_compressed |= first != change.change && !is_key_change;
        }
    }

    /// Debezium's flattening can leave its added fields out of a delete. That belongs after the record before it.
    pub(super) fn place_deletes(&mut self, changes: &mut Changes) {
        let Some(ops) = &changes.ops else { return };
        let position = |row| changes.positions.as_ref().filter(|it| it.is_valid(row)).map(|it| it.value(row));
        let is_whole = changes.positions.as_ref().is_some_and(|positions| positions.null_count() == 0);
        let mut moved = Vec::new();
        for (row, op) in ops.iter().enumerate().skip(if is_whole { ops.len().saturating_sub(1) } else { 0 }) {
            if let Some(position) = position(row) {
                position.clone_into(&mut self.previous);
            } else if *op == Op::Delete && !self.previous.is_empty() {
                self.placed_deletes = self.placed_deletes.saturating_add(1);
                moved.push((row, [&self.previous[..], &[TURN], &1_u32.to_be_bytes()].concat()));
            }
        }
        reposition(changes, moved);
    }
}

/// `moved` has the new positions of some rows, in their order.
fn reposition(changes: &mut Changes, moved: Vec<(usize, Vec<u8>)>) {
    if moved.is_empty() {
        return;
    }
    let mut moved = moved.into_iter().peekable();
    let mut positions = BinaryBuilder::new();
    for row in 0..changes.rows.num_rows() {
        let own = changes.positions.as_ref().filter(|it| it.is_valid(row)).map(|it| it.value(row));
        let new = moved.next_if(|(moved, _)| *moved == row).map(|(_, position)| position);
        positions.append_option(new.as_deref().or(own));
    }
    changes.positions = Some(positions.finish());
}
