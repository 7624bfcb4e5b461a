//! Finds the intervals that overlap another.
//!
//! Each key's intervals are sorted by their starts, and read as a binary tree: the middle one of any stretch is its
//! root, and knows the highest end within it. A search passes over each stretch that ends too early or starts too late.

/// Both ends belong to it, and neither is a NaN.
#[derive(Clone, Copy)]
pub(super) struct Interval {
    /// The hash of the join's keys.
    pub key: u64,
    pub low: f64,
    pub high: f64,
}

struct Node {
    interval: Interval,
    row: u32,
    highest: f64,
}

pub(super) struct Intervals(Vec<Node>);

impl Intervals {
    pub fn new(by_row: Vec<Option<Interval>>) -> Self {
        let node = |(interval, row): (Option<Interval>, u32)| Some(Node { interval: interval?, row, highest: 0.0 });
        let mut nodes: Vec<Node> = by_row.into_iter().zip(0..).filter_map(node).collect();
        nodes.sort_unstable_by(|a, b| {
            a.interval.key.cmp(&b.interval.key).then(a.interval.low.total_cmp(&b.interval.low))
        });
        for tree in nodes.chunk_by_mut(|a, b| a.interval.key == b.interval.key) {
            note_highest(tree);
        }
        Self(nodes)
    }

    /// Adds the rows whose intervals have the key of `other`, and overlap it.
    pub fn overlapping(&self, other: Interval, rows: &mut Vec<u32>) {
        let rest = &self.0[self.0.partition_point(|node| node.interval.key < other.key)..];
        search(&rest[..rest.partition_point(|node| node.interval.key == other.key)], other, rows);
    }
}

fn note_highest(tree: &mut [Node]) -> f64 {
    let (before, rest) = tree.split_at_mut(tree.len() / 2);
    let Some((root, after)) = rest.split_first_mut() else { return f64::NEG_INFINITY };
    root.highest = root.interval.high.max(note_highest(before)).max(note_highest(after));
    root.highest
}

fn search(tree: &[Node], other: Interval, rows: &mut Vec<u32>) {
    let (before, rest) = tree.split_at(tree.len() / 2);
    let Some((root, after)) = rest.split_first().filter(|(root, _)| root.highest >= other.low) else { return };
    search(before, other, rows);
    if root.interval.low <= other.high {
        if root.interval.high >= other.low {
            rows.push(root.row);
        }
        search(after, other, rows);
    }
}
