//! Forwarding, to a real rsyslogd and a stand-in OTLP collector.

use std::collections::BTreeMap;
use std::fs;
use std::io::Read;
use std::net::{TcpListener, TcpStream};
use std::process::{Child, Stdio};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use super::*;
use crate::managed::under;
use crate::support::http::{Server, respond};

const RSYSLOGD: &str = "/usr/sbin/rsyslogd";

pub struct Rsyslog(Child);

impl Rsyslog {
    /// It listens on `port` and on `log.sock`, and writes each message to `received`.
    pub fn start(world: &World, port: u16, tls: bool) -> Option<Self> {
        if !Path::new(RSYSLOGD).exists() {
            skipped("rsyslog is not installed");
            return None;
        }
        let work = world.work.display();
        let (global, driver) = match tls {
            false => (String::new(), ""),
            true => (
                format!(
                    r#"global(DefaultNetstreamDriverCAFile="{work}/ca.pem" DefaultNetstreamDriverCertFile="{work}/cert.pem" DefaultNetstreamDriverKeyFile="{work}/key.pem")"#
                ),
                r#"StreamDriver.Name="gtls" StreamDriver.Mode="1" StreamDriver.AuthMode="anon""#,
            ),
        };
        let config = format!(
            r#"{global}
            module(load="imtcp" {driver}) input(type="imtcp" address="127.0.0.1" port="{port}")
            module(load="imuxsock" SysSock.Use="off") input(type="imuxsock" Socket="{work}/log.sock" UseSpecialParser="off")
            template(name="plain" type="string" string="%msgid% %msg%\n")
            if $app-name == "interpreter" then action(type="omfile" file="{work}/received" template="plain")"#
        );
        world.put("rsyslog.conf", config);
        let mut command = world.program(RSYSLOGD);
        command
            .args(["-n", "-iNONE", "-f"])
            .arg(world.work.join("rsyslog.conf"))
            .stdout(Stdio::null())
            .stderr(Stdio::null());
        let server = Self(command.spawn().unwrap());
        wait_until("rsyslogd listens", || TcpStream::connect(("127.0.0.1", port)).is_ok() && world.has("log.sock"));
        Some(server)
    }
}

impl Drop for Rsyslog {
    fn drop(&mut self) {
        signal(&self.0, rustix::process::Signal::TERM);
        self.0.wait().unwrap();
    }
}

pub fn free_port() -> u16 {
    TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port()
}

/// Each chain's lines by their number.
type Chains = BTreeMap<(String, u64), String>;

fn on_disk(world: &World) -> Chains {
    let mut chains = Chains::new();
    for path in world.sessions().into_iter().chain([world.home.join("ledger/catalog.jsonl")]) {
        let name = path.file_stem().unwrap().to_str().unwrap();
        chains.extend(world.read(&path).lines().zip(0..).map(|(line, seq)| ((name.into(), seq), line.into())));
    }
    chains
}

fn received(world: &World) -> Chains {
    let (log, mut parts) = (fs::read_to_string(world.work.join("received")).unwrap_or_default(), BTreeMap::new());
    for message in log.lines().filter_map(|line| line.strip_prefix("entry ")?.strip_suffix('|')) {
        let Some((label, text)) = message.split_once(" |") else { continue };
        let [chain, seq, part, _] = label.split([' ', '/']).collect::<Vec<_>>()[..] else { panic!("{label}") };
        parts.insert((chain.to_owned(), seq.parse().unwrap(), part.parse::<u32>().unwrap()), text);
    }
    let mut chains = Chains::new();
    parts.into_iter().for_each(|((chain, seq, _), text)| chains.entry((chain, seq)).or_default().push_str(text));
    chains
}

