//! The protocol's own reference servers. Those that listen get a network of their own.

use std::io::{BufRead, BufReader};
use std::path::PathBuf;
use std::process::{Child, Stdio};

use super::*;

const EVERYTHING: &str = "server-everything/dist/index.js";

/// Node and a script of the protocol's makers.
fn program(script: &str) -> Option<[String; 2]> {
    let (node, folder) = ecosystem()?;
    Some(
        [node, folder.join("node_modules/@modelcontextprotocol").join(script)]
            .map(|it: PathBuf| it.display().to_string()),
    )
}

struct Listening(Child);

impl Listening {
    fn start(world: &World, [node, script]: &[String; 2], argument: &str, ports: &[u16]) -> Self {
        let mut command = world.program(node);
        let server =
            Self(command.args([script, argument]).stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap());
        wait_until("it listens", || {
            ports.iter().all(|port| std::net::TcpStream::connect(("localhost", *port)).is_ok())
        });
        server
    }
}

impl Drop for Listening {
    fn drop(&mut self) {
        let _ = self.0.kill().and_then(|()| self.0.wait());
    }
}

fn use_everything(add: impl FnOnce(&World) -> Option<Listening>) -> World {
    let document = "demo://resource/static/document/features.md";
    let model = Model::new([
        call("mcp__e__echo", json!({"message": "héllo"})),
        call("mcp__e__get_sum", json!({"a": "2", "b": 3.5})),
        call("mcp__e__get_tiny_image", json!({})),
        call("mcp__e__trigger_long_running_operation", json!({"duration": 0.2, "steps": 2})),
        call("list_mcp_resources", json!({"server": "e"})),
        call("list_mcp_resource_templates", json!({"server": "e"})),
        call("read_mcp_resource", json!({"server": "e", "uri": document})),
    ]);
    let world = World::with(&model);
    let _server = add(&world);
    world.exec().ok();
    let expected =
        ["Echo: héllo", "is 5.5", "[image/png, which follows]", "completed", document, "uriTemplate", "Features"];
    assert_eq!(model.results().len(), expected.len());
    model.results().iter().zip(expected).for_each(|(result, part)| assert_has(result, part));
    world
}

#[test]
fn everything_over_stdio() {
    let Some([node, script]) = program(EVERYTHING) else { return };
    let world = use_everything(|world| {
        let modules = script.split_inclusive("node_modules").next().unwrap();
        world.run(&["mcp", "add", "e", "--read", modules, "--", &node, &script]).ok();
        None
    });
    world.has_sound_record_of(&["action"]);
}

#[test]
fn everything_over_http_under_the_host_policy() {
    let Some(everything) = program(EVERYTHING) else { return };
    in_own_network(|| {
        let world = use_everything(|world| {
            world.line("mcp add e --url http://127.0.0.1:3001/mcp").ok();
            Some(Listening::start(world, &everything, "streamableHttp", &[3001]))
        });
        assert!(world.entries("connection").iter().filter(|it| it["purpose"] == "mcp").count() >= 10);
        let refusal = |flags: &str| world.line(&format!("mcp accept e {flags}")).fails(&["`e` did not start"]).err;
        assert_has(&refusal("--yes"), "cannot reach http://127.0.0.1:3001");
        assert_has(&refusal(&format!("-c offline=true -c mcp_servers.e.url=http://{ELSEWHERE}/")), "`offline` is set");
        assert_has(
            &refusal("-c default_permissions=p -c permissions.p.extends=:read-only"),
            "does not allow 127.0.0.1",
        );
        world.put(world.home.join("rules/r.rules"), "network_rule(\"127.0.0.1\", \"http\", \"forbidden\")");
        assert_has(&refusal("--yes"), "127.0.0.1 is denied by");
    });
}

