//! A SOCKS5 proxy on loopback in front of an API server, whose connections a test can cut.

use std::io::{self, Read, Write};
use std::net::{Shutdown, SocketAddr, TcpListener, TcpStream};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, Weak};
use std::{fs, thread};

use serde_json::Value;

use crate::{ControlPlane, Result};

type Connections = Mutex<Vec<TcpStream>>;

/// It connects to that API server alone, whatever it is asked for, and until it is dropped.
pub struct Proxy {
    address: SocketAddr,
    connections: Arc<Connections>,
}

impl Proxy {
    pub fn start(plane: &ControlPlane) -> Result<Self> {
        let server: SocketAddr = plane.client().server().trim_start_matches("https://").parse()?;
        let listener = TcpListener::bind("127.0.0.1:0")?;
        let proxy = Self { address: listener.local_addr()?, connections: Arc::default() };
        let connections = Arc::downgrade(&proxy.connections);
        thread::spawn(move || accept(&listener, server, &connections));
        Ok(proxy)
    }

    pub fn url(&self) -> String {
        format!("socks5://{}", self.address)
    }

    /// Writes a copy of a kubeconfig of the control plane, with this as its `proxy-url`.
    pub fn kubeconfig(&self, direct: &Path) -> Result<PathBuf> {
        let mut config: Value = serde_json::from_slice(&fs::read(direct)?)?;
        config["clusters"][0]["cluster"]["proxy-url"] = self.url().into();
        let path = direct.with_extension(self.address.port().to_string());
        fs::write(&path, config.to_string())?;
        Ok(path)
    }

    /// Ends the connections that have been made since the last cut, and says how many they were. New ones are taken.
    pub fn cut(&self) -> usize {
        lock(&self.connections).drain(..).map(|client| drop(client.shutdown(Shutdown::Both))).count()
    }
}

impl Drop for Proxy {
    fn drop(&mut self) {
        self.cut();
        // The listener learns of the end with its next connection.
        self.connections = Arc::default();
        _ = TcpStream::connect(self.address);
    }
}

fn lock(connections: &Connections) -> MutexGuard<'_, Vec<TcpStream>> {
    connections.lock().unwrap_or_else(PoisonError::into_inner)
}

fn accept(listener: &TcpListener, server: SocketAddr, connections: &Weak<Connections>) -> io::Result<()> {
    while let ((client, _), Some(connections)) = (listener.accept()?, connections.upgrade()) {
        lock(&connections).push(client.try_clone()?);
        thread::spawn(move || {
            _ = greet(&client).and_then(|()| relay(&client, &TcpStream::connect(server)?));
            client.shutdown(Shutdown::Both)
        });
    }
    Ok(())
}

/// RFC 1928, with no authentication.
fn greet(mut client: &TcpStream) -> io::Result<()> {
    let read = |mut client: &TcpStream, length: u8| {
        let mut bytes = vec![0; length.into()];
        client.read_exact(&mut bytes).map(|()| bytes)
    };
    let [5, methods] = read(client, 2)?[..] else { return Err(io::Error::other("not SOCKS5")) };
    read(client, methods)?;
    client.write_all(&[5, 0])?;
    let address_length = match read(client, 4)?[..] {
        [5, 1, 0, 1] => 4,
        [5, 1, 0, 3] => read(client, 1)?[0],
        _ => return Err(io::Error::other("not a request to connect")),
    };
    read(client, address_length)?;
    read(client, 2)?;
    client.write_all(&[5, 0, 0, 1, 0, 0, 0, 0, 0, 0])
}

fn relay(client: &TcpStream, server: &TcpStream) -> io::Result<()> {
    let forward = |mut from: &TcpStream, mut to: &TcpStream| {
        _ = to.set_nodelay(true).and_then(|()| io::copy(&mut from, &mut to));
        to.shutdown(Shutdown::Both)
    };
    thread::scope(|scope| {
        scope.spawn(|| forward(client, server));
        forward(server, client)
    })
}
