//! Holds the source to the table in `ARCHITECTURE.md`.

use std::fs;
use std::path::{Path, PathBuf};

use regex::Regex;

const ROOT: &str = env!("CARGO_MANIFEST_DIR");

fn sources(path: &Path) -> Vec<PathBuf> {
    match fs::read_dir(path) {
        Ok(entries) => entries.flat_map(|entry| sources(&entry.unwrap().path())).collect(),
        Err(_) => path.extension().filter(|ending| *ending == "rs").map(|_| path.into()).into_iter().collect(),
    }
}

/// The modules that a source names, its unit tests aside.
fn imports(source: &str) -> Vec<String> {
    let code = source.split("#[cfg(test)]\nmod ").next().unwrap().replace("crate::gate::Permit", "");
    let (path, first) = (Regex::new(r"crate::(\{[^;]*\}|\w+)").unwrap(), Regex::new(r"(?:^|[{,]\s*)(\w+)").unwrap());
    let named = |found: regex::Captures| first.captures_iter(&found[1]).map(|it| it[1].to_owned()).collect::<Vec<_>>();
    path.captures_iter(&code).flat_map(named).collect()
}

#[test]
fn imports_point_down() {
    assert_eq!(
        imports("use crate::{os, cli::run};\nuse crate::gate::Permit;\ncrate::gate::Gate"),
        ["os", "cli", "gate"]
    );
    let map = fs::read_to_string(Path::new(ROOT).join("ARCHITECTURE.md")).unwrap();
    let cells = map.lines().filter(|line| line.starts_with("| `")).map(|line| line.split('|').nth(1).unwrap());
    let order: Vec<&str> = cells.flat_map(|cell| cell.split('`').skip(1).step_by(2)).collect();
    let (source, mut upward) = (Path::new(ROOT).join("src"), Vec::new());
    for file in sources(&source) {
        let top = file.strip_prefix(&source).unwrap().iter().next().unwrap().to_str().unwrap().trim_end_matches(".rs");
        if ["lib", "main", "fuzzing"].contains(&top) {
            continue;
        }
        let place = order.iter().position(|module| *module == top).unwrap_or_else(|| panic!("{top} is not on the map"));
        let named = imports(&fs::read_to_string(&file).unwrap());
        let above = named.into_iter().filter(|module| order[..place].contains(&module.as_str()));
        upward.extend(above.map(|module| format!("{} imports {module}", file.display())));
    }
    assert_eq!(upward, [""; 0]);
}
