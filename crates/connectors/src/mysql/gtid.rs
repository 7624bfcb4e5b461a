//! A set of global transaction ids. On one server it only grows, so its size says how far the log has come.

use std::collections::BTreeMap;
use std::fmt;

use crate::mirror::Position;

/// For each server's UUID, with its tag if it has one: ascending ranges, both ends included.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct GtidSet(BTreeMap<String, Vec<(u64, u64)>>);

impl GtidSet {
    pub fn parse(text: &str) -> Option<Self> {
        let mut set = Self::default();
        for entry in text.split(',').map(str::trim).filter(|entry| !entry.is_empty()) {
            let mut parts = entry.split(':');
            let server = parts.next()?.to_lowercase();
            let mut origin = server.clone();
            for part in parts {
                let (first, last) = part.split_once('-').unwrap_or((part, part));
                match part.starts_with(|c: char| c.is_ascii_digit()) {
                    true => set.add(&origin, (first.parse().ok()?, last.parse().ok().filter(|&last| last < u64::MAX)?)),
                    false => origin = format!("{server}:{part}"),
                }
            }
        }
        Some(set)
    }

    pub fn add(&mut self, origin: &str, range: (u64, u64)) {
        let ranges = self.0.entry(origin.to_owned()).or_default();
        ranges.insert(ranges.partition_point(|other| *other < range), range);
        ranges.dedup_by(|next, kept| {
            let touches = next.0 <= kept.1.saturating_add(1);
            kept.1 = if touches { kept.1.max(next.1) } else { kept.1 };
            touches
        });
    }

    pub fn size(&self) -> u64 {
        self.0.values().flatten().fold(0, |size, (first, last)| size.saturating_add(last.saturating_sub(*first) + 1))
    }

    pub fn contains(&self, other: &Self) -> bool {
        let mut both = self.clone();
        other.0.iter().for_each(|(origin, ranges)| ranges.iter().for_each(|&range| both.add(origin, range)));
        both == *self
    }

    pub fn entries(&self) -> impl Iterator<Item = String> {
        let ranges =
            |ranges: &[(u64, u64)]| ranges.iter().map(|(first, last)| format!(":{first}-{last}")).collect::<String>();
        self.0.iter().map(move |(origin, own)| origin.clone() + &ranges(own))
    }

    pub fn position(&self) -> Position {
        Position { number: self.size(), text: self.to_string() }
    }
}

impl fmt::Display for GtidSet {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.entries().collect::<Vec<_>>().join(","))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_gap_closes_and_tags_count_apart() {
        let before = GtidSet::parse("B:1-3:5:job:1-2,\na:7").unwrap_or_default();
        let mut after = before.clone();
        after.add("b", (4, 4));
        assert_eq!((after.to_string().as_str(), after.size()), ("a:7-7,b:1-5,b:job:1-2", 8));
        assert!(after.contains(&before) && !before.contains(&after));
    }
}
