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

#[derive(Clone, Debug, Default)]
pub struct Rules {
    pub target: Target,
    /// Of whatever a client sends.
    pub delay: Duration,
    /// Connections so far. They are numbered from 1.
    pub opened: u64,
    pub cut_up_to: u64,
    /// These stay open and carry nothing.
    pub stalled_up_to: u64,
    /// What a client sends with all of these in it is held back, until the trap is emptied.
    pub trap: Vec<&'static str>,
    pub trapped: Option<String>,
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
                rules.send_modify(|rules| rules.opened += 1);
                tokio::spawn(carry(client, rules.borrow().opened, rules.clone()));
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
        self.change(|rules| rules.cut_up_to = rules.opened);
    }

    /// For ever; later connections work.
    pub fn stall(&self) {
        self.change(|rules| rules.stalled_up_to = rules.opened);
    }

    /// Cuts what is open, and returns the target until now.
    pub fn redirect(&self, target: Target) -> Target {
        let before = self.rules().target;
        self.change(|rules| rules.target = target);
        self.cut();
        before
    }
}

async fn carry(
    client: TcpStream,
    number: u64,
    rules: Arc<watch::Sender<Rules>>,
) -> std::io::Result<()> {
    client.set_nodelay(true)?;
    let target = rules.borrow().target.clone();
    match target {
        Target::Nowhere => Ok(()),
        Target::Unix(path) => join(client, UnixStream::connect(path).await?, number, &rules).await,
        Target::Tcp(address) => {
            let server = TcpStream::connect(address).await?;
            server.set_nodelay(true)?;
            join(client, server, number, &rules).await
        }
    }
}

async fn join(
    mut client: TcpStream,
    server: impl AsyncRead + AsyncWrite,
    number: u64,
    rules: &watch::Sender<Rules>,
) -> std::io::Result<()> {
    let ((mut from_client, mut to_client), (mut from_server, mut to_server)) =
        (client.split(), tokio::io::split(server));
    let until = async |holds: &(dyn Fn(&Rules) -> bool + Sync)| {
        drop(rules.subscribe().wait_for(holds).await)
    };
    let upward = async {
        let mut buffer = vec![0; 1 << 18];
        while let length @ 1.. = from_client.read(&mut buffer).await? {
            let Rules { delay, trap, .. } = rules.borrow().clone();
            let head = String::from_utf8_lossy(&buffer[..length.min(300)]);
            if !trap.is_empty() && trap.iter().all(|text| head.contains(text)) {
                rules.send_modify(|rules| rules.trapped = Some(head.into_owned()));
                until(&|rules| rules.trap.is_empty()).await;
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
        ended = upward => return ended,
        ended = tokio::io::copy(&mut from_server, &mut to_client) => return ended.map(drop),
        () = until(&is_broken) => {}
    }
    until(&|rules| number <= rules.cut_up_to).await;
    Ok(())
}
