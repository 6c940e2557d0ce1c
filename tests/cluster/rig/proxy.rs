//! A TCP proxy that can delay, stall and cut what passes through it.

use std::net::SocketAddr;
use std::path::PathBuf;
use std::sync::{Arc, LazyLock};
use std::time::Duration;

use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream, UnixStream};
use tokio::runtime::{Builder, Runtime};
use tokio::sync::watch;

pub static RUNTIME: LazyLock<Runtime> =
    LazyLock::new(|| Builder::new_multi_thread().worker_threads(2).enable_all().build().unwrap());

#[derive(Clone, Debug, Default)]
pub enum Target {
    /// Connections are closed at once.
    #[default]
    Nowhere,
    Tcp(SocketAddr),
    Unix(PathBuf),
}

/// The proxy's settings, and what it has seen.
#[derive(Clone, Debug, Default)]
pub struct Rules {
    pub target: Target,
    /// The delay of whatever a client sends.
    pub delay: Duration,
    /// The number of connections so far. They are numbered from 1.
    pub connection_count: u64,
    /// The connections up to this number are closed.
    pub cut_up_to: u64,
    /// The connections up to this number stay open and carry nothing.
    pub stalled_up_to: u64,
    /// A request that contains all of these is held back, until the list is cleared.
    pub hold_patterns: Vec<&'static str>,
    /// The start of the request that was held back last.
    pub held_request: Option<String>,
}

pub struct Proxy {
    pub address: SocketAddr,
    rules: Arc<watch::Sender<Rules>>,
}

impl Proxy {
    pub fn to(target: Target) -> Self {
        let listener = RUNTIME.block_on(TcpListener::bind("127.0.0.1:0")).unwrap();
        let rules = Arc::new(watch::Sender::new(Rules { target, ..Rules::default() }));
        let proxy = Self { address: listener.local_addr().unwrap(), rules: rules.clone() };
        RUNTIME.spawn(async move {
            while let Ok((client, _)) = listener.accept().await {
                rules.send_modify(|rules| rules.connection_count += 1);
                tokio::spawn(forward(client, rules.borrow().connection_count, rules.clone()));
            }
        });
        proxy
    }

    pub fn rules(&self) -> Rules {
        self.rules.borrow().clone()
    }

    pub fn change(&self, change: impl FnOnce(&mut Rules)) {
        self.rules.send_modify(change);
    }

    pub fn cut(&self) {
        self.change(|rules| rules.cut_up_to = rules.connection_count);
    }

    /// Stalls the open connections for ever. Later connections work.
    pub fn stall(&self) {
        self.change(|rules| rules.stalled_up_to = rules.connection_count);
    }

    /// Cuts the open connections, and returns the previous target.
    pub fn redirect(&self, target: Target) -> Target {
        let previous = self.rules().target;
        self.change(|rules| rules.target = target);
        self.cut();
        previous
    }
}

async fn forward(
    client: TcpStream,
    number: u64,
    rules: Arc<watch::Sender<Rules>>,
) -> std::io::Result<()> {
    client.set_nodelay(true)?;
    let target = rules.borrow().target.clone();
    match target {
        Target::Nowhere => Ok(()),
        Target::Unix(path) => relay(client, UnixStream::connect(path).await?, number, &rules).await,
        Target::Tcp(address) => {
            let server = TcpStream::connect(address).await?;
            server.set_nodelay(true)?;
            relay(client, server, number, &rules).await
        }
    }
}

async fn relay(
    mut client: TcpStream,
    server: impl AsyncRead + AsyncWrite,
    number: u64,
    rules: &watch::Sender<Rules>,
) -> std::io::Result<()> {
    let (mut from_client, mut to_client) = client.split();
    let (mut from_server, mut to_server) = tokio::io::split(server);
    let wait_until = async |condition: &(dyn Fn(&Rules) -> bool + Sync)| {
        drop(rules.subscribe().wait_for(condition).await)
    };
    let upstream = async {
        let mut buffer = vec![0; 1 << 18];
        while let length @ 1.. = from_client.read(&mut buffer).await? {
            let Rules { delay, hold_patterns, .. } = rules.borrow().clone();
            let head = String::from_utf8_lossy(&buffer[..length.min(300)]);
            if !hold_patterns.is_empty() && hold_patterns.iter().all(|text| head.contains(text)) {
                rules.send_modify(|rules| rules.held_request = Some(head.into_owned()));
                wait_until(&|rules| rules.hold_patterns.is_empty()).await;
            }
            if !delay.is_zero() {
                tokio::time::sleep(delay).await;
            }
            to_server.write_all(&buffer[..length]).await?;
        }
        Ok(())
    };
    let is_broken = |rules: &Rules| number <= rules.cut_up_to.max(rules.stalled_up_to);
    tokio::select! {
        result = upstream => return result,
        result = tokio::io::copy(&mut from_server, &mut to_client) => return result.map(drop),
        () = wait_until(&is_broken) => {}
    }
    wait_until(&|rules| number <= rules.cut_up_to).await;
    Ok(())
}
