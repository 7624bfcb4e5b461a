//! DataFusion, set up in PostgreSQL's manner.

use std::fmt;
use std::str::FromStr;
use std::sync::Arc;

use arrow::array::timezone::Tz;
use datafusion::execution::config::SessionConfig;
use datafusion::execution::runtime_env::RuntimeEnv;
use datafusion::execution::{FunctionRegistry, SessionState, SessionStateBuilder, SessionStateDefaults};
use datafusion::functions_aggregate::variance::var_samp_udaf;
use serde::{Deserialize, Serialize};

use super::types::UTC;
use evenkeel_corrections::{checked_sum, optimiser_rules};
use evenkeel_error::{Error, Result, suggestion};

/// Whose meaning a statement has where the two differ.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Dialect {
    #[default]
    Evenkeel,
    Postgres,
}

impl Dialect {
    pub fn is_default(&self) -> bool {
        *self == Self::default()
    }
}

impl fmt::Display for Dialect {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Evenkeel => "evenkeel",
            Self::Postgres => "postgres",
        })
    }
}

impl FromStr for Dialect {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self> {
        match name.trim().to_ascii_lowercase().as_str() {
            "evenkeel" => Ok(Self::Evenkeel),
            "postgres" | "postgresql" => Ok(Self::Postgres),
            _ => Err(Error::invalid(format!("there is no dialect '{name}': use 'evenkeel' or 'postgres'"))),
        }
    }
}

pub fn dialect(state: &SessionState) -> Dialect {
    state.config().get_extension::<Dialect>().map_or_else(Dialect::default, |dialect| *dialect)
}

pub fn set_dialect(state: &mut SessionState, dialect: Dialect) {
    state.config_mut().set_extension(Arc::new(dialect));
}

/// The state to plan and run with. Call `mark_start_execution` on it before each statement, to set `now()`.
pub fn session_state(time_zone: &str, runtime: Arc<RuntimeEnv>, partitions: usize) -> Result<SessionState> {
    Ok(session_builder(time_zone, runtime, partitions)?.build())
}

/// As `session_state`, for a caller with rules of its own.
pub fn session_builder(time_zone: &str, runtime: Arc<RuntimeEnv>, partitions: usize) -> Result<SessionStateBuilder> {
    let mut config =
        SessionConfig::new().with_create_default_catalog_and_schema(false).with_target_partitions(partitions.max(1));
    let options = config.options_mut();
    options.execution.time_zone = Some(time_zone_name(time_zone)?);
    // It compares nullability too, of which a logical plan may know more than the physical one.
    options.execution.skip_physical_aggregate_schema_check = true;
    // Dealing batches out in turn would shuffle the changes of a stream.
    options.optimizer.enable_round_robin_repartition = false;
    // One thread hashes this much in less time than dealing out both sides of the join would take.
    options.optimizer.hash_join_single_partition_threshold_rows = 2 << 20;
    options.optimizer.hash_join_single_partition_threshold = 64 << 20;
    let mut aggregates = SessionStateDefaults::default_aggregate_functions();
    aggregates.retain(|function| !["sum", "var"].contains(&function.name()));
    aggregates.push(Arc::new(checked_sum()));
    aggregates.push(Arc::new(var_samp_udaf().as_ref().clone().with_aliases(["variance"])));
    Ok(SessionStateBuilder::new()
        .with_session_id(String::new())
        .with_config(config)
        .with_runtime_env(runtime)
        .with_optimizer_rules(super::stoppable::logical(optimiser_rules()))
        .with_physical_optimizer_rules(super::stoppable::physical(super::physical_rules(false)))
        .with_scalar_functions(SessionStateDefaults::default_scalar_functions())
        .with_aggregate_functions(aggregates)
        .with_window_functions(SessionStateDefaults::default_window_functions())
        .with_table_function_list(SessionStateDefaults::default_table_functions()))
}

pub fn set_time_zone(state: &mut SessionState, zone: &str) -> Result<()> {
    state.config_mut().options_mut().execution.time_zone = Some(time_zone_name(zone)?);
    let functions = state.scalar_functions().values();
    let zoned: Vec<_> = functions.filter_map(|udf| udf.inner().with_updated_config(state.config_options())).collect();
    for function in zoned {
        state.register_udf(Arc::new(function))?;
    }
    state.mark_start_execution();
    Ok(())
}

/// The zone that `TIMESTAMPTZ` values carry in this state's queries.
pub fn time_zone(state: &SessionState) -> &str {
    state.config_options().execution.time_zone.as_deref().unwrap_or(UTC)
}

/// Checks a zone's name or offset, and gives Arrow's spelling of it. UTC is `+00:00`.
pub fn time_zone_name(zone: &str) -> Result<String> {
    let zone = zone.trim();
    if ["utc", "z", "gmt", "etc/utc", UTC].iter().any(|utc| utc.eq_ignore_ascii_case(zone)) {
        return Ok(UTC.to_owned());
    }
    if let Ok(hours @ -15..=15) = zone.parse::<i8>() {
        return Ok(format!("{hours:+03}:00"));
    }
    if zone.parse::<Tz>().is_ok() {
        return Ok(zone.to_owned());
    }
    let names = || chrono_tz::TZ_VARIANTS.iter().map(|known| known.name());
    names().find(|name| name.eq_ignore_ascii_case(zone)).map(str::to_owned).ok_or_else(|| {
        let hint = suggestion(zone, names());
        Error::invalid(format!(
            "time zone '{zone}' is neither a name like 'Europe/Paris' nor an offset like '+09:00'{hint}"
        ))
    })
}
