//! What the pages point at exists.

use super::*;

/// As GitHub makes one from a heading.
fn anchor(heading: &str) -> String {
    heading.to_lowercase().replace(' ', "-").chars().filter(|it| it.is_alphanumeric() || "-_".contains(*it)).collect()
}

#[test]
fn every_link_leads_to_a_file_and_a_heading() {
    let files =
        ["", "docs", "attestations"].into_iter().flat_map(|folder| fs::read_dir(in_repository(folder)).unwrap());
    let mut broken = Vec::new();
    for file in files.map(|entry| entry.unwrap().path()).filter(|path| path.extension() == Some("md".as_ref())) {
        for link in all(r"\]\(([^):\s]+)\)", &fs::read_to_string(&file).unwrap()) {
            let (name, wanted) = link.split_once('#').unwrap_or((&link, ""));
            let target = if name.is_empty() { file.clone() } else { file.with_file_name(name) };
            let headings = || all(r"(?m)^#+ (.*)", &fs::read_to_string(&target).unwrap());
            if !(target.exists() && (wanted.is_empty() || headings().iter().any(|it| anchor(it) == wanted))) {
                broken.push(format!("{}: {link}", file.display()));
            }
        }
    }
    assert!(broken.is_empty(), "{broken:#?}");
}
