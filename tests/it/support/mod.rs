//! A throwaway user: a home, a workspace, and ways to run the binary in them.

pub mod http;
pub mod model;
pub mod terminal;

use std::fs;
use std::io::Write;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Output, Stdio};
use std::time::{Duration, Instant};

use proptest::test_runner::{Config, RngSeed, TestRunner};
use serde_json::Value;

pub use self::model::{Model, Step, Wire, call, deltas, refusal, say, shell};

pub const BINARY: &str = env!("CARGO_BIN_EXE_interpreter");
pub const KEY: &str = "sk-test-0123456789abcdef";
const NOBODY: u32 = 65534;

pub struct World {
    _folder: tempfile::TempDir,
    pub root: PathBuf,
    /// The user's home folder.
    pub user: PathBuf,
    /// The agent's.
    pub home: PathBuf,
    pub work: PathBuf,
    program: PathBuf,
    plain_user: bool,
}

impl World {
    pub fn new() -> Self {
        Self::inside(&std::env::temp_dir())
    }

    pub fn inside(parent: &Path) -> Self {
        let folder = tempfile::tempdir_in(parent).unwrap();
        let root = folder.path().canonicalize().unwrap();
        let (user, work) = (root.join("user"), root.join("work"));
        let home = user.join(".openinterpreter");
        [&home, &work].into_iter().for_each(|path| fs::create_dir_all(path).unwrap());
        Self { _folder: folder, root, user, home, work, program: BINARY.into(), plain_user: false }
    }

    /// A world whose config points at `model`.
    pub fn with(model: &Model) -> Self {
        let world = Self::new();
        world.use_model(model);
        world
    }

    pub fn use_model(&self, model: &Model) {
        self.put(self.home.join("config.toml"), model.config());
    }

    /// From here on the binary runs without privileges, even if the tests have them.
    pub fn become_plain_user(&mut self) {
        if is_root() {
            // `cp`, since a file that this process held open for writing could leak into a parallel fork.
            self.program = self.root.join("interpreter");
            assert!(Command::new("cp").arg(BINARY).arg(&self.program).status().unwrap().success());
            assert!(Command::new("chown").args(["-hR", "65534:65534"]).arg(&self.root).status().unwrap().success());
            self.plain_user = true;
        }
    }

    /// Writes a file, relative to the workspace.
    pub fn put(&self, path: impl AsRef<Path>, content: impl AsRef<[u8]>) {
        let path = self.work.join(path);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, content).unwrap();
    }

    pub fn read(&self, path: impl AsRef<Path>) -> String {
        fs::read_to_string(self.work.join(path)).unwrap()
    }

    pub fn has(&self, path: impl AsRef<Path>) -> bool {
        self.work.join(path).symlink_metadata().is_ok()
    }

    /// Any program, in this user's folder and environment.
    pub fn program(&self, program: impl AsRef<std::ffi::OsStr>) -> Command {
        let mut command = Command::new(program);
        command.env_clear().env("HOME", &self.user).env("PATH", "/usr/local/bin:/usr/bin:/bin").env("TEST_KEY", KEY);
        command.current_dir(&self.work).stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped());
        if self.plain_user {
            command.uid(NOBODY).gid(NOBODY);
        }
        command
    }

    pub fn command(&self, arguments: &[&str]) -> Command {
        let mut command = self.program(&self.program);
        command.args(arguments);
        command
    }

    pub fn run(&self, arguments: &[&str]) -> Run {
        self.command(arguments).finish()
    }

    pub fn run_with_input(&self, arguments: &[&str], input: impl AsRef<[u8]>) -> Run {
        let mut child = self.command(arguments).stdin(Stdio::piped()).spawn().unwrap();
        let _ = child.stdin.take().unwrap().write_all(input.as_ref());
        Run::of(child)
    }

    /// One turn that may write the workspace.
    pub fn exec(&self) -> Run {
        self.run(&["exec", "-s", "workspace-write", "do it"])
    }

    /// A script under `sandbox`, with these flags.
    pub fn confined(&self, flags: &[&str], script: &str) -> Run {
        self.run(&[&["sandbox"], flags, &["--", "bash", "-c", script]].concat())
    }

    /// A script with no sandbox, for setting things up.
    pub fn bash(&self, script: &str) -> Run {
        self.program("bash").args(["-ec", script]).finish().ok()
    }

    /// The record files of all sessions, oldest first.
    pub fn sessions(&self) -> Vec<PathBuf> {
        let mut files: Vec<PathBuf> = fs::read_dir(self.home.join("ledger/sessions"))
            .into_iter()
            .flatten()
            .map(|entry| entry.unwrap().path())
            .collect();
        files.sort();
        files
    }

    /// The entries of one kind in the latest session.
    pub fn entries(&self, kind: &str) -> Vec<Value> {
        let lines = json_lines(&fs::read_to_string(self.sessions().last().unwrap()).unwrap());
        lines.into_iter().filter(|entry| entry["kind"] == kind).map(|entry| entry["data"].clone()).collect()
    }

    /// Whether any file in the agent's home, but for the owner's own and the snapshots of theirs, holds `text`.
    pub fn home_holds(&self, text: &str) -> bool {
        let mut grep = self.program("grep");
        grep.args(["-rqF", "--exclude=config.toml", "--exclude=.env", "--exclude=auth.json"])
            .args(["--exclude-dir=snapshots", "--", text])
            .arg(&self.home);
        grep.finish().code == 0
    }
}

