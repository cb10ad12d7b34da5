//! Processes and a folder that go when their owner does, however it ends.
//!
//! Each is watched by a shell that reads a pipe from the owner. The system closes the pipe even after a SIGKILL.

use std::os::unix::fs::DirBuilderExt;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::{env, fs};

use crate::Result;

/// `kill 0` reaches only the process group that [`shell`] makes for this one program.
const RUN_UNTIL_PIPE_CLOSES: &str = r#"exec 3<&0; (read _ <&3; kill -KILL 0) & exec "$@" 3<&- </dev/null"#;
const REMOVE_WHEN_PIPE_CLOSES: &str = r#"read _; sleep 1; rm -rf "$1""#;
const LOG_LINES_SHOWN: usize = 15;

fn shell(script: &str) -> Command {
    let mut command = Command::new("sh");
    command.args(["-c", script, "sh"]).stdin(Stdio::piped()).process_group(0);
    command
}

pub struct Process {
    program: PathBuf,
    log: PathBuf,
    child: Child,
}

impl Process {
    pub fn start(program: &Path, flags: &[String], folder: &Path) -> Result<Self> {
        let log = folder.join(program.file_name().unwrap_or_default()).with_extension("log");
        let file = fs::File::create(&log)?;
        let child =
            shell(RUN_UNTIL_PIPE_CLOSES).arg(program).args(flags).stdout(file.try_clone()?).stderr(file).spawn()?;
        Ok(Self { program: program.into(), log, child })
    }

    pub fn program(&self) -> &Path {
        &self.program
    }

    pub fn check(&mut self) -> Result<()> {
        let Some(status) = self.child.try_wait()? else { return Ok(()) };
        let log = fs::read_to_string(&self.log)?;
        let lines: Vec<&str> = log.lines().collect();
        let end = lines[lines.len().saturating_sub(LOG_LINES_SHOWN)..].join("\n");
        Err(format!("{} ended with {status}:\n{end}", self.program.display()).into())
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        _ = self.child.kill();
        _ = self.child.wait();
    }
}

pub struct Folder {
    path: PathBuf,
    watcher: Child,
}

impl Folder {
    /// Only its owner can read it, as it holds an administrator's token.
    pub fn new(unique: &str) -> Result<Self> {
        let path = env::temp_dir().join(format!("plimsoll-testbed-{unique}"));
        fs::DirBuilder::new().mode(0o700).create(&path)?;
        let watcher = shell(REMOVE_WHEN_PIPE_CLOSES).arg(&path).stdout(Stdio::null()).stderr(Stdio::null()).spawn()?;
        Ok(Self { path, watcher })
    }

    pub fn path(&self) -> &Path {
        &self.path
    }
}

impl Drop for Folder {
    fn drop(&mut self) {
        _ = fs::remove_dir_all(&self.path);
        _ = self.watcher.kill();
        _ = self.watcher.wait();
    }
}
