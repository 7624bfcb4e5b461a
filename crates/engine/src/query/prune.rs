//! Turns a query's filters into pages to skip, or into keys to look up.

use std::collections::HashSet;
use std::sync::Arc;

use arrow::array::{ArrayRef, BooleanArray, UInt32Array};
use datafusion::catalog::Session;
use datafusion::common::pruning::PruningStatistics;
use datafusion::common::{Column as Named, DFSchema, ScalarValue};
use datafusion::logical_expr::Expr;
use datafusion::logical_expr::utils::conjunction;
use datafusion::physical_expr::utils::{Guarantee, LiteralGuarantee};
use datafusion::physical_optimizer::pruning::{PruningPredicate, PruningPredicateBuilder};
use evenkeel_store::{Column, ColumnId, Frame, KeySet, TableDef, ZoneStats};

use crate::Result;
use crate::layout::{Layout, as_type};

/// Lists of values on several key columns multiply.
const MOST_KEYS: usize = 1 << 20;

/// The column whose statistics stand for one of the table's, if any do.
type JudgedBy<'a> = &'a dyn Fn(&Column) -> Option<Column>;

pub(crate) struct Filters {
    layout: Layout,
    predicate: Option<Arc<PruningPredicate>>,
    guarantees: Vec<LiteralGuarantee>,
}

impl Filters {
    pub fn new(session: &dyn Session, layout: &Layout, filters: &[Expr]) -> Result<Self> {
        let mut prepared = Self { layout: layout.clone(), predicate: None, guarantees: Vec::new() };
        let schema = DFSchema::try_from(layout.schema.clone())?;
        let filter = conjunction(datafusion::logical_expr::expr_rewriter::unnormalize_cols(filters.iter().cloned()));
        // The filter is applied again above the scan, so one that cannot be used here is only a missed shortcut.
        if let Some(filter) = filter.and_then(|filter| session.create_physical_expr(filter, &schema).ok()) {
            prepared.guarantees = LiteralGuarantee::analyze(&filter);
            prepared.predicate = PruningPredicateBuilder::new().with_file_schema(layout.schema.clone()).build(filter);
        }
        Ok(prepared)
    }

    pub fn can_prune(&self) -> bool {
        self.predicate.is_some()
    }

    /// Which zones can hold a wanted row.
    pub fn keep(&self, zones: &ZoneStats, judged_by: JudgedBy) -> Option<Vec<bool>> {
        self.predicate.as_ref()?.prune(&Zones { zones, layout: &self.layout, judged_by }).ok()
    }

    /// The keys that the filters allow, if they name values for the whole of a table's key.
    pub fn keys(&self, table: &TableDef) -> Option<KeySet> {
        let values = |id: &ColumnId| {
            let (guarantee, column) = self.guarantees.iter().find_map(|guarantee| {
                let column = self.layout.stored(self.layout.schema.index_of(&guarantee.column.name).ok()?)?;
                (guarantee.guarantee == Guarantee::In && column.id == *id).then_some((guarantee, column))
            })?;
            let values = ScalarValue::iter_to_array(guarantee.literals.iter().cloned()).ok()?;
            as_type(&values, &column.data_type).ok().filter(|_| !column.data_type.is_floating())
        };
        let lists = table.key.iter().map(|id| Some((*id, values(id)?))).collect::<Option<Vec<_>>>();
        KeySet::new(table, &every_combination(&lists.filter(|_| table.keyed && !table.key.is_empty())?)?).ok()
    }
}

/// The keys that have one of the listed values in each column. `None` if there are too many.
pub(super) fn every_combination(lists: &[(ColumnId, ArrayRef)]) -> Option<Frame> {
    let count = lists.iter().try_fold(1_usize, |count, (_, list)| count.checked_mul(list.len()));
    let count = count.filter(|&count| count <= MOST_KEYS)?;
    let mut keys = Frame::new(count);
    let mut stride = 1;
    for (id, list) in lists {
        let picks = UInt32Array::from_iter_values((0..count).map(|key| (key / stride % list.len()) as u32));
        keys.set(*id, arrow::compute::take(list, &picks, None).ok()?);
        stride *= list.len();
    }
    Some(keys)
}

struct Zones<'a> {
    zones: &'a ZoneStats,
    layout: &'a Layout,
    judged_by: JudgedBy<'a>,
}

impl Zones<'_> {
    fn column(&self, named: &Named) -> Option<(usize, Column)> {
        let position = self.layout.schema.index_of(&named.name).ok()?;
        Some((position, (self.judged_by)(self.layout.stored(position)?)?))
    }

    fn bound(&self, named: &Named, bound: impl Fn(&ZoneStats, &Column) -> Option<ArrayRef>) -> Option<ArrayRef> {
        let (position, column) = self.column(named)?;
        as_type(&bound(self.zones, &column)?, self.layout.schema.field(position).data_type()).ok()
    }
}

impl PruningStatistics for Zones<'_> {
    fn min_values(&self, column: &Named) -> Option<ArrayRef> {
        self.bound(column, ZoneStats::min)
    }

    fn max_values(&self, column: &Named) -> Option<ArrayRef> {
        self.bound(column, ZoneStats::max)
    }

    fn num_containers(&self) -> usize {
        self.zones.zones()
    }

    fn null_counts(&self, column: &Named) -> Option<ArrayRef> {
        self.zones.null_counts(&self.column(column)?.1)
    }

    fn row_counts(&self) -> Option<ArrayRef> {
        Some(self.zones.row_counts())
    }

    /// Rules out the zones that none of `values` falls in, however long the list is.
    #[allow(clippy::mutable_key_type)]
    fn contained(&self, column: &Named, values: &HashSet<ScalarValue>) -> Option<BooleanArray> {
        let (lows, highs) = (self.min_values(column)?, self.max_values(column)?);
        let values = ScalarValue::iter_to_array(values.iter().cloned())
            .ok()
            .filter(|values| values.data_type() == lows.data_type())?;
        let values = [arrow::compute::sort(&values, None).ok()?];
        let against = |bounds: &ArrayRef| evenkeel_store::Order::new(&values, std::slice::from_ref(bounds)).ok();
        let (low, high, places) = (against(&lows)?, against(&highs)?, (0..values[0].len()).collect::<Vec<_>>());
        let is_missed = |zone| {
            let first = places.partition_point(|&value| low.cmp(value, zone).is_lt());
            highs.is_valid(zone) && places.get(first).is_none_or(|&value| high.cmp(value, zone).is_gt())
        };
        Some((0..lows.len()).map(|zone| is_missed(zone).then_some(false)).collect())
    }
}
