//! The proxy, against listeners on loopback and a stand-in for the resolver.

use serde_json::{Value, json};

use crate::support::http::{Server, respond};
use crate::support::*;

fn allowing(domains: &str, more: &str) -> World {
    let world = World::new();
    let profile = format!(
        "default_permissions = \"p\"\n[permissions.p]\nextends = \":workspace\"\n[permissions.p.network]\nenabled = true\n{more}\ndomains = {{ {domains} }}"
    );
    world.put(world.home.join("config.toml"), profile);
    world
}

/// Runs a confined script where names resolve only through a hosts file of ours.
fn with_names(world: &World, script: &str) -> Run {
    world.put("../hosts", "127.0.0.1 ok.test a.ok.test bad.ok.test ok.test.other.test\n");
    world.put("../nsswitch", "hosts: files\n");
    world.put("script", script);
    world
        .in_namespace(
            "mount --bind ../hosts /etc/hosts; mount --bind ../nsswitch /etc/nsswitch.conf; $I sandbox -- bash script",
        )
        .ok()
}

fn hello() -> Server {
    Server::start(|_, stream| respond(stream, 200, "", "hello"))
}

#[test]
fn only_allowed_names_are_reached_and_each_connection_is_recorded() {
    if !has_program("curl") || !has_program("unshare") {
        return;
    }
    let (server, world) =
        (hello(), allowing(r#""**.ok.test" = "allow", "bad.ok.test" = "deny", "127.0.0.1" = "allow""#, ""));
    let script = format!(
        "get() {{ curl -s -o /dev/null -w '%{{http_code}} ' \"$@\"; }}; p={}
         get -H 'Host: other.test' ok.test:$p/a?b; get -p a.ok.test:$p; get bad.ok.test:$p; get ok.test.other.test:$p; get --noproxy '*' 127.0.0.1:$p
         exec 3<> /dev/tcp/127.0.0.1/${{HTTP_PROXY##*:}}; printf 'CONNECT x\\0.ok.test:%s HTTP/1.1\\r\\n\\r\\n' $p >&3; head -c 12 <&3",
        server.port
    );
    assert_eq!(with_names(&world, &script).out, "200 200 403 403 000 HTTP/1.1 400");
    let requests = server.requests();
    assert_eq!(
        (requests.len(), requests[0].path.as_str(), &requests[0].headers["host"]),
        (2, "/a?b", &format!("ok.test:{}", server.port))
    );
    let recorded: Vec<Value> =
        world.entries("connection").iter().map(|entry| json!([entry["host"], entry["verdict"]])).collect();
    assert_eq!(
        json!(recorded),
        json!([["ok.test", "allow"], ["a.ok.test", "allow"], ["bad.ok.test", "deny"], ["ok.test.other.test", "deny"]])
    );
}

#[test]
fn an_allowed_name_with_a_private_address_needs_that_granted_too() {
    if !has_program("curl") || !has_program("unshare") {
        return;
    }
    let server = hello();
    let script = format!("curl -s ok.test:{}", server.port);
    assert_has(&with_names(&allowing(r#""*" = "allow""#, ""), &script).out, "private or denied address 127.0.0.1");
    assert!(server.requests().is_empty());
    assert_eq!(with_names(&allowing(r#""ok.test" = "allow""#, "allow_local_binding = true"), &script).out, "hello");
}

#[test]
fn a_limited_network_only_reads_and_a_denial_names_the_narrowest_grant() {
    if !has_program("curl") {
        return;
    }
    let server = hello();
    let world = allowing(r#""127.0.0.1" = "allow""#, "mode = \"limited\"");
    let run = world
        .confined(
            &[],
            &format!(
                "for how in -G -da -p; do curl -sf $how {}; done; curl -s unlisted.test > /dev/null",
                server.url()
            ),
        )
        .ok();
    assert_eq!((run.out.as_str(), server.requests().len()), ("hello", 1));
    assert_has(&run.err, "\"unlisted.test\" = \"allow\"");
}

#[test]
fn npm_and_pip_install_from_an_allowed_local_registry() {
    let Some(npm) = find_program("npm").filter(|_| has_program("python3")) else { return };
    let world = allowing(r#""127.0.0.1" = "allow""#, "");
    world.bash(
        r#"mkdir -p ../registry/package ../wheel/tiny-1.dist-info; cd ../registry
        echo '{"name":"tiny","version":"1.0.0"}' > package/package.json; tar czf tiny.tgz package; cd ../wheel; echo 'print("from pip")' > tiny.py
        printf 'Metadata-Version: 2.1\nName: tiny\nVersion: 1\n' > tiny-1.dist-info/METADATA; : > tiny-1.dist-info/RECORD
        printf 'Wheel-Version: 1.0\nRoot-Is-Purelib: true\n' > tiny-1.dist-info/WHEEL; python3 -m zipfile -c ../registry/tiny-1-py3-none-any.whl *"#,
    );
    let folder = world.root.join("registry");
    let registry = Server::start(move |request, stream| {
        let tarball = format!("http://{}/tiny.tgz", request.headers["host"]);
        let listing = json!({"name": "tiny", "dist-tags": {"latest": "1.0.0"}, "versions": {"1.0.0": {"name": "tiny", "version": "1.0.0", "dist": {"tarball": tarball}}}});
        match request.path.as_str() {
            "/tiny" => respond(stream, 200, "content-type: application/json\r\n", listing.to_string()),
            "/simple/tiny/" => {
                respond(stream, 200, "content-type: text/html\r\n", "<a href='/tiny-1-py3-none-any.whl'>tiny</a>")
            }
            path => respond(stream, 200, "", std::fs::read(folder.join(&path[1..])).unwrap_or_default()),
        }
    });
    let script = format!(
        "set -e; export PATH={}:$PATH; echo {{}} > package.json; npm install --silent --no-audit --no-update-notifier --registry {1} tiny
         python3 -m venv v; v/bin/pip install -q --disable-pip-version-check --index-url {1}/simple tiny; v/bin/python -m tiny; ls node_modules",
        npm.parent().unwrap().display(),
        registry.url(),
    );
    assert_eq!(world.confined(&[], &script).ok().out, "from pip\ntiny\n");
}
