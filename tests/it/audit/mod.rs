//! The record as an outsider gets it: verified, read, exported and forwarded.

pub mod forward;
mod identity;
mod reading;
pub mod schemas;
mod stress;
mod tampering;

use std::path::Path;

use serde_json::json;

use crate::support::*;

const PYTHON: &str = "/usr/bin/python3";

/// Two sessions: one with commands, an edit and a blob, and a later one under a rotated key.
fn busy_home() -> World {
    let edit = call("edit_file", json!({"path": "notes.txt", "old": "Monday", "new": "Tuesday"}));
    let world = World::with(&Model::new([shell("echo one"), shell("seq 20000"), edit, say("finished")]));
    world.put("notes.txt", "Plan\nShip on Monday\n");
    world.exec().ok();
    world.run(&["identity", "rotate"]).ok();
    world.run(&["exec", "a second job"]).ok();
    world
}

fn id(world: &World, session: usize) -> String {
    world.sessions()[session].file_stem().unwrap().to_str().unwrap().to_owned()
}

/// Ours, and the independent one in `attestations/`.
struct Verifiers<'a> {
    world: &'a World,
    with_python: bool,
}

impl<'a> Verifiers<'a> {
    fn new(world: &'a World) -> Self {
        let with_python =
            Path::new(PYTHON).exists() && world.program(PYTHON).args(["-c", "import cryptography"]).finish().code == 0;
        if !with_python {
            skipped("the Python verifier needs python3-cryptography");
        }
        Self { world, with_python }
    }

    /// Both must give this exit status. Returns what ours printed.
    #[track_caller]
    fn give(&self, status: i32, folder: &Path, flags: &[&str]) -> String {
        let ours = self.world.command(&["audit", "verify"]).args(flags).env("INTERPRETER_HOME", folder).finish();
        assert_eq!(ours.code, status, "{ours:#?}");
        if self.with_python {
            let script = concat!(env!("CARGO_MANIFEST_DIR"), "/attestations/verify_record.py");
            let theirs = self.world.program(PYTHON).arg(script).arg(folder).args(flags).finish();
            assert_eq!(theirs.code, status, "{theirs:#?} {ours:#?}");
        }
        ours.out + &ours.err
    }
}
