use std::io::Write;
use std::process::{Command, Stdio};

use serde_json::Value;

#[derive(Debug)]
pub struct Outcome {
    /// -1 if a signal ended it.
    pub status: i32,
    pub stdout: String,
    pub stderr: String,
}

impl Outcome {
    #[track_caller]
    pub fn json(&self) -> Value {
        assert_eq!(self.status, 0, "{}", self.stderr);
        serde_json::from_str(&self.stdout).unwrap()
    }

    /// All that a user would see.
    pub fn transcript(&self) -> String {
        format!("exit status {}\n--- stdout\n{}--- stderr\n{}", self.status, self.stdout, self.stderr)
    }
}

/// The binary with these words, run in the crate's folder and with no cluster to find.
pub fn command(words: &str) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_plimsoll"));
    command.args(words.split_whitespace()).current_dir(env!("CARGO_MANIFEST_DIR"));
    command.env("KUBECONFIG", "no-kubeconfig").env_remove("KUBERNETES_SERVICE_HOST");
    for name in ["HTTPS_PROXY", "https_proxy"] {
        command.env_remove(name);
    }
    command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
    command
}

/// The same command under a limit such as `-f 0`, past which a write fails as on a full disk.
pub fn under_ulimit(limit: &str, plain: &Command) -> Command {
    let mut command = Command::new("sh");
    command.arg("-c").arg(format!(r#"trap "" XFSZ; ulimit {limit} && exec "$0" "$@""#));
    command.arg(plain.get_program()).args(plain.get_args()).current_dir(env!("CARGO_MANIFEST_DIR"));
    for (name, value) in plain.get_envs() {
        match value {
            Some(value) => command.env(name, value),
            None => command.env_remove(name),
        };
    }
    command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
    command
}

pub fn finish(command: &mut Command, stdin: &str) -> Outcome {
    let mut child = command.spawn().unwrap();
    // A command that fails early never reads its input.
    let _ = child.stdin.take().unwrap().write_all(stdin.as_bytes());
    let output = child.wait_with_output().unwrap();
    let text = |bytes| String::from_utf8(bytes).unwrap();
    Outcome { status: output.status.code().unwrap_or(-1), stdout: text(output.stdout), stderr: text(output.stderr) }
}

pub fn run(words: &str, stdin: &str) -> Outcome {
    finish(&mut command(words), stdin)
}
