//! Runs the commands of each guide as they are written, as a user with no privileges.
//!
//! Every `sh` block must succeed, but for a line that ends in `# refused`. Each line of a `text` block must be in what
//! its section printed, with `…` for anything.

use std::collections::VecDeque;

use super::*;
use crate::audit::forward::{Rsyslog, free_port};
use crate::supply::releases::Site;

/// The sections that have commands and are still to be run, and the variables that the reader is told to set.
struct Guide {
    sections: VecDeque<String>,
    variables: Vec<(&'static str, String)>,
    offline: bool,
}

impl Guide {
    fn open(name: &str, variables: &[(&'static str, &str)]) -> Self {
        let sections = page(name).split("\n## ").filter(|text| text.contains("```sh")).map(Into::into).collect();
        let variables = variables.iter().map(|(name, value)| (*name, value.to_string())).collect();
        Self { sections, variables, offline: false }
    }

    /// Runs the next section in a new shell, and returns what it printed.
    #[track_caller]
    fn follow(&mut self, heading: &str, world: &World) -> String {
        let section = self.next(heading);
        let refused = Regex::new(r"(?m)^(.*?) +# refused$").unwrap();
        // `set -e` overlooks a failure in the middle of an `&&` list.
        let blocks = all(r"(?s)```sh\n(.*?)```", &section).into_iter().map(|block| block + "[ $? = 0 ]\n");
        let run = self.run(world, &refused.replace_all(&blocks.collect::<String>(), "(set +e; $1; [ $$? = 1 ])")).ok();
        for line in all(r"(?s)```text\n(.*?)```", &section).concat().lines() {
            let pattern = line.split('…').map(regex::escape).collect::<Vec<_>>().join(".*");
            assert!(Regex::new(&pattern).unwrap().is_match(&run.out), "no {line:?} in:\n{}", run.out);
        }
        run.out
    }

    #[track_caller]
    fn next(&mut self, heading: &str) -> String {
        let section = self.sections.pop_front().unwrap();
        assert_eq!(section.lines().next(), Some(heading));
        section
    }

    /// The start-up file holds what earlier sections exported.
    fn run(&self, world: &World, script: &str) -> Run {
        let start_up = "touch ~/.profile; . ~/.profile; trap 'echo \"export PATH=$PATH\" >~/.profile' EXIT";
        let mut command = world.program("bash");
        command.args(["-c", &page("tests/it/manual/machine.sh"), "machine"]);
        command.arg(format!("exec 2>&1; [ $UID != 0 ]; {start_up}\n{script}"));
        command.args(self.offline.then_some("--offline")).envs(self.variables.clone()).finish()
    }

    #[track_caller]
    fn end(self) {
        assert!(self.sections.is_empty(), "these were not run: {:#?}", self.sections);
    }
}

/// A maintainer's signed release of the program under test, as version 101.0.0.
fn released() -> Option<Site> {
    let site = Site::new().filter(|_| ["curl", "ssh-keygen", "unshare"].into_iter().all(has_program))?;
    site.release("101.0.0", BINARY);
    site.put("101.0.0/install.sh", page("release/install.sh"));
    site.bash("cd 101.0.0; sha256sum install.sh manifest.json > SHA256SUMS; minisign -S -s ../key -m SHA256SUMS");
    Some(site)
}

/// A new user who has only chosen a model.
fn newcomer(settings: &str) -> World {
    let mut world = World::new();
    // A build that knows its repository would ask this release for provenance.
    world.put(world.home.join("config.toml"), format!("{settings}\n[releases]\nrequire_provenance = false\n"));
    world.become_plain_user();
    world
}

/// Does the first step of `installing.md`.
fn install(world: &World, site: &Site) -> Guide {
    let server = site.serve();
    let source = format!("{}/101.0.0", server.url());
    let mut guide = Guide::open("docs/installing.md", &[("SOURCE", &source), ("KEY", &site.public("key"))]);
    assert_has(&guide.follow("Check and install", world), "export PATH=");
    guide
}

fn install_on_path(world: &World, site: &Site) {
    install(world, site).run(world, "PATH=~/.local/bin:$PATH").ok();
}

fn carry(from: &World, names: &str, to: &World) {
    let folder = to.work.display();
    let script = format!("cp -r {names} {folder}; chown -R --reference={folder} {folder}");
    assert!(
        std::process::Command::new("sh").args(["-ec", &script]).current_dir(&from.work).status().unwrap().success()
    );
}

#[test]
fn verify_and_install_a_release() {
    let Some(site) = released() else { return };
    let model = Model::new([shell("date > today.txt")]);
    let user = newcomer(&model.config());
    let mut guide = install(&user, &site);
    guide.follow("Try it", &user);
    guide.end();
    assert!(user.has("today.txt"));

    site.bash("echo 'touch ran' > 101.0.0/install.sh");
    let (server, guide) = (site.serve(), &mut Guide::open("docs/installing.md", &[("KEY", &site.public("key"))]));
    guide.variables.push(("SOURCE", format!("{}/101.0.0", server.url())));
    let script = all(r"(?s)```sh\n(.*?)```", &guide.next("Check and install")).concat();
    assert_has(&guide.run(&user, &script).out, "install.sh: FAILED");
    assert!(!user.has("ran"));
}

#[test]
fn deploy_pinned_and_air_gapped() {
    let Some(site) = released() else { return };
    let (maker, far) = (newcomer("model_max_output_tokens = 120\n[engine]\nthreads = 1"), newcomer(""));
    install_on_path(&maker, &site);
    let real = std::env::var("INTERPRETER_TEST_MODEL").ok().filter(|_| cfg!(feature = "engine"));
    maker.put("model.gguf", real.as_ref().map_or(b"GGUF stand-in weights".into(), |file| fs::read(file).unwrap()));
    let mut guide = Guide::open("docs/air-gapped.md", &[("MODEL", "model.gguf")]);
    guide.offline = true;
    let said = guide.follow("Make the bundle", &maker);
    guide.variables.push(("SIGNER", said.lines().last().unwrap().into()));
    carry(&maker, "site.tar", &far);

    let hasty =
        guide.run(&far, r#"tar -xf site.tar interpreter; ./interpreter bundle install site.tar --signer "$SIGNER""#);
    assert_has(&hasty.out, "tar -xf site.tar -C /etc/openinterpreter/ --strip-components=1 system");
    assert!(hasty.code == 1 && !far.home.join("ledger").exists(), "{hasty:#?}");

    guide.follow("Install it at the site", &far);
    if real.is_some() {
        guide.follow("Give it a job", &far);
        assert_eq!(far.entries("session")[0]["provider"], "engine");
        assert!(far.entries("action").iter().any(|action| action["tool"] == "shell"));
    } else {
        guide.next("Give it a job");
        if cfg!(feature = "engine") {
            skipped("the job at the site needs INTERPRETER_TEST_MODEL");
        }
    }
    guide.follow("See the pin hold", &far);
    guide.end();
}

#[test]
fn roll_out_under_managed_policy_and_hand_an_auditor_the_evidence() {
    let Some(site) = released() else { return };
    let (server, port) = (site.serve(), free_port());
    let Some(_collector) = Rsyslog::start(&site, port, false) else { return };
    let model = Model::new([shell("date > today.txt"), say("done"), shell("git push"), say("I may not.")]);
    let (user, auditor) = (newcomer(&model.config()), newcomer(""));
    let (source, collector) = (format!("{}/101.0.0", server.url()), format!("tcp://127.0.0.1:{port}"));
    let mut guide = Guide::open(
        "docs/rolling-out.md",
        &[
            ("SOURCE", &source),
            ("KEY", &site.public("key")),
            ("PROVIDER", "test"),
            ("COLLECTOR", &collector),
            ("HOSTS", "\"127.0.0.1\""),
            ("LOG", "received"),
        ],
    );
    carry(&site, "101.0.0/install.sh", &user);
    let shown = guide.follow("Set up each machine", &user);
    assert!(shown.lines().any(|line| line.starts_with("mode ") && line.len() < 120), "{shown}");
    let said = guide.follow("Work under it", &user);
    guide.variables.push(("OWNER", all(r"Owner +(\S+)", &said).remove(0)));
    wait_until("both runs are logged", || site.has("received") && site.read("received").lines().count() > 1);
    carry(&site, "received", &user);
    guide.follow("Hand over the evidence", &user);

    install_on_path(&auditor, &site);
    carry(&user, "evidence anchors requirements.toml", &auditor);
    guide.offline = true;
    assert_eq!(guide.follow("Audit it", &auditor).matches("Started `exec`").count(), 2);
    assert_has(&auditor.read("report.html"), "A person pushes.");

    guide.run(&user, "interpreter doctor").ok();
    assert_eq!(user.entries("session")[0]["source"], "doctor");
    assert_has(&guide.run(&user, "interpreter audit show").ok().out, "Push this branch");
    guide.end();
}