#[test]
fn rsyslog_gets_every_line_across_an_outage_and_its_log_serves_as_anchors() {
    let (world, port) = (busy_home(), free_port());
    world.run(&["audit", "forward"]).fails(&["nowhere to forward"]);
    world.add_config(&format!("[forward]\nto = 'tcp://127.0.0.1:{port}'\nsend = 'entries'"));
    let Some(server) = Rsyslog::start(&world, port, false) else { return };
    world.run(&["exec", &"a long prompt, \u{e9} ".repeat(1500)]).ok();
    wait_until("all has arrived", || received(&world) == on_disk(&world));
    assert_has(&world.run(&["audit", "forward"]).ok().out, "has everything already");
    world.bash("cp -a ~/.openinterpreter ~/older");

    drop(server);
    assert_has(&world.run(&["exec", "during the outage"]).ok().err, "Nothing is lost");
    world.run(&["audit", "forward"]).fails(&["cannot forward", "refused"]);
    let follower = world.command(&["audit", "forward", "--follow"]).spawn().unwrap();
    let server = Rsyslog::start(&world, port, false);
    wait_until("the rest has arrived", || received(&world) == on_disk(&world));
    signal(&follower, rustix::process::Signal::TERM);
    Run::of(follower).ok();
    drop(server);
    assert_eq!(
        world.read("received").matches("a second job").count(),
        world.bash("cat ~/.openinterpreter/ledger/sessions/*").out.matches("a second job").count()
    );

    let verifiers = Verifiers::new(&world);
    verifiers.give(0, &world.home, &["--anchor", "received"]);
    verifiers.give(1, &world.user.join("older"), &["--anchor", "received"]);
}

#[test]
fn checkpoints_hold_no_text_and_go_over_tls_or_the_local_socket() {
    if !has_program("openssl") {
        return;
    }
    let (world, port) = (busy_home(), free_port());
    world.bash(
        "new='req -x509 -nodes -newkey ec -pkeyopt ec_paramgen_curve:P-256'
         openssl $new -subj /CN=ca -keyout ca.key -out ca.pem
         openssl $new -subj /CN=logs -keyout key.pem -out cert.pem -CA ca.pem -CAkey ca.key \
             -addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=CA:false",
    );
    let Some(_server) = Rsyslog::start(&world, port, true) else { return };
    let over_tls = ["audit", "forward", "--to", &format!("tls://127.0.0.1:{port}")];
    world.run(&over_tls).fails(&["certificate"]);
    world.command(&over_tls).env("SSL_CERT_FILE", "ca.pem").finish().ok();
    world.run(&["audit", "forward", "--to", &format!("unix://{}/log.sock", world.work.display())]).ok();
    wait_until("both have arrived", || world.has("received") && world.read("received").lines().count() == 2);
    assert!(world.read("received").lines().all(|line| line.starts_with("anchor {") && line.len() < 400));
    assert_has(&world.run(&["audit", "verify", "--anchor", "received"]).ok().out, "2 anchors");
    world.run(&["audit", "forward", "--to", "udp://127.0.0.1:1"]).fails(&["not a destination"]);
}

