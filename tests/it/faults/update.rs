//! Fetching and applying a release. `supply::update` kills a rollback, which swaps in the same way.

use super::*;
use crate::supply::releases::{PROOFS, Site, binary_name, catalog};
use crate::support::http::{Server, respond};

const FETCH: &str = "update fetch --from 102.0.0";
const APPLY: &str = "update apply --yes";

/// With the next release at hand, and a way back to how it is now.
fn site() -> Option<Site> {
    let site = Site::installed()?;
    site.small_release("102.0.0");
    // Files are only ever replaced, never written again, so links make a copy.
    site.bash("cp -al bin start; cp -a ~/.openinterpreter start-home");
    Some(site)
}

fn start_again(site: &Site) {
    site.bash("rm -r bin ~/.openinterpreter; cp -al start bin; cp -a start-home ~/.openinterpreter");
}

fn step(site: &Site, line: &str) -> Command {
    let mut command = site.program(site.path());
    command.args(line.split(' '));
    command
}

/// The program is the new one, which is on record and proves itself, and the old one is kept.
fn check_applied(site: &Site) {
    site.bash("cmp 102.0.0/interpreter-* bin/interpreter");
    assert_eq!(site.line("verify bin/interpreter --json --key key.pub").ok().json()["version"], "102.0.0");
    site.bash(&format!(
        "cmp start/interpreter {PROOFS}/previous/interpreter || cmp start/interpreter {PROOFS}/outgoing/interpreter"
    ));
    assert_eq!(catalog(site, "update").last().unwrap()["change"], "apply");
    site.line("audit verify").ok();
}

#[test]
fn a_fetch() {
    let Some(site) = site() else { return };
    at_each_stage("update fetch", WITHOUT_CHILDREN, |trial| {
        start_again(&site);
        let run = trial.run(&site, step(&site, FETCH));
        let applied = site.i(APPLY);
        if applied.code != 0 {
            assert!(run.code != 0 || trial.fault == Fault::DroppedOutput);
            applied.fails(&["no staged release", "update fetch"]);
            site.i(FETCH).ok();
            site.i(APPLY).ok();
        }
        check_applied(&site);
    });
}

#[test]
fn an_apply() {
    let Some(site) = site() else { return };
    at_each_stage("update apply", WITHOUT_CHILDREN, |trial| {
        start_again(&site);
        site.i(FETCH).ok();
        let run = trial.run(&site, step(&site, APPLY));
        if site.program("cmp").args(["start/interpreter", "bin/interpreter"]).finish().code == 0 {
            assert!(run.code != 0 || trial.fault == Fault::DroppedOutput);
            assert_eq!(site.version(), "101.0.0");
            site.i(APPLY).ok();
        }
        check_applied(&site);
    });
}

#[test]
fn a_download_that_is_dropped_stages_nothing() {
    let Some(site) = site() else { return };
    let files = ["manifest.json".into(), "manifest.json.minisig".into(), binary_name("102.0.0")];
    let places = files.iter().flat_map(|file| (0..4).map(move |quarters| (file, quarters)));
    let cuts: Vec<_> = places.flat_map(|place| [(place, true), (place, false)]).collect();
    let chosen = sample(cuts.len());
    for ((file, quarters), gives_length) in chosen.iter().map(|at| cuts[*at]) {
        let (folder, file) = (site.work.join("102.0.0"), file.clone());
        let server = Server::start(move |request, stream| {
            let Ok(content) = std::fs::read(folder.join(&request.path[1..])) else {
                return respond(stream, 404, "", "");
            };
            let length = if gives_length { format!("content-length: {}\r\n", content.len()) } else { String::new() };
            let sent = if request.path[1..] == file { content.len() * quarters / 4 } else { content.len() };
            respond(stream, 200, &length, &content[..sent]);
        });
        let run = site.i(&format!("update fetch --from {}", server.url())).fails(&[]);
        assert!(says_what_to_do(&run), "{run:#?}");
        site.refuses(APPLY, &["no staged release"]);
    }
    site.i(FETCH).ok();
    site.i(APPLY).ok();
    check_applied(&site);
    println!("update fetch: DroppedStream struck at {} of {} stages", chosen.len(), cuts.len());
}