pub trait Finish {
    fn finish(&mut self) -> Run;
}

impl Finish for Command {
    fn finish(&mut self) -> Run {
        Run::of(self.spawn().unwrap())
    }
}

#[derive(Debug)]
pub struct Run {
    pub code: i32,
    pub out: String,
    pub err: String,
}

impl Run {
    pub fn of(child: Child) -> Self {
        let Output { status, stdout, stderr } = child.wait_with_output().unwrap();
        let text = |bytes: Vec<u8>| String::from_utf8_lossy(&bytes).into_owned();
        let run = Self { code: status.code().unwrap_or(-1), out: text(stdout), err: text(stderr) };
        assert!(!run.err.contains("panicked"), "{run:#?}");
        run
    }

    #[track_caller]
    pub fn ok(self) -> Self {
        assert_eq!(self.code, 0, "{self:#?}");
        self
    }

    /// Exit status 1, with each of `parts` on standard error.
    #[track_caller]
    pub fn fails(self, parts: &[&str]) -> Self {
        assert_eq!(self.code, 1, "{self:#?}");
        parts.iter().for_each(|part| assert_has(&self.err, part));
        self
    }

    pub fn events(&self) -> Vec<Value> {
        json_lines(&self.out)
    }

    pub fn json(&self) -> Value {
        serde_json::from_str(&self.out).unwrap()
    }
}

