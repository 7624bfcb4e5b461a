//! A blocking connection: login, simple queries and `COPY`.

use std::io::{self, Read, Write};
use std::net::{TcpStream, ToSocketAddrs};
use std::time::Duration;

use bytes::{Buf, Bytes, BytesMut};
use evenkeel_io::postgres::{Address, SslMode, tls_config};
use postgres_protocol::authentication::md5_hash;
use postgres_protocol::authentication::sasl::{ChannelBinding, SCRAM_SHA_256, ScramSha256};
use postgres_protocol::message::frontend;
use socket2::{Socket, TcpKeepalive};

use super::pgoutput::Reader;
use crate::fault::{Fault, Result, stuck};

const READ_BYTES: usize = 64 << 10;
/// They fix the text of values, and make row security an error where it would hide rows.
const SETTINGS: [(&str, &str); 10] = [
    ("client_encoding", "UTF8"),
    ("DateStyle", "ISO"),
    ("TimeZone", "UTC"),
    ("IntervalStyle", "iso_8601"),
    ("extra_float_digits", "3"),
    ("bytea_output", "hex"),
    ("standard_conforming_strings", "on"),
    ("row_security", "off"),
    ("statement_timeout", "0"),
    ("idle_in_transaction_session_timeout", "0"),
];

pub type Row = Vec<Option<String>>;

pub struct Client {
    socket: Socket,
    tls: Option<rustls::ClientConnection>,
    /// Received, and not yet taken.
    pub input: BytesMut,
    scratch: Vec<u8>,
}

/// The length of the whole message that `bytes` start with, if they have all of it.
pub fn whole_message(bytes: &[u8]) -> Option<usize> {
    let length = 1 + u32::from_be_bytes(*bytes.get(1..)?.first_chunk()?).max(4) as usize;
    (length <= bytes.len()).then_some(length)
}

/// An `ErrorResponse`. Its class tells whether trying again can help.
pub fn server_error(body: &[u8]) -> Fault {
    let field = |tag: u8| {
        body.split(|&byte| byte == 0).find_map(|field| field.strip_prefix(&[tag])).map(String::from_utf8_lossy)
    };
    let (code, parts) = (field(b'C').unwrap_or_default(), b"MDH".iter().filter_map(|&tag| field(tag)));
    let message = format!("PostgreSQL says: {}", parts.collect::<Vec<_>>().join(" - "));
    let passes = ["08", "40", "53", "57", "55006", "55P03", "25006"].iter().any(|start| code.starts_with(start));
    if passes && code != "53400" { Fault::Passing(message) } else { Fault::Stuck(message) }
}

fn open(address: &Address, timeout: Duration) -> io::Result<Socket> {
    #[cfg(unix)]
    if address.host().starts_with('/') {
        return std::os::unix::net::UnixStream::connect(format!("{}/.s.PGSQL.{}", address.host(), address.port))
            .map(Socket::from);
    }
    let mut outcome = Err(io::ErrorKind::NotFound.into());
    for candidate in (address.host(), address.port).to_socket_addrs()? {
        outcome = outcome.or_else(|_| TcpStream::connect_timeout(&candidate, timeout));
    }
    let socket = Socket::from(outcome?);
    // A query may rightly take hours, so only the network can tell that the server has gone.
    socket.set_tcp_keepalive(
        &TcpKeepalive::new().with_time(Duration::from_secs(30)).with_interval(Duration::from_secs(5)),
    )?;
    socket.set_tcp_nodelay(true).map(|()| socket)
}

impl Client {
    pub fn connect(address: &Address, more_settings: &[(&str, &str)]) -> Result<Self> {
        let timeout = address.connect_timeout();
        let connect = || {
            let socket = open(address, timeout)?;
            let mut client = Self { socket, tls: None, input: BytesMut::new(), scratch: vec![0; READ_BYTES] };
            client.set_timeout(Some(timeout))?;
            client.secure(address)?;
            client.log_in(address, more_settings)?;
            client.set_timeout(None).map(|()| client)
        };
        connect().map_err(|fault| {
            fault.explained(|cause| format!("cannot connect to {}:{}: {cause}", address.host(), address.port))
        })
    }

