//! The command line's grammar and help.

use std::ffi::OsString;
use std::path::PathBuf;

use clap::{ArgMatches, Args, CommandFactory, FromArgMatches, Parser, Subcommand};
use evenkeel_engine::Config;

use crate::results::Format;
use crate::size::{parse_cache_size, parse_size};

#[derive(Parser)]
#[command(name = "evenkeel", version, about, after_help = EXAMPLES)]
pub struct Cli {
    /// Keep to this much memory, such as 512MB or 2GB, by spilling to disk
    #[arg(long, global = true, value_name = "SIZE", value_parser = parse_size, display_order = 100)]
    pub memory_limit: Option<usize>,
    #[command(flatten)]
    pub cluster: crate::cluster::ClusterArgs,
    #[command(subcommand)]
    pub command: Command,
}

const EXAMPLES: &str = "Examples:
  evenkeel demo
  evenkeel load shop orders changes.jsonl --key id
  evenkeel sql shop -c 'SELECT status, count(*) FROM orders GROUP BY status'

Exit status: 0 done, 1 error, 2 usage.";

#[derive(Subcommand)]
pub enum Command {
    /// Load a real change log, shuffled and with repeats, and check the result
    #[command(after_help = "Examples:\n  evenkeel demo\n  evenkeel demo --serve")]
    Demo(crate::demo::DemoArgs),
    /// Make a database with its data in object storage or its catalog in PostgreSQL, or join one
    #[command(after_help = "Examples:
  evenkeel init shop --storage s3://lake/shop --catalog postgres://evenkeel@db/catalogs
  evenkeel init shop --catalog postgres://evenkeel@db/catalogs    (on each further machine)

S3 is found through AWS_ACCESS_KEY_ID, AWS_SECRET_ACCESS_KEY, AWS_REGION and AWS_ENDPOINT_URL.")]
    Init(InitArgs),
    /// Run SQL from -c, -f or standard input, or open a shell
    #[command(after_help = "Examples:
  evenkeel sql shop
  evenkeel sql shop -f schema.sql
  evenkeel sql shop --format csv -c 'SELECT * FROM orders' > orders.csv")]
    Sql(SqlArgs),
    /// Load files or change logs into a table, as one commit
    #[command(after_help = "Examples:
  evenkeel load shop orders 'cdc/*.jsonl.gz' --key id
  evenkeel load shop prices dump.csv -o mode=snapshot -o missing=delete
  cat events.jsonl | evenkeel load shop events -")]
    Load(LoadArgs),
    /// Show what deploying a folder of CREATE statements would change
    #[command(after_help = "Examples:
  evenkeel plan shop project/ --preview
  evenkeel plan shop project/ --out next.plan")]
    Plan(PlanArgs),

    /// Deploy a folder of CREATE statements, in one commit
    #[command(after_help = "Examples:
  evenkeel apply shop project/
  evenkeel apply shop project/ --yes --replay alerts=2h --acknowledge old_report
  evenkeel apply shop --plan next.plan
  EVENKEEL_PASSWORD=... evenkeel apply https://ci@host:8433 project/ --yes")]
    Apply(ApplyArgs),

    /// Deploy the definitions of an earlier deployment again
    #[command(after_help = "Examples:\n  evenkeel rollback shop\n  evenkeel rollback shop 3 --replay alerts=start")]
    Rollback(RollbackArgs),

    /// List the deployments, or print the definitions of one
    #[command(after_help = "Examples:\n  evenkeel deployments shop\n  evenkeel deployments shop 3")]
    Deployments {
        /// The database's folder, or a server's address such as https://user:password@host:8433
        #[arg(value_name = "DB")]
        database: PathBuf,
        /// The deployment whose definitions to print
        #[arg(value_name = "N")]
        number: Option<u64>,
        /// How to print the list; csv and json include reasons and definitions
        #[arg(long, value_enum, default_value = "table", ignore_case = true)]
        format: Format,
    },

    /// Run the sources and sinks until they have caught up
    #[command(after_help = "Example:\n  SHOP_URL=postgres://reader@db/shop evenkeel sync shop")]
    Sync {
        /// The database's folder
        #[arg(value_name = "DB")]
        database: PathBuf,
    },

