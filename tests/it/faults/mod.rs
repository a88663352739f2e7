//! Each kind of fault at each stage of a turn, an undo, an import and an update.
//!
//! A stage is a call that writes, found by one undisturbed run. `INTERPRETER_TEST_FAULTS` says how many stages each
//! fault is tried at, in a seeded order. A large number tries them all, and `--nocapture` shows the counts.

mod custody;
mod trap;
mod turn;
mod undo;
mod update;

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::PathBuf;
use std::process::Command;

use proptest::prelude::*;
use proptest::strategy::ValueTree;

use self::trap::{Act, Call, Verdict};
use crate::support::*;

/// The stages after which a clock that jumped ahead is put right.
const CLOCK_IS_WRONG_FOR: usize = 6;

#[derive(Debug, Clone, Copy, PartialEq)]
enum Fault {
    /// From this stage to the end of the run.
    FullDisk,
    FailedSync,
    Kill,
    ClockAhead,
    ClockBack,
    /// Nobody reads its output any more.
    DroppedOutput,
    DeadChild,
}

impl Fault {
    const ALL: [Self; 7] = [
        Self::FullDisk,
        Self::FailedSync,
        Self::Kill,
        Self::ClockAhead,
        Self::ClockBack,
        Self::DroppedOutput,
        Self::DeadChild,
    ];

    fn is_of_the_clock(self) -> bool {
        matches!(self, Self::ClockAhead | Self::ClockBack)
    }

    fn can_strike(self, call: &Call, world: &World, has_children: bool) -> bool {
        // A helper that names things is only building its sandbox, in memory.
        let is_on_disk = match &call.file {
            Some(file) => file.starts_with(&world.root),
            None => matches!(call.act, Act::Name | Act::Remove) && !call.by_child,
        };
        match self {
            Self::FullDisk => is_on_disk && matches!(call.act, Act::Write | Act::Name),
            Self::FailedSync | Self::ClockAhead | Self::ClockBack => is_on_disk && call.act == Act::Sync,
            Self::Kill => is_on_disk || (call.by_child && call.act == Act::Step),
            Self::DroppedOutput => call.is_output,
            Self::DeadChild if call.by_child => is_on_disk || call.act == Act::Step,
            Self::DeadChild => has_children && call.act == Act::Sync,
        }
    }
}

/// One run with one fault.
struct Trial {
    fault: Fault,
    /// `None` only counts the stages.
    at: Option<usize>,
    stages: Vec<Call>,
}

impl Trial {
    fn has_struck(&self) -> bool {
        self.at.is_some_and(|at| at < self.stages.len())
    }

    /// Whether the run has every reason to do its whole job.
    fn is_harmless(&self) -> bool {
        !self.has_struck() || self.fault.is_of_the_clock()
    }

    fn run(&mut self, world: &World, mut command: Command) -> Run {
        let (fault, clock, mut has_children) = (self.fault, world.root.join("clock"), false);
        let set_clock = |offset: &str| {
            world.put("../next-clock", offset);
            std::fs::rename(world.root.join("next-clock"), &clock).unwrap();
        };
        if fault.is_of_the_clock() {
            set_clock("+0");
            command.env("LD_PRELOAD", faketime().unwrap()).env("FAKETIME_TIMESTAMP_FILE", &clock);
            command.envs(["FAKETIME_NO_CACHE", "FAKETIME_DONT_FAKE_MONOTONIC", "NO_FAKE_STAT"].map(|it| (it, "1")));
        }
        let run = trap::run(command, |call| {
            has_children |= call.by_child;
            if !fault.can_strike(&call, world, has_children) {
                return Verdict::Proceed;
            }
            // Of many writes in a row to one file, the first two stand for the rest.
            let is_repeat = call.file.is_some() && self.stages.ends_with(&[call.clone(), call.clone()]);
            let is_new = !is_repeat || call.is_output;
            self.stages.extend(is_new.then_some(call));
            let since = self.at.and_then(|at| self.stages.len().checked_sub(at + 1));
            match (fault, since) {
                (Fault::FullDisk, Some(_)) => return Verdict::Fail(libc::ENOSPC),
                (Fault::DroppedOutput, Some(_)) => return Verdict::Fail(libc::EPIPE),
                _ if !is_new => {}
                (Fault::FailedSync, Some(0)) => return Verdict::Fail(libc::EIO),
                (Fault::Kill, Some(0)) => return Verdict::KillProgram,
                (Fault::DeadChild, Some(0)) => return Verdict::KillChild,
                (Fault::ClockAhead, Some(0)) => set_clock("+400d"),
                (Fault::ClockAhead, Some(CLOCK_IS_WRONG_FOR)) => set_clock("+0"),
                (Fault::ClockBack, Some(0)) => set_clock("-400d"),
                _ => {}
            }
            Verdict::Proceed
        });
        match (run.code, fault) {
            (0, _) => {}
            _ if self.is_harmless() => panic!("{run:#?}"),
            (-1, Fault::Kill) | (1, Fault::DroppedOutput) => {}
            _ => assert!(run.code == 1 && says_what_to_do(&run), "{run:#?}"),
        }
        run
    }
}

fn says_what_to_do(run: &Run) -> bool {
    let mut from_error = run.err.lines().skip_while(|line| !line.starts_with("error: "));
    from_error.any(|line| line.starts_with("  ") && line.ends_with('.'))
}

fn faketime() -> Option<PathBuf> {
    let path = PathBuf::from(format!("/usr/lib/{}-linux-gnu/faketime/libfaketimeMT.so.1", std::env::consts::ARCH));
    path.exists().then_some(path)
}

/// As many of `count` places as are wanted, in an order that depends only on `count`.
fn sample(count: usize) -> Vec<usize> {
    let all = Just((0..count).collect::<Vec<_>>()).prop_shuffle().new_tree(&mut seeded(1)).unwrap().current();
    all.into_iter().take(rounds("INTERPRETER_TEST_FAULTS", 1) as usize).collect()
}

/// `scene` sets a world up, makes one run through its trial, and checks what is left.
fn at_each_stage(name: &str, faults: &[Fault], scene: impl Fn(&mut Trial)) {
    let mut failed = Vec::new();
    for &fault in faults {
        if fault.is_of_the_clock() && faketime().is_none() {
            skipped("faketime is not installed");
            continue;
        }
        let (mut undisturbed, mut struck) = (Trial { fault, at: None, stages: Vec::new() }, 0);
        scene(&mut undisturbed);
        assert!(!undisturbed.stages.is_empty(), "{fault:?} has nowhere to strike");
        for at in sample(undisturbed.stages.len()) {
            let mut trial = Trial { fault, at: Some(at), stages: Vec::new() };
            if catch_unwind(AssertUnwindSafe(|| scene(&mut trial))).is_err() {
                failed.push(format!("{name}: {fault:?} at stage {at}, {:?}", trial.stages.get(at)));
                println!("That was {}", failed.last().unwrap());
            }
            struck += usize::from(trial.has_struck());
        }
        println!("{name}: {fault:?} struck at {struck} of {} stages", undisturbed.stages.len());
    }
    assert!(failed.is_empty(), "{failed:#?}");
}

/// For a command that starts no other.
const WITHOUT_CHILDREN: &[Fault] = Fault::ALL.split_last().unwrap().1;
