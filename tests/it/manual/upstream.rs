//! What `docs/upstream.md` calls missing is missing, and what it calls accepted is accepted.

use super::commands::Help;
use super::*;

/// The code spans in the second cell of the row that has this label.
fn row(label: &str) -> Vec<String> {
    let names = all("`([^`]+)`", &all(&format!(r"(?m)^\| {label} \|([^|]*)"), &page("docs/upstream.md")).concat());
    assert!(!names.is_empty(), "{label}");
    names
}

#[test]
fn what_it_lists_as_missing_is() {
    let (world, helps) = (World::with(&Model::new([])), Help::of_all());
    row("Commands").iter().for_each(|name| assert!(helps.iter().all(|help| help.name != *name), "{name}"));
    row("Flags").iter().for_each(|flag| assert!(helps.iter().all(|help| !help.takes(flag)), "{flag}"));
    let slashes = all(r"(/[a-z-]+)", &page("tests/it/terminal/snapshots/help.txt"));
    row("Slash commands").iter().for_each(|name| assert!(!slashes.contains(name), "{name}"));

    let features = world.line("features list --json").ok().json();
    let idle = features.as_array().unwrap().iter().filter(|feature| feature["effect"].is_null());
    assert_eq!(row("Features"), idle.map(|feature| feature["name"].as_str().unwrap()).collect::<Vec<_>>());

    let (settings, reference) = (row("Settings"), page("docs/settings.md"));
    settings.iter().for_each(|key| assert_lacks(&reference, &format!("| `{key}` |")));
    let flags: String = settings.iter().map(|key| format!(" -c {key}=x")).collect();
    assert_lacks(&world.line(&format!("exec --strict-config{flags} go")).ok().err, "warning");
}