    /// Serve the PostgreSQL protocol, HTTP and a console, and run sources, sinks and schedules
    #[command(after_help = "Examples:
  evenkeel serve shop
  evenkeel serve shop --pg 0.0.0.0:5433 --tls-cert cert.pem --tls-key key.pem")]
    Serve(crate::serve::ServeArgs),

    /// Run a scheduler or an executor for --cluster
    #[command(
        subcommand,
        after_help = "Example:\n  evenkeel cluster scheduler &\n  evenkeel cluster executor &\n  evenkeel sql shop --cluster 127.0.0.1:50050"
    )]
    Cluster(crate::cluster::Process),

    /// Check files, keys and offsets, and recompute every view
    #[command(after_help = "Examples:\n  evenkeel verify shop\n  evenkeel verify shop --source production")]
    Verify {
        /// Also compare this source's tables with the database that they mirror
        #[arg(long, value_name = "NAME")]
        source: Option<String>,
        /// The database's folder
        #[arg(value_name = "DB")]
        database: PathBuf,
    },
    /// Print the script that completes commands in a shell
    #[command(
        after_help = "Example:\n  evenkeel completions bash > ~/.local/share/bash-completion/completions/evenkeel"
    )]
    Completions { shell: clap_complete::Shell },
    /// Copy a live database; a second run copies only what is new
    #[command(after_help = "Example:\n  evenkeel backup shop /mnt/backups/shop")]
    Backup {
        /// The database's folder
        #[arg(value_name = "DB")]
        database: PathBuf,
        /// The copy's folder, which is itself a database
        #[arg(value_name = "DEST")]
        destination: PathBuf,
    },
}

#[derive(Args)]
pub struct InitArgs {
    /// A new folder, which stands for the database in other commands
    #[arg(value_name = "DB")]
    pub database: PathBuf,
    /// s3://bucket/prefix, or a folder [default: DB]
    #[arg(long, value_name = "URL")]
    pub storage: Option<String>,
    /// postgres://user@host/database, or env:NAME for a variable that holds it [default: a file in DB]
    #[arg(long, value_name = "URL")]
    pub catalog: Option<String>,
    /// How much of the data in object storage to keep in DB too; 0 for none [default: 10GB]
    #[arg(long, value_name = "SIZE", value_parser = parse_cache_size)]
    pub cache_size: Option<u64>,
    /// Start as a copy of this database or backup
    #[arg(long, value_name = "OTHER")]
    pub from: Option<PathBuf>,
}

#[derive(Args)]
pub struct SqlArgs {
    /// The database's folder, created by the first write
    #[arg(value_name = "DB")]
    pub database: PathBuf,
    /// Run these statements; may be repeated
    #[arg(short, long, value_name = "SQL", allow_hyphen_values = true)]
    command: Vec<String>,
    /// Run the statements in this file, or - for standard input; may be repeated
    #[arg(short, long, value_name = "FILE")]
    file: Vec<PathBuf>,
    /// How to print rows
    #[arg(long, value_enum, default_value = "table", ignore_case = true)]
    pub format: Format,
    /// Print how long each statement took
    #[arg(long)]
    pub timing: bool,
    /// Each -c and -f, in the order given.
    #[arg(skip)]
    pub scripts: Vec<Script>,
}

pub enum Script {
    Text(String),
    File(PathBuf),
}

#[derive(Args)]
pub struct LoadArgs {
    /// The database's folder, created by the first write
    #[arg(value_name = "DB")]
    pub database: PathBuf,
    /// The table, created from the data if it is missing
    pub table: String,
    /// Files, folders or patterns, or - for standard input
    #[arg(required = true, value_name = "PATH")]
    pub paths: Vec<String>,
    /// The primary key of a table that is created
    #[arg(long, value_name = "a,b", value_delimiter = ',')]
    pub key: Vec<String>,
    /// csv, json, parquet, avro, excel, delta, debezium, maxwell, canal, wal2json, dms or changes [default: by the content]
    #[arg(long, value_name = "F")]
    pub format: Option<String>,
    /// An option of COPY; may be repeated
    #[arg(short, long = "option", value_name = "name=value", value_parser = parse_option)]
    pub options: Vec<(String, String)>,
}