pub fn json_lines(text: &str) -> Vec<Value> {
    text.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

#[track_caller]
pub fn assert_has(text: &str, part: &str) {
    assert!(text.contains(part), "expected {part:?} in:\n{text}");
}

#[track_caller]
pub fn assert_lacks(text: &str, part: &str) {
    assert!(!text.contains(part), "did not expect {part:?} in:\n{text}");
}

#[track_caller]
pub fn wait_until(what: &str, mut happened: impl FnMut() -> bool) {
    let deadline = Instant::now() + Duration::from_secs(60);
    while !happened() {
        assert!(Instant::now() < deadline, "gave up waiting until {what}");
        std::thread::sleep(Duration::from_millis(10));
    }
}

/// How often a repeated test runs: `usual`, or what this variable says.
pub fn rounds(variable: &str, usual: u32) -> u32 {
    std::env::var(variable).map_or(usual, |count| count.parse().unwrap())
}

pub fn seeded(cases: u32) -> TestRunner {
    let config = Config { cases, max_shrink_iters: 0, failure_persistence: None, ..Config::default() };
    TestRunner::new(Config { rng_seed: RngSeed::Fixed(1), ..config })
}

pub fn is_root() -> bool {
    rustix::process::geteuid().is_root()
}

pub fn signal(child: &Child, signal: rustix::process::Signal) {
    rustix::process::kill_process(rustix::process::Pid::from_child(child), signal).unwrap();
}

/// A `sleep` that no other test runs, so that its processes can be counted.
pub struct Sleeper(String);

impl Sleeper {
    pub fn new() -> Self {
        Self(format!("300.{}", uuid::Uuid::now_v7().as_u128() % 1_000_000_000))
    }

    pub fn command(&self) -> String {
        format!("sleep {}", self.0)
    }

    pub fn count(&self) -> usize {
        let lines =
            fs::read_dir("/proc").unwrap().filter_map(|entry| fs::read(entry.ok()?.path().join("cmdline")).ok());
        lines.filter(|line| *line == format!("sleep\0{}\0", self.0).as_bytes()).count()
    }
}

/// Bypasses the test runner's capture, so that a test that cannot run is never mistaken for one that passed.
pub fn skipped(why: &str) {
    assert!(std::env::var_os("INTERPRETER_TEST_STRICT").is_none(), "this test must run here: {why}");
    let test = std::thread::current().name().unwrap_or_default().to_owned();
    std::io::stderr().write_all(format!("\nSKIPPED {test}: {why}\n").as_bytes()).unwrap();
}

/// An address that is this machine's inside `in_own_network`, without being loopback.
pub const ELSEWHERE: &str = "192.0.2.1";

/// Runs the calling test again in an empty network namespace, where it may take well-known ports and can reach nothing.
pub fn in_own_network(test: impl FnOnce()) {
    const INSIDE: &str = "INTERPRETER_TEST_OWN_NETWORK";
    if std::env::var_os(INSIDE).is_some() {
        return test();
    }
    let Some(ip) = find_program("ip") else { return };
    let script = format!(r#""$0" link set lo up; "$0" address add {ELSEWHERE}/32 dev lo; exec "$@""#);
    let mut again = Command::new("unshare");
    again.args(["-rn", "sh", "-ec", &script]).arg(ip).arg(std::env::current_exe().unwrap());
    let output = again.args(["--exact", std::thread::current().name().unwrap()]).env(INSIDE, "1").output().unwrap();
    assert_has(&String::from_utf8_lossy(&[output.stdout, output.stderr].concat()), "ok. 1 passed");
}

/// Looks along the tester's own PATH. If it is not there, says that the test is skipped.
pub fn find_program(name: &str) -> Option<PathBuf> {
    let found =
        std::env::split_paths(&std::env::var_os("PATH")?).map(|folder| folder.join(name)).find(|path| path.exists());
    found.or_else(|| {
        skipped(&format!("{name} is not installed"));
        None
    })
}

/// Whether a program is installed. If not, says that the test is skipped.
pub fn has_program(name: &str) -> bool {
    let found = ["/usr/local/bin", "/usr/bin", "/bin"].iter().any(|folder| Path::new(folder).join(name).exists());
    if !found {
        skipped(&format!("{name} is not installed"));
    }
    found
}

impl World {
    /// Runs `script` as the root of throwaway user and mount namespaces, with `$I` naming the binary.
    pub fn in_namespace(&self, script: &str) -> Run {
        self.program("unshare").args(["-rm", "bash", "-ec", script]).env("I", BINARY).finish()
    }

    pub fn add_config(&self, source: &str) {
        let path = self.home.join("config.toml");
        let before = fs::read_to_string(&path).unwrap_or_default();
        // Top-level keys must come before any table.
        self.put(
            path,
            if source.starts_with('[') {
                format!("{before}\n{source}\n")
            } else {
                source.replacen("\n[", &format!("\n{before}\n["), 1)
            },
        );
    }
}

/// Node, and the folder that holds the real programs from npm. If either is missing, says that the test is skipped.
pub fn ecosystem() -> Option<(PathBuf, PathBuf)> {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/ecosystem");
    if !folder.join("node_modules").exists() {
        skipped("run `npm ci` in tests/ecosystem");
        return None;
    }
    Some((find_program("node")?, folder))
}

/// A PNG with a stripe, so that it is not all one colour.
pub fn picture(width: u32, height: u32) -> Vec<u8> {
    let pixels = image::RgbImage::from_fn(width, height, |x, _| image::Rgb([if x % 16 < 8 { 255 } else { 0 }, 0, 0]));
    let mut bytes = std::io::Cursor::new(Vec::new());
    pixels.write_to(&mut bytes, image::ImageFormat::Png).unwrap();
    bytes.into_inner()
}
