use std::io::Write;
use std::path::PathBuf;
use std::process::{Command, Stdio};

use base64::prelude::{BASE64_STANDARD, Engine};
use plimsoll_apiserver::{BASE_VIEW, Server, load};
use plimsoll_objects::read::Reader;
use plimsoll_testbed::{ApiError, Binaries, Client, skip};
use serde_json::Value;
use tempfile::TempDir;
use tokio::runtime::Runtime;

pub const PODS: &str = "/api/v1/namespaces/shop/pods";

/// `cluster.yaml`, served.
pub struct Sandbox {
    pub server: Server,
    pub client: Client,
    pub folder: TempDir,
    _runtime: Runtime,
}

impl Sandbox {
    pub fn start() -> Self {
        let mut reader = Reader::default();
        reader.read_bytes("cluster.yaml", include_bytes!("cluster.yaml").into()).unwrap();
        let runtime = Runtime::new().unwrap();
        let server = runtime.block_on(async { Server::start(load(&reader.finish().unwrap()).unwrap(), 0) }).unwrap();
        Self { client: client(&server, None), server, folder: TempDir::new().unwrap(), _runtime: runtime }
    }

    pub fn kubeconfig(&self, view: &str) -> PathBuf {
        let path = self.folder.path().join(view);
        std::fs::write(&path, self.server.kubeconfig(view)).unwrap();
        path
    }

    /// Its output, or if it fails its complaint.
    pub fn kubectl(&self, words: &str, stdin: &str) -> Result<String, String> {
        let mut command = Command::new(Binaries::find().unwrap().kubectl.unwrap());
        command.args(words.split_whitespace()).env("KUBECONFIG", self.kubeconfig(BASE_VIEW));
        command.env("HOME", self.folder.path()).stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        let mut child = command.spawn().unwrap();
        child.stdin.take().unwrap().write_all(stdin.as_bytes()).unwrap();
        let output = child.wait_with_output().unwrap();
        let text = |bytes| String::from_utf8(bytes).unwrap();
        if output.status.success() { Ok(text(output.stdout)) } else { Err(text(output.stderr)) }
    }

    /// The status code of a request that is refused.
    #[track_caller]
    pub fn refusal(&self, method: &str, path: &str, body: Option<&Value>) -> u16 {
        code(self.client.call(method, path, body))
    }
}

#[track_caller]
pub fn code(result: plimsoll_testbed::Result<Value>) -> u16 {
    result.unwrap_err().downcast::<ApiError>().unwrap().status
}

pub fn client(server: &Server, token: Option<&str>) -> Client {
    let config: Value = serde_json::from_str(&server.kubeconfig(BASE_VIEW)).unwrap();
    let authority = config["clusters"][0]["cluster"]["certificate-authority-data"].as_str().unwrap();
    let token = token.or(config["users"][0]["user"]["token"].as_str()).unwrap();
    Client::new(server.url(), token, &BASE64_STANDARD.decode(authority).unwrap()).unwrap()
}

/// Absent after a loud message.
pub fn binaries() -> Option<Binaries> {
    let binaries = Binaries::find().map_err(|why| skip(&why.to_string())).ok()?;
    binaries.kubectl.as_ref().ok_or_else(|| skip("there is no kubectl")).ok()?;
    Some(binaries)
}

pub fn names(objects: &Value) -> Vec<&str> {
    objects["items"].as_array().unwrap().iter().map(|it| it["metadata"]["name"].as_str().unwrap()).collect()
}
