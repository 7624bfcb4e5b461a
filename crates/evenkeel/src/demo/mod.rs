//! `demo`: a tour on a scratch database, which `--serve` then keeps alive.

mod tour;
mod trade;

use std::io::IsTerminal;
use std::net::{SocketAddr, TcpStream};
use std::path::Path;
use std::process::{Command, Stdio};
use std::thread;
use std::time::Duration;

use clap::Args;
use evenkeel_engine::{Config, Database};
use evenkeel_server::Options;
use tracing::Level;

use self::trade::Trade;
use crate::failure::Result;
use crate::output::say;
use crate::serve::{self, parse_address};

#[derive(Args)]
pub struct DemoArgs {
    /// Then go on making changes, and serve the database and its console until Ctrl-C
    #[arg(long)]
    serve: bool,
    /// Where --serve speaks the PostgreSQL protocol
    #[arg(long, value_name = "ADDR", value_parser = parse_address, default_value = "5433", requires = "serve")]
    pg: SocketAddr,
    /// Where --serve has HTTP and the console
    #[arg(long, value_name = "ADDR", value_parser = parse_address, default_value = "8433", requires = "serve")]
    http: SocketAddr,
    /// Do not open the console in a browser
    #[arg(long, requires = "serve")]
    no_browser: bool,
}

pub fn run(args: DemoArgs, config: Config) -> Result<()> {
    let scratch = tempfile::Builder::new().prefix("evenkeel-demo-").tempdir()?;
    let folder = scratch.path().join("shop");
    let database = Database::open(&folder, config)?;
    tour::run(&database)?;
    if args.serve {
        return keep_alive(database, &folder, &args);
    }
    say("\nTo watch it live, in the console:  evenkeel demo --serve")?;
    Ok(say("With a log of your own:            evenkeel load shop orders changes.jsonl --key id")?)
}

fn keep_alive(database: Database, folder: &Path, args: &DemoArgs) -> Result<()> {
    say("\n6. The shop stays open. Made-up changes now arrive every second, some of them twice and some late.\n")?;
    let _trade = Trade::start(&database)?;
    say(format_args!("   The log below gives the addresses. In a shell: evenkeel sql {}", folder.display()))?;
    say("   Ctrl-C stops the demo, and removes its database.\n")?;
    if !args.no_browser && std::io::stdout().is_terminal() {
        open_console(args.http);
    }
    serve::start_log(Level::INFO);
    let options = Options {
        pg: Some(args.pg),
        http: Some(args.http),
        tls: None,
        hosts: Vec::new(),
        max_connections: 100,
        max_body_bytes: 1 << 30,
        statement_timeout: None,
    };
    serve::until_stopped(database, options)
}

/// Opens a browser once the server listens. The log has the address too, so a failure is not reported.
fn open_console(address: SocketAddr) {
    let has_desktop = ["DISPLAY", "WAYLAND_DISPLAY"].iter().any(|name| std::env::var_os(name).is_some());
    let opener = match std::env::consts::OS {
        "macos" => "open",
        // Without a desktop, it would start a text browser in our terminal.
        _ if has_desktop => "xdg-open",
        _ => return,
    };
    // Only the log tells which port 0 has become, and whatever answers already is another program.
    if address.port() == 0 || TcpStream::connect(address).is_ok() {
        return;
    }
    thread::spawn(move || {
        while TcpStream::connect(address).is_err() {
            thread::sleep(Duration::from_millis(50));
        }
        Command::new(opener).arg(format!("http://{address}")).stdout(Stdio::null()).stderr(Stdio::null()).status()
    });
}
