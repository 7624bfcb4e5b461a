//! How long some work takes when nothing holds it up.

use std::collections::VecDeque;
use std::time::Duration;

const TIMES_KEPT: usize = 8;

/// The least of the last few times. A pause that followed the last time alone would multiply every stall.
#[derive(Default)]
pub(super) struct Usual(VecDeque<Duration>);

impl Usual {
    pub fn note(&mut self, time: Duration) {
        if self.0.len() == TIMES_KEPT {
            self.0.pop_front();
        }
        self.0.push_back(time);
    }

    /// It is `bound` until a time has been noted.
    pub fn at_most(&self, bound: Duration) -> Duration {
        self.0.iter().copied().fold(bound, Duration::min)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn one_stall_is_ignored_and_a_lasting_slowdown_is_not() {
        let [quick, slow, bound] = [2, 30, 50].map(Duration::from_millis);
        let mut usual = Usual::default();
        assert_eq!(usual.at_most(bound), bound);
        usual.note(quick);
        usual.note(slow);
        assert_eq!(usual.at_most(bound), quick);
        (1..TIMES_KEPT).for_each(|_| usual.note(slow));
        assert_eq!(usual.at_most(bound), slow);
    }
}