#[derive(Args)]
pub struct PlanArgs {
    /// The database's folder, or a server's address such as https://user:password@host:8433
    #[arg(value_name = "DB")]
    pub database: PathBuf,
    /// A folder of .sql files
    #[arg(value_name = "DIR")]
    pub folder: PathBuf,
    /// Print the plan as JSON
    #[arg(long)]
    pub json: bool,
    /// Build everything aside, and show the rows that would be added and removed
    #[arg(long)]
    pub preview: bool,
    /// Save the plan, for apply --plan
    #[arg(long, value_name = "FILE")]
    pub out: Option<PathBuf>,
    /// Exit with 2 if there are changes
    #[arg(long)]
    pub detailed_exitcode: bool,
    #[command(flatten)]
    pub choices: ChoiceArgs,
}

#[derive(Args)]
pub struct ApplyArgs {
    /// The database's folder, or a server's address such as https://user:password@host:8433
    #[arg(value_name = "DB")]
    pub database: PathBuf,
    /// A folder of .sql files
    #[arg(value_name = "DIR", required_unless_present = "plan")]
    pub folder: Option<PathBuf>,
    /// Deploy a saved plan without asking, unless a definition has changed since
    #[arg(long, value_name = "FILE")]
    pub plan: Option<PathBuf>,
    /// Do not ask
    #[arg(short, long)]
    pub yes: bool,
    #[command(flatten)]
    pub choices: ChoiceArgs,
}

#[derive(Args)]
pub struct RollbackArgs {
    /// The database's folder, or a server's address such as https://user:password@host:8433
    #[arg(value_name = "DB")]
    pub database: PathBuf,
    /// The deployment to go back to [default: the one before the last]
    #[arg(value_name = "N")]
    pub number: Option<u64>,
    /// Do not ask
    #[arg(short, long)]
    pub yes: bool,
    #[command(flatten)]
    pub choices: ChoiceArgs,
}

#[derive(Args)]
pub struct ChoiceArgs {
    /// Have a pipeline read its input again, from the start or from this long ago; may be repeated
    #[arg(long, value_name = "NAME=start|2h", value_parser = parse_replay)]
    pub replay: Vec<(String, String)>,
    /// Have that replay add to the pipeline's output, and not replace it; may be repeated
    #[arg(long, value_name = "NAME")]
    pub keep_output: Vec<String>,
    /// Accept that an object is dropped, loses data, or gains or loses an input; may be repeated
    #[arg(long, value_name = "NAME")]
    pub acknowledge: Vec<String>,
}

impl Cli {
    /// Ends the process on a mistake or a request for help.
    pub fn read(arguments: impl IntoIterator<Item = OsString>) -> Self {
        let matches = Self::command().get_matches_from(arguments);
        let mut cli = Self::from_arg_matches(&matches).unwrap_or_else(|error| error.exit());
        if let (Command::Sql(args), Some((_, matches))) = (&mut cli.command, matches.subcommand()) {
            args.order_scripts(matches);
        }
        cli
    }

    pub fn config(&self) -> crate::failure::Result<Config> {
        let config = self.memory_limit.into_iter().fold(Config::default(), Config::with_memory_limit);
        self.cluster.attach(config)
    }
}

impl SqlArgs {
    fn order_scripts(&mut self, matches: &ArgMatches) {
        let positions = |id| matches.indices_of(id).into_iter().flatten();
        let texts = positions("command").zip(self.command.drain(..).map(Script::Text));
        let mut all: Vec<_> = texts.chain(positions("file").zip(self.file.drain(..).map(Script::File))).collect();
        all.sort_by_key(|(position, _)| *position);
        self.scripts = all.into_iter().map(|(_, script)| script).collect();
    }
}

fn parse_option(text: &str) -> Result<(String, String), &'static str> {
    match text.split_once('=') {
        Some((name, value)) if !name.trim().is_empty() => Ok((name.trim().to_owned(), value.to_owned())),
        _ => Err("write it as name=value, such as on_error=quarantine"),
    }
}

fn parse_replay(text: &str) -> Result<(String, String), &'static str> {
    let (name, from) = text.rsplit_once('=').ok_or("write it as NAME=start, or with how long ago, such as NAME=2h")?;
    Ok((name.trim().to_owned(), from.trim().to_owned()))
}