    pub fn set_timeout(&self, timeout: Option<Duration>) -> Result<()> {
        Ok(self.socket.set_read_timeout(timeout)?)
    }

    fn secure(&mut self, address: &Address) -> Result<()> {
        if address.ssl_mode == SslMode::Disable || address.host().starts_with('/') {
            return Ok(());
        }
        self.send(|out| {
            frontend::ssl_request(out);
            Ok(())
        })?;
        let mut answer = [0];
        self.socket.read_exact(&mut answer)?;
        if answer != *b"S" {
            return if address.ssl_mode == SslMode::Prefer { Ok(()) } else { stuck("the server does not offer TLS") };
        }
        let config = tls_config(address).map_err(Fault::Stuck)?;
        let name = address
            .host()
            .to_owned()
            .try_into()
            .or_else(|cause| stuck(format!("cannot use the host's name: {cause}")))?;
        let connection = rustls::ClientConnection::new(config.into(), name)
            .or_else(|cause| stuck(format!("cannot use TLS: {cause}")))?;
        match self.tls.insert(connection).complete_io(&mut self.socket) {
            Err(error) if error.kind() == io::ErrorKind::InvalidData => stuck(format!("TLS failed: {error}")),
            other => Ok(other.map(drop)?),
        }
    }

    fn log_in(&mut self, address: &Address, more_settings: &[(&str, &str)]) -> Result<()> {
        let (user, mut scram) = (address.user(), None);
        let application = address.get("application_name").unwrap_or("evenkeel");
        let own =
            [("user", &*user), ("database", address.get("dbname").unwrap_or(&user)), ("application_name", application)];
        self.send(|out| {
            frontend::startup_message(own.into_iter().chain(SETTINGS).chain(more_settings.iter().copied()), out)
        })?;
        let password =
            || address.get("password").map(str::as_bytes).ok_or(Fault::Stuck("the server asks for a password".into()));
        loop {
            let (tag, body) = self.receive()?;
            let mut reader = Reader(&body);
            match (tag, if tag == b'R' { reader.u32()? } else { 0 }, &mut scram) {
                (b'Z', _, Some(_)) => return stuck("the server has not proved that it knows the password"),
                (b'Z', ..) => return Ok(()),
                (_, 0, _) => {}
                (_, 3, _) => {
                    password().and_then(|password| self.send(|out| frontend::password_message(password, out)))?
                }
                (_, 5, _) => {
                    let hash = md5_hash(user.as_bytes(), password()?, reader.u32()?.to_be_bytes());
                    self.send(|out| frontend::password_message(hash.as_bytes(), out))?;
                }
                (_, 10, _) => {
                    let scram = scram.insert(ScramSha256::new(password()?, ChannelBinding::unsupported()));
                    self.send(|out| frontend::sasl_initial_response(SCRAM_SHA_256, scram.message(), out))?;
                }
                (_, 11, Some(scram)) => {
                    scram.update(reader.0)?;
                    self.send(|out| frontend::sasl_response(scram.message(), out))?;
                }
                (_, 12, Some(_)) => scram.take().map_or(Ok(()), |mut scram| scram.finish(reader.0))?,
                _ => return stuck("the server asks for a kind of login other than a password or a certificate"),
            }
        }
    }

    pub fn send(&mut self, write: impl FnOnce(&mut BytesMut) -> io::Result<()>) -> Result<()> {
        let mut out = BytesMut::new();
        write(&mut out)?;
        match &mut self.tls {
            Some(tls) => {
                let mut stream = rustls::Stream::new(tls, &mut self.socket);
                Ok(stream.write_all(&out).and_then(|()| stream.flush())?)
            }
            None => Ok(self.socket.write_all(&out)?),
        }
    }

    pub fn send_data(&mut self, data: &[u8]) -> Result<()> {
        self.send(|out| frontend::CopyData::new(data).map(|message| message.write(out)))
    }

