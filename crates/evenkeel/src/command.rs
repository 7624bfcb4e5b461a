//! The `evenkeel` command, for the binary and the Python package. None of this is promised to stay.

use std::ffi::OsString;
use std::thread;

pub use crate::allocator::STACK_BYTES;
use crate::args::{Cli, Command};
use crate::failure::{Failure, Result};
pub use crate::failure::{Origin, error_in_statement};
pub use crate::output::printable;
pub use crate::size::parse_size;
use crate::{address, allocator, cluster, commands, demo, deploy, output, serve, sync};

/// Runs a command line, whose first word is the program's name, and returns the exit status.
pub fn main(arguments: impl IntoIterator<Item = OsString>) -> u8 {
    let cli = Cli::read(arguments);
    allocator::tune_for(cli.memory_limit);
    let result = match thread::Builder::new().stack_size(STACK_BYTES).spawn(|| run(cli)) {
        Ok(worker) => {
            worker.join().unwrap_or_else(|_| Err(Failure::new("internal error; please report the lines above")))
        }
        Err(error) => Err(Failure::new(format!("cannot start a thread: {error}"))),
    };
    result.map_or_else(|failure| failure.report(), |()| 0)
}

fn run(cli: Cli) -> Result<()> {
    address::check(&cli.command)?;
    let config = cli.config()?.with_connectors(evenkeel_connectors::Builtin);
    // These set up a full log of their own.
    if !matches!(cli.command, Command::Serve(_) | Command::Cluster(_) | Command::Demo(_)) {
        output::show_connection_warnings();
    }
    match cli.command {
        Command::Init(args) => commands::init(args),
        Command::Sql(args) => commands::sql(args, config),
        Command::Load(args) => commands::load(args, config),
        Command::Sync { database } => sync::run(&database, config),
        Command::Verify { database, source } => {
            commands::verify(&database, config.clone())?;
            source.map_or(Ok(()), |source| sync::verify(&database, &source, config))
        }
        Command::Completions { shell } => commands::completions(shell),
        Command::Backup { database, destination } => commands::backup(&database, &destination, config),
        Command::Plan(args) => deploy::plan(args, config),
        Command::Apply(args) => deploy::apply(args, config),
        Command::Rollback(args) => deploy::rollback(args, config),
        Command::Deployments { database, number, format } => deploy::deployments(&database, number, format, config),
        Command::Serve(args) => serve::run(args, config),
        Command::Cluster(process) => cluster::run(process, &cli.cluster, &config),
        Command::Demo(args) => demo::run(args, config),
    }
}