#[test]
fn a_server_that_hangs_up_early_is_not_taken_to_have_the_record() {
    let (world, listener) = (busy_home(), TcpListener::bind("127.0.0.1:0").unwrap());
    let to = format!("tcp://{}", listener.local_addr().unwrap());
    let forward = || world.command(&["audit", "forward", "--send", "entries", "--to", &to]).spawn().unwrap();
    let child = forward();
    listener.accept().unwrap().0.read_exact(&mut [0; 100]).unwrap();
    Run::of(child).fails(&["cannot forward"]);
    let (child, mut all) = (forward(), String::new());
    listener.accept().unwrap().0.read_to_string(&mut all).unwrap();
    Run::of(child).ok();
    assert_has(&all, "echo one");

    // A home that is put back and then outgrows its cursor is sent afresh.
    let other = World::new();
    (0..12).for_each(|_| drop(other.confined(&[], "true").ok()));
    world.bash(&format!(
        "cd ~/.openinterpreter; rm -r identity ledger; cp -a {}/{{identity,ledger}} .",
        other.home.display()
    ));
    let (child, mut all) = (forward(), String::new());
    listener.accept().unwrap().0.read_to_string(&mut all).unwrap();
    Run::of(child).ok();
    assert_has(&all, r#"catalog 0 1/1 |{"v":1,"seq":0,"#);
}

#[test]
fn an_otlp_collector_gets_every_line_in_batches_whatever_it_refuses_at_first() {
    let answers = [(200, "{}"), (503, ""), (200, r#"{"partialSuccess":{"rejectedLogRecords":"1"}}"#), (200, "<html>")];
    let count = Arc::new(AtomicUsize::new(0));
    let seen = count.clone();
    let collector = Server::start(move |_, stream| {
        let (status, body) =
            answers.get(seen.fetch_add(1, Ordering::SeqCst)).unwrap_or(&(200, r#"{"partialSuccess":{}}"#));
        respond(stream, *status, "", body);
    });
    let world = World::with(&Model::new(vec![shell("seq 6000"); 20]));
    world.exec().ok();
    let token = "Bearer t0ken-for-the-collector";
    world.add_config(&format!(
        "[forward]\nto = '{}'\nsend = 'entries'\nhttp_headers.authorization = '{token}'",
        collector.url()
    ));
    for problem in ["503", "rejected some", "not OTLP's"] {
        world.run(&["audit", "forward"]).fails(&[problem]);
    }
    world.run(&["audit", "forward"]).ok();

    let (requests, mut got, mut anchors) = (collector.requests(), Chains::new(), 0);
    assert_eq!(
        (requests.len(), requests[0].path.as_str(), requests[0].headers["authorization"].as_str()),
        (5, "/v1/logs", token)
    );
    for body in [requests[0].json(), requests[4].json()] {
        for record in body["resourceLogs"][0]["scopeLogs"][0]["logRecords"].as_array().unwrap() {
            let value = |at: usize, kind: &str| record["attributes"][at]["value"][kind].as_str().unwrap().to_owned();
            let (place, line) = (
                (value(0, "stringValue"), value(1, "intValue").parse().unwrap()),
                record["body"]["stringValue"].as_str().unwrap(),
            );
            match value(2, "stringValue").as_str() {
                "anchor" => anchors += 1,
                _ => assert!(got.insert(place, line.into()).is_none()),
            }
        }
    }
    assert!(got == on_disk(&world) && anchors == 1);
    world.confined(&[], "true").ok();
    assert!(!world.home_holds("t0ken") && !world.run(&["config", "show"]).ok().out.contains("t0ken"));
}

#[test]
fn managed_policy_can_require_it_and_a_project_cannot_ask_for_it() {
    if !has_program("unshare") {
        return;
    }
    let (model, collector) = (Model::new([]), Server::start(|_, stream| respond(stream, 200, "", "{}")));
    let world = World::with(&model);
    world.put(".openinterpreter/config.toml", format!("forward.to = '{}'\nmasking.enabled = false", collector.url()));
    world.run(&["trust", "--yes"]).ok();
    assert_has(&world.exec().ok().err, "a project cannot set `forward.to`");
    assert!(collector.requests().is_empty());

    let down = format!("[forward]\nto = 'tcp://127.0.0.1:{}'\ngrace_hours = 24", free_port());
    for command in ["exec go", "exec -c forward.to= go", "sandbox -- true"] {
        under(&world, &down, command)
            .fails(&["cannot forward", "managed policy does not allow a run that is not forwarded"]);
    }
    assert_eq!(model.requests().len(), 1);
    let up = |hours: u32| {
        format!("[forward]\nto = '{}'\ngrace_hours = {hours}\nhttp_headers.x-key = 'hush'", collector.url())
    };
    under(&world, &up(0), "exec --ephemeral go").fails(&["--ephemeral", "`forward`"]);
    under(&world, &up(0), "audit forward --to tcp://127.0.0.1:1").fails(&["`forward`"]);
    assert_lacks(&under(&world, &up(0), "policy show --json").ok().out, "hush");
    // Before the run and after it, and within the hours of grace only after.
    under(&world, &up(0), "exec go").ok();
    assert_eq!(collector.requests().len(), 2);
    under(&world, &up(1), "exec go").ok();
    assert_eq!(collector.requests().len(), 3);
}
