//! Child processes that never outlive us, with all that they start.

use parking_lot::Mutex;
use rustix::process::{Pid, Signal, kill_process_group};
use std::io::{self, Write};
use std::os::unix::process::CommandExt;
use std::process::{ExitStatus, Stdio};
use std::time::Duration;
use tokio::process::{Child, Command};
use tokio::time::timeout;

/// Nothing of ours runs after a SIGKILL, so one small shell keeps the list of groups. Its input
/// ends when we do, however we do, and it then ends them.
const REAPER: &str = r#"trap '' HUP INT TERM
groups=' '
while read -r change group; do
  case $change in
    +) groups="$groups$group " ;;
    -) case $groups in *" $group "*) groups="${groups%% $group *} ${groups#* $group }" ;; esac ;;
  esac
done
[ "$groups" = ' ' ] && exit
for group in $groups; do kill -s TERM -- "-$group"; done
sleep 1
for group in $groups; do kill -s KILL -- "-$group"; done"#;

/// A child that leads a process group. Dropping it kills the whole group.
pub struct ProcessGroup {
    pub leader: Child,
    id: Pid,
}

impl ProcessGroup {
    pub fn spawn(command: &mut Command) -> io::Result<Self> {
        tell_reaper("")?;
        let leader = command.process_group(0).spawn()?;
        let id = leader.id().and_then(|id| Pid::from_raw(id as i32));
        let group = Self { leader, id: id.ok_or(io::ErrorKind::NotFound)? };
        tell_reaper(&format!("+ {}\n", group.id.as_raw_nonzero()))?;
        Ok(group)
    }

    /// Asks the group to end, and makes it after `grace`.
    pub async fn terminate(mut self, grace: Duration) -> io::Result<ExitStatus> {
        kill_process_group(self.id, Signal::TERM).ok();
        if timeout(grace, self.leader.wait()).await.is_err() {
            kill_process_group(self.id, Signal::KILL).ok();
        }
        self.leader.wait().await
    }
}

impl Drop for ProcessGroup {
    fn drop(&mut self) {
        kill_process_group(self.id, Signal::KILL).ok();
        tell_reaper(&format!("- {}\n", self.id.as_raw_nonzero())).ok();
    }
}

/// Starts the reaper if it is not running, and sends it `line`.
fn tell_reaper(line: &str) -> io::Result<()> {
    static PROCESS: Mutex<Option<std::process::Child>> = Mutex::new(None);
    let mut process = PROCESS.lock();
    if process.as_mut().is_none_or(|reaper| !matches!(reaper.try_wait(), Ok(None))) {
        let mut shell = std::process::Command::new("/bin/sh");
        shell.args(["-c", REAPER, "ratchetflow-reaper"]).current_dir("/").process_group(0);
        shell.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null());
        *process = Some(shell.spawn()?);
    }
    let input = process.as_mut().and_then(|reaper| reaper.stdin.as_mut());
    input.ok_or(io::ErrorKind::BrokenPipe)?.write_all(line.as_bytes())
}