#[test]
fn the_filesystem_server_cannot_reach_the_home_even_when_given_everything() {
    let Some([node, script]) = program("server-filesystem/dist/index.js") else { return };
    let world = World::new();
    let (secret, outside) = (world.home.join("identity/agent"), world.root.join("outside"));
    let model = Model::new([
        call("mcp__f__write_file", json!({"path": outside, "content": "granted"})),
        call("mcp__f__read_text_file", json!({"path": world.home.join("config.toml")})),
        call("mcp__f__list_directory", json!({"path": secret.parent()})),
        call("mcp__f__write_file", json!({"path": world.home.join("config.toml"), "content": ""})),
        call("mcp__f__move_file", json!({"source": world.home, "destination": world.root.join("moved")})),
    ]);
    world.use_model(&model);
    world.run(&["mcp", "add", "f", "--write", "/", "--", &node, &script, "/"]).ok();
    world.exec().ok();
    assert_eq!(world.read(outside), "granted");
    assert!(model.results()[1..].iter().all(|result| result.starts_with("Error")), "{:#?}", model.results());
    assert_has(&world.read(world.home.join("config.toml")), "base_url");
}

#[test]
fn signing_in_to_the_sdks_own_oauth_server() {
    let Some(example) = program("sdk/dist/esm/examples/server/simpleStreamableHttp.js") else { return };
    in_own_network(|| {
        let model = Model::new([call("mcp__o__greet", json!({"name": "Ada"}))]);
        let world = World::with(&model);
        let _server = Listening::start(&world, &example, "--oauth", &[3000, 3001]);
        world.add_config("[mcp_servers.o]\nurl = 'http://localhost:3000/mcp'\ndefault_tools_approval_mode = 'approve'");
        world.line("mcp accept o --yes").fails(&["401", "interpreter mcp login o"]);

        let mut login = world.command(&["mcp", "login", "o"]).spawn().unwrap();
        let said = BufReader::new(login.stderr.take().unwrap()).lines().map(Result::unwrap);
        let page = said.inspect(|line| eprintln!("{line}")).find(|line| line.starts_with("http")).unwrap();
        assert_has(&world.program("curl").args(["-sL", &page]).finish().ok().out, "close this page");
        assert_has(&Run::of(login).ok().out, "Signed in");
        world.exec().ok();
        assert_eq!(model.results(), ["Hello, Ada!"]);
        let saved: Value = serde_json::from_str(&world.bash("cat ~/.openinterpreter/credentials/*").out).unwrap();
        let holders = world.bash(&format!("cd ~/.openinterpreter; grep -rl {} | xargs dirname", saved["access_token"]));
        assert_eq!(holders.out, "credentials\n");
        world.line("mcp logout o").ok();
        world.line("mcp accept o --yes").fails(&["401"]);
    });
}

#[test]
fn a_bearer_token_is_sent_and_a_stale_login_is_renewed() {
    let server = http::Server::start(|request, stream| match request.path.as_str() {
        "/token" => {
            http::respond(stream, 200, "", json!({"access_token": "renewed-token", "expires_in": 3600}).to_string())
        }
        _ => http::respond(stream, 307, "location: /elsewhere\r\n", ""),
    });
    let (world, url) = (World::new(), server.url());
    world.run(&["mcp", "add", "stand-in", "--url", &format!("{url}/mcp")]).ok();
    let login = include_str!("../../fixtures/extend-v1/login.json").replace("http://127.0.0.1:1", &url);
    let name = hex::encode(<sha2::Sha256 as sha2::Digest>::digest("stand-in"));
    world.put(world.home.join(format!("credentials/mcp-{}.json", &name[..16])), login);
    for flags in ["--yes", "--yes", "-c mcp_servers.stand-in.bearer_token_env_var=TEST_KEY"] {
        world.line(&format!("mcp accept stand-in {flags}")).fails(&["No redirect is followed"]);
    }
    let requests = server.requests();
    assert_has(&requests[0].body, "grant_type=refresh_token&refresh_token=old-refresh");
    let tokens: Vec<&str> = requests[1..].iter().map(|request| &request.headers["authorization"][7..]).collect();
    assert_eq!(tokens, ["renewed-token", "renewed-token", KEY]);
}
