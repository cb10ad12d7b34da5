//! Processes and a folder that go when their owner does, however it ends.
//!
//! Each is watched by a shell that reads a pipe from the owner. The system closes the pipe even after a SIGKILL.

use std::os::unix::fs::DirBuilderExt;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, ExitStatus, Stdio};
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

/// Dropping it sends SIGKILL, and waits for the end.
pub struct Process {
    program: PathBuf,
    flags: Vec<String>,
    log: PathBuf,
    child: Child,
}

impl Process {
    /// Its output goes to a file in `folder` that is named after the program.
    pub fn start(program: &Path, flags: &[String], folder: &Path) -> Result<Self> {
        let log = folder.join(program.file_name().unwrap_or_default()).with_extension("log");
        Self::start_logging(program, flags, log)
    }

    pub fn start_logging(program: &Path, flags: &[String], log: PathBuf) -> Result<Self> {
        let file = fs::File::create(&log)?;
        let child =
            shell(RUN_UNTIL_PIPE_CLOSES).arg(program).args(flags).stdout(file.try_clone()?).stderr(file).spawn()?;
        Ok(Self { program: program.into(), flags: flags.into(), log, child })
    }

    pub fn program(&self) -> &Path {
        &self.program
    }

    pub fn id(&self) -> u32 {
        self.child.id()
    }

    /// All that it has written so far.
    pub fn log(&self) -> Result<String> {
        Ok(String::from_utf8_lossy(&fs::read(&self.log)?).into())
    }

    /// Sends a signal, such as `TERM` or `STOP`, unless it has ended.
    pub fn signal(&mut self, name: &str) -> Result<()> {
        if self.status()?.is_none() {
            let sent =
                Command::new("sh").args(["-c", r#"kill -s "$0" "$1""#, name, &self.id().to_string()]).status()?;
            sent.success().then_some(()).ok_or_else(|| format!("cannot send {name} to {}", self.program.display()))?;
        }
        Ok(())
    }

    /// Sends SIGKILL, and waits for the end.
    pub fn kill(&mut self) {
        _ = self.child.kill();
        _ = self.child.wait();
    }

    /// Kills it, and starts it again with the same flags and a fresh log.
    pub fn restart(&mut self) -> Result<()> {
        self.kill();
        *self = Self::start_logging(&self.program, &self.flags, self.log.clone())?;
        Ok(())
    }

    /// Absent while it runs.
    pub fn status(&mut self) -> Result<Option<ExitStatus>> {
        Ok(self.child.try_wait()?)
    }

    /// Fails, with the end of its log, if it has ended.
    pub fn check(&mut self) -> Result<()> {
        let Some(status) = self.status()? else { return Ok(()) };
        let log = self.log()?;
        let lines: Vec<&str> = log.lines().collect();
        let end = lines[lines.len().saturating_sub(LOG_LINES_SHOWN)..].join("\n");
        Err(format!("{} ended with {status}:\n{end}", self.program.display()).into())
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        self.kill();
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
