//! An import over a home that is in use. `owner::custody` has the files that are cut short.

use super::*;
use crate::owner::obedient;

/// Its rules, its memory and its session all bear its name.
fn agent(model: &Model, name: &str) -> World {
    let world = World::with(model);
    world.put(world.home.join("AGENTS.md"), name);
    world.line(&format!("memory add {name}")).ok();
    world.line(&format!("exec {name}")).ok();
    world
}

fn import(name: &str, faults: &[Fault], with_keys: bool) {
    let model = obedient();
    let source = agent(&model, "incoming");
    source.put("pass", "correct horse");
    let (file, pass) = (source.work.join("agent"), source.work.join("pass"));
    source.line(if with_keys { "export agent --passphrase-file pass" } else { "export agent --unencrypted" }).ok();
    let import = ["import", file.to_str().unwrap(), "--passphrase-file", pass.to_str().unwrap(), "--yes", "--replace"];
    at_each_stage(name, faults, |trial| {
        let world = agent(&model, "resident");
        let resident = world.sessions().pop().unwrap();
        let run = trial.run(&world, world.command(&import));

        let has_come = world.line("memory list").ok().out.contains("incoming");
        assert!(has_come || run.code != 0 || trial.fault == Fault::DroppedOutput);
        assert_eq!(world.read(world.home.join("AGENTS.md")), if has_come { "incoming" } else { "resident" });
        assert_eq!(resident.exists(), !(has_come && with_keys));
        assert!(!world.has(world.home.join(".import")));
        world.line("audit verify").ok();

        (!has_come).then(|| world.run(&import).ok());
        assert_eq!(
            crate::supply::releases::catalog(&world, "transfer")
                .iter()
                .filter(|it| it["direction"] == "import")
                .count(),
            1
        );
        assert_eq!(world.bash("cat ~/.openinterpreter/replaced/*/AGENTS.md").out, "resident");
        let session = resident.file_name().unwrap().display();
        assert_eq!(world.bash(&format!("find ~ -name {session} | wc -l")).out, "1\n");
        world.line("exec again").ok();
        world.line("audit verify").ok();
    });
}

#[test]
fn an_import_of_settings() {
    import("import", WITHOUT_CHILDREN, false);
}

/// Each try derives a key from the passphrase, which is slow on purpose.
#[test]
fn an_import_that_replaces_the_keys_and_the_record() {
    import("import with keys", &[Fault::FullDisk, Fault::FailedSync, Fault::Kill], true);
}