    /// Reads what has come, and returns how much that is: nothing, once the timeout has passed.
    pub fn fill(&mut self) -> Result<usize> {
        let read = match &mut self.tls {
            Some(tls) => rustls::Stream::new(tls, &mut self.socket).read(&mut self.scratch),
            None => self.socket.read(&mut self.scratch),
        };
        match read {
            Ok(0) => Err(Fault::Passing("PostgreSQL has closed the connection".into())),
            Ok(count) => {
                self.input.extend_from_slice(&self.scratch[..count]);
                Ok(count)
            }
            Err(error) if error.kind() == io::ErrorKind::Interrupted => self.fill(),
            Err(error) if matches!(error.kind(), io::ErrorKind::WouldBlock | io::ErrorKind::TimedOut) => Ok(0),
            Err(error) => Err(Fault::Passing(format!("the connection to PostgreSQL is lost: {error}"))),
        }
    }

    /// The next message's tag and body. After an error, the connection is of no further use.
    pub fn receive(&mut self) -> Result<(u8, Bytes)> {
        loop {
            if let Some(length) = whole_message(&self.input) {
                let mut message = self.input.split_to(length).freeze();
                let tag = message[0];
                message.advance(5);
                return if tag == b'E' { Err(server_error(&message)) } else { Ok((tag, message)) };
            }
            if self.fill()? == 0 {
                return Err(Fault::Passing("PostgreSQL does not answer".into()));
            }
        }
    }

    /// Sends a statement, and reads up to the first message with this tag.
    pub fn start(&mut self, sql: &str, tag: u8) -> Result<()> {
        self.send(|out| frontend::query(sql, out))?;
        while self.receive()?.0 != tag {}
        Ok(())
    }

    /// The rows of one or more statements.
    pub fn query(&mut self, sql: &str) -> Result<Vec<Row>> {
        self.send(|out| frontend::query(sql, out))?;
        self.rows()
    }

    /// The first row, with NULL as empty text. Without one, every value is empty.
    pub fn first<const N: usize>(&mut self, sql: &str) -> Result<[String; N]> {
        let mut values = self.query(sql)?.into_iter().next().into_iter().flatten();
        Ok(std::array::from_fn(|_| values.next().flatten().unwrap_or_default()))
    }

    fn rows(&mut self) -> Result<Vec<Row>> {
        let mut rows = Vec::new();
        loop {
            match self.receive()? {
                (b'Z', _) => return Ok(rows),
                (b'D', body) => {
                    let mut reader = Reader(&body);
                    let value = |reader: &mut Reader| match reader.u32()? {
                        u32::MAX => Ok(None),
                        length => reader.text(length as usize).map(|text| Some(text.to_owned())),
                    };
                    rows.push((0..reader.u16()?).map(|_| value(&mut reader)).collect::<Result<_>>()?);
                }
                _ => {}
            }
        }
    }

    /// Calls `each` with every line of a `COPY ... TO STDOUT`.
    pub fn copy_out(&mut self, sql: &str, mut each: impl FnMut(&[u8]) -> Result<()>) -> Result<()> {
        self.start(sql, b'H')?;
        loop {
            match self.receive()? {
                (b'd', line) => each(line.strip_suffix(b"\n").unwrap_or(&line))?,
                (b'Z', _) => return Ok(()),
                _ => {}
            }
        }
    }

    pub fn copy_in(&mut self, sql: &str, pieces: impl Iterator<Item = Result<String>>) -> Result<()> {
        self.start(sql, b'G')?;
        for piece in pieces {
            self.send_data(piece?.as_bytes())?;
        }
        self.send(|out| {
            frontend::copy_done(out);
            Ok(())
        })?;
        self.rows().map(drop)
    }

    /// Says goodbye, and waits a little for the server to be done with the session and its slot.
    fn close(&mut self) -> Result<()> {
        self.send(|out| {
            frontend::terminate(out);
            Ok(())
        })?;
        self.set_timeout(Some(Duration::from_secs(1)))?;
        let start = std::time::Instant::now();
        while self.fill()? > 0 && start.elapsed().as_secs() < 2 {
            self.input.clear();
        }
        Ok(())
    }
}

impl Drop for Client {
    fn drop(&mut self) {
        let _ = self.close();
    }
}
