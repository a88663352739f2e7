//! `models`, against a hub on loopback.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use serde_json::json;
use sha2::{Digest, Sha256};

use crate::support::http::{Request, Server, respond};
use crate::support::*;

fn content() -> String {
    format!("GGUF{}", "weights ".repeat(1000))
}

fn digest() -> String {
    hex::encode(Sha256::digest(content()))
}

/// A world whose catalogue pins `content()` under each of `names`.
fn world(hub: &Server, names: &[&str]) -> World {
    let world = World::new();
    let entry = |name: &&str| {
        let file = format!("{{name = \"m.gguf\", bytes = {}, sha256 = \"{}\"}}", content().len(), digest());
        format!(
            "[model_catalog.{name:?}]\nrepository = \"maker/{name}\"\nrevision = \"abc\"\nlicense = \"MIT\"\nfiles = [{file}]\n"
        )
    };
    world.put(world.home.join("config.toml"), names.iter().map(entry).collect::<String>());
    world.put(world.home.join(".env"), format!("HF_ENDPOINT={}", hub.url()));
    world
}

fn range_start(request: &Request) -> Option<usize> {
    request.headers.get("range")?.strip_prefix("bytes=")?.trim_end_matches('-').parse().ok()
}

fn stored(world: &World) -> String {
    world.bash("cd ~/.openinterpreter/models 2>/dev/null && find . -mindepth 1 | sort | xargs").out.trim().to_owned()
}

#[test]
fn the_built_in_catalogue_pins_everything() {
    let listed = World::new().run(&["models", "list", "--json"]).ok().json();
    assert_eq!(listed.as_array().unwrap().iter().filter(|model| model["default"] == true).count(), 1);
    for entry in listed.as_array().unwrap().iter().map(|model| &model["catalog"]) {
        assert_eq!(entry["revision"].as_str().unwrap().len(), 40);
        let pins = entry["files"]
            .as_array()
            .unwrap()
            .iter()
            .chain(Some(&entry["convert"]).filter(|convert| !convert.is_null()));
        pins.for_each(|pin| assert_eq!(pin["sha256"].as_str().map(str::len), Some(64), "{entry}"));
    }
}

#[test]
fn a_pull_shows_size_and_licence_asks_and_records_each_host() {
    let files = Server::start(|_, stream| respond(stream, 200, "", content()));
    let location = format!("location: {}/blob?signature=URL-SECRET\r\n", files.url());
    let hub = Server::start(move |_, stream| respond(stream, 302, &location, ""));
    let world = world(&hub, &["tiny"]);
    world.run(&["models", "pull", "tiny"]).fails(&["7.8 KiB", "licence MIT", "--yes"]);
    assert!(hub.requests().is_empty());

    assert_has(&world.run_with_input(&["models", "pull", "tiny"], "y\n").ok().out, &digest());
    assert_eq!(hub.requests()[0].path, "/maker/tiny/resolve/abc/m.gguf");
    assert_eq!(
        (stored(&world).as_str(), world.read(world.home.join("models/tiny.gguf"))),
        ("./tiny.gguf ./tiny.json", content())
    );
    let catalog = json_lines(&world.read(world.home.join("ledger/catalog.jsonl")));
    let ports: Vec<_> = catalog
        .iter()
        .filter(|entry| entry["kind"] == "connection")
        .map(|entry| entry["data"]["port"].clone())
        .collect();
    assert_eq!(ports, [json!(hub.port), json!(files.port)]);
    assert!(!world.home_holds("URL-SECRET"));

    assert_has(&world.run(&["models", "pull", "tiny"]).ok().out, "already installed");
    world.run(&["models", "remove", "tiny", "--yes"]).ok();
    assert_eq!(stored(&world), "");
    world.run(&["models", "remove", "tiny", "--yes"]).fails(&["not installed"]);
    world.run(&["audit", "verify"]).ok();
}

#[test]
fn a_broken_download_is_resumed_whether_or_not_the_hub_takes_ranges() {
    for takes_ranges in [true, false] {
        let mended = Arc::new(AtomicBool::new(false));
        let is_mended = mended.clone();
        let hub =
            Server::start(move |request, stream| match (range_start(request), is_mended.load(Ordering::SeqCst)) {
                (None, _) => {
                    respond(stream, 200, &format!("content-length: {}\r\n", content().len()), &content()[..3000])
                }
                (Some(_), false) => respond(stream, 503, "", ""),
                (Some(start), true) if takes_ranges => respond(stream, 206, "", &content()[start..]),
                (Some(_), true) => respond(stream, 200, "", content()),
            });
        let world = world(&hub, &["tiny"]);
        world.run(&["models", "pull", "tiny", "--yes"]).fails(&["from where it stopped"]);
        assert!(!world.has(world.home.join("models/tiny.gguf")));
        mended.store(true, Ordering::SeqCst);
        world.run(&["models", "pull", "tiny", "--yes"]).ok();
        assert_eq!(
            (range_start(hub.requests().last().unwrap()), world.read(world.home.join("models/tiny.gguf"))),
            (Some(3000), content())
        );
    }
}

#[test]
fn nothing_that_fails_its_pin_is_kept() {
    for (served, problem) in
        [(content().replace('w', "W"), "not the pinned"), (content().repeat(2), "larger than its pinned")]
    {
        let hub = Server::start(move |_, stream| respond(stream, 200, "", &served));
        let world = world(&hub, &["tiny"]);
        world.run(&["models", "pull", "tiny", "--yes"]).fails(&[problem]);
        assert_eq!(stored(&world), "");
    }
}

#[test]
fn where_the_default_cannot_be_had_the_fallback_is_offered() {
    let hub = Server::start(|request, stream| {
        respond(stream, if request.path.contains("qwen") { 403 } else { 200 }, "", content())
    });
    let world = world(&hub, &["qwen3-4b", "smollm2-1.7b"]);
    world.run_with_input(&["models", "pull"], "y\nn\n").fails(&[
        "qwen3-4b cannot be downloaded",
        "403",
        "smollm2-1.7b: 7.8 KiB",
    ]);
    world.run(&["models", "pull", "qwen3-4b", "--yes"]).fails(&["403"]);
    assert_has(&world.run(&["models", "pull", "--yes"]).ok().out, "Installed smollm2-1.7b");
}

#[test]
fn add_pins_a_file_and_refuses_a_wrong_one() {
    let world = World::new();
    world.put("My Model.gguf", content());
    world.put("page.gguf", "<html>");
    world.run(&["models", "add", "page.gguf"]).fails(&["not a GGUF model file"]);
    world.run(&["models", "add", "My Model.gguf", "--sha256", &"0".repeat(64)]).fails(&["not the pinned"]);
    world.run(&["models", "add", "My Model.gguf", "--name", "../x"]).fails(&["cannot be a name"]);
    // Its header promises one tensor, and then ends.
    world.put("cut.gguf", b"GGUF\x03\0\0\0\x01\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0");
    world.run(&["models", "add", "cut.gguf"]).fails(&["cut short", "copy it again"]);
    world.run(&["bundle", "create", "site.tar", "-m", "cut.gguf"]).fails(&["cut short"]);
    assert_eq!(stored(&world), "");
    world.run(&["models", "add", "My Model.gguf", "--sha256", &digest()]).ok();
    assert_has(&world.run(&["models", "list"]).ok().out, "My-Model");
    world.put(world.home.join("models/My-Model.gguf"), "GGUF swapped");
    world.run(&["models", "pull", "My-Model"]).fails(&["no longer matches its SHA-256"]);
}
