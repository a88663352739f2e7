//! `bundle`: made at one site, and installed at another that has no network and an empty home.

use super::releases::*;
use crate::support::*;

const AIR_GAPPED: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/policy/air-gapped.toml");
const NO_PROVENANCE: &str = "-c releases.require_provenance=false";
const INSTALL: &str = "bundle install site.tar --signer signer.pub";

/// The far site, to which `site.tar` has been carried, and its maker's key apart from it.
fn carried_from(maker: &World, created: Run) -> World {
    let far = World::new();
    far.put("signer.pub", created.ok().out.lines().last().unwrap());
    far.bash(&format!("rmdir ~/.openinterpreter; mkdir ../etc; mv {}/site.tar .", maker.work.display()));
    far
}

/// Runs `script` with only loopback, which is down, and an `/etc` of the site's own.
fn offline(far: &World, script: &str) -> Run {
    let script = format!("mount --bind ../etc /etc; PATH=~/.local/bin:$PATH; {script}");
    far.program("unshare").args(["-rmn", "bash", "-ec", &script]).finish()
}

/// Standard tools check the first binary before it runs.
fn install_offline(far: &World) {
    far.bash(
        r#"tar -xf site.tar bundle.json bundle.json.sig interpreter
        echo "maker $(cat signer.pub)" > signers
        ssh-keygen -Y verify -f signers -I maker -n interpreter-bundle -s bundle.json.sig < bundle.json
        digest=$(sha256sum < interpreter); grep "\"${digest%% *}\"" bundle.json"#,
    );
    offline(
        far,
        &format!("./interpreter {INSTALL} --yes {NO_PROVENANCE}; rm interpreter site.tar; interpreter pin check"),
    )
    .ok();
}

fn release_site() -> Option<Site> {
    Site::installed().filter(|_| has_program("unshare") && has_program("ssh-keygen"))
}

/// A build from source with a stand-in for a model.
fn source_site() -> World {
    let world = World::new();
    world.put("tiny.gguf", "GGUF stand-in weights, which no engine could load");
    world.put(world.home.join("rules/site.rules"), "prefix_rule(pattern=['touch'], decision='forbidden')\n");
    world
}

fn create(world: &World, flags: &[&str]) -> Run {
    world.run(&[&["bundle", "create", "site.tar", "-m", "tiny.gguf"], flags].concat())
}

fn run(world: &World, arguments: &str) -> Run {
    world.run(&arguments.split(' ').collect::<Vec<_>>())
}

#[test]
fn with_no_network_and_an_empty_home_a_bundle_installs_verifies_and_is_pinned() {
    let Some(site) = release_site() else { return };
    site.put("tiny model.gguf", "GGUF stand-in");
    site.put(site.home.join("rules/site.rules"), "prefix_rule(pattern=['touch'], decision='forbidden')\n");
    site.put(site.home.join(".env"), format!("OPENAI_API_KEY={KEY}"));
    site.put("policy.toml", format!("require_pin = true\n{}", site.read(AIR_GAPPED)));
    let arguments = ["bundle", "create", "site.tar", "-m", "tiny model.gguf", "--policy", "policy.toml"];
    let far = carried_from(&site, site.program(site.path()).args(arguments).finish());
    far.bash(&format!("! grep -qe {KEY} -e 'BEGIN OPENSSH PRIVATE KEY-----$' site.tar"));
    install_offline(&far);

    assert_eq!(offline(&far, "interpreter verify --json").ok().json()["version"], "101.0.0");
    assert_eq!(far.read(far.home.join("models/tiny-model.gguf")), "GGUF stand-in");
    offline(&far, "interpreter sandbox -s workspace-write -- mkdir made; test -d made; interpreter audit verify").ok();
    offline(&far, "interpreter sandbox -- touch x").fails(&["forbidden"]);
    offline(&far, "interpreter sandbox --yolo -- true").fails(&["managed policy"]);
    offline(&far, "echo >> ~/.openinterpreter/models/tiny-model.gguf; interpreter exec go").fails(&["model changed"]);
    assert_eq!(catalog(&far, "bundle")[0]["sha256"], catalog(&site, "bundle")[0]["sha256"]);
}

#[test]
fn a_changed_cut_extended_or_foreign_bundle_installs_nothing() {
    let maker = source_site();
    let far = Site(carried_from(&maker, create(&maker, &[])));
    let refused = |parts: &[&str]| {
        run(&far, &format!("{INSTALL} --yes")).fails(parts);
        assert_eq!(far.bash("find ~ -type f").out, "");
    };
    assert_has(&run(&far, "bundle verify site.tar --signer signer.pub").ok().out, "only the bundle's signer");
    let places = [
        ("\"created\"", "does not match its signature"),
        ("-----BEGIN SSH SIGNATURE-----\n", "sign"),
        ("prefix_rule(", "home/rules/site.rules does not match"),
        ("\x7fELF", "interpreter does not match"),
        ("GGUF stand-in weights", "model/tiny.gguf does not match"),
    ];
    for (marker, part) in places {
        far.with_flipped_byte("site.tar", marker, || refused(&[part]));
    }
    far.bash("cp site.tar whole; tar -rf site.tar signer.pub");
    refused(&["more than its signed index"]);
    far.bash("head -c 99999 whole > site.tar");
    refused(&["Copy it again"]);
    far.bash("echo text > site.tar");
    refused(&["not a bundle"]);
    far.bash("mv whole site.tar");
    run(&far, INSTALL).fails(&["not confirmed"]);
    run(&far, &format!("{INSTALL} --yes -c releases.require_provenance=true")).fails(&["has no proofs"]);
    far.bash(&format!("cp {}/identity/agent.pub signer.pub", maker.home.display()));
    refused(&["is signed by SHA256:"]);
}

#[test]
fn what_is_already_at_the_site_is_kept() {
    let maker = source_site();
    let far = carried_from(&maker, create(&maker, &[]));
    far.put("theirs/interpreter", "upstream's");
    run(&far, &format!("{INSTALL} --yes --dir theirs")).fails(&["not put there", "--dir"]);
    if has_program("unshare") {
        under(&far, "require_record = true", &format!("$I {INSTALL} --yes")).fails(&["no bundle replaces it"]);
    }
    far.put(far.home.join("AGENTS.md"), "mine");
    far.put(far.home.join("rules/site.rules"), "# mine too");
    for _ in 0..2 {
        run(&far, &format!("{INSTALL} --yes")).ok();
        far.bash("~/.local/bin/interpreter pin check");
    }
    assert_eq!(far.bash("cd ~/.openinterpreter/replaced/*; cat AGENTS.md rules/site.rules").out, "mine# mine too");
}

#[test]
fn an_older_bundle_does_not_replace_a_newer_install() {
    let Some(site) = Site::installed() else { return };
    site.put("signer.pub", site.i("bundle create site.tar").ok().out.lines().last().unwrap());
    site.small_release("102.0.0");
    site.install("102.0.0");
    run(&site, &format!("{INSTALL} --yes --dir bin")).fails(&["older than the installed 102.0.0"]);
}

#[test]
fn a_bundle_is_held_to_the_keys_of_the_install_that_it_replaces_and_of_the_policy_that_it_carries() {
    let Some(site) = Site::installed() else { return };
    site.put("policy.toml", format!("[releases]\nkeys = ['{}']", site.make_key("other")));
    site.i("bundle create site.tar --policy policy.toml").fails(&["unknown key", "the site's policy"]);
    site.put("signer.pub", site.i("bundle create site.tar").ok().out.lines().last().unwrap());
    site.small_release("100.0.0");
    site.install("100.0.0");
    let install = || run(&site, &format!("{INSTALL} --yes --dir bin"));
    site.rotate(PROOFS, "key", "other", "key");
    install().fails(&["has been retired"]);
    site.bash(&format!("rm {PROOFS}/rotation-*; cp other.pub {PROOFS}/trusted.pub"));
    install().fails(&["unknown key"]);
    site.bash(&format!("cp key.pub {PROOFS}/trusted.pub"));
    install().ok();
}

#[test]
fn a_credential_a_drifted_install_or_a_bad_policy_is_not_bundled() {
    let world = source_site();
    world.put("typo.toml", "require_pins = true");
    create(&world, &["--policy", "typo.toml"]).fails(&["require_pins"]);
    create(&world, &["-c", "model_instructions_file=typo.toml"]).fails(&["no place at the other site"]);
    world.put(world.home.join("AGENTS.md"), format!("See {}/notes.", world.home.display()));
    create(&world, &[]).fails(&["names this home"]);
    world.put(world.home.join("AGENTS.md"), "");
    world.add_config("[model_providers.mine]\nexperimental_bearer_token = 'hunter2'");
    assert_lacks(&create(&world, &[]).fails(&["experimental_bearer_token", "credential"]).err, "hunter2");
    run(&world, "pin -m tiny.gguf").ok();
    world.bash("rm ~/.openinterpreter/config.toml");
    create(&world, &[]).fails(&["config removed"]);
    assert!(!world.has("site.tar"));
}

#[test]
fn any_ssh_key_can_sign_even_with_a_passphrase() {
    if !has_program("ssh-keygen") {
        return;
    }
    let world = source_site();
    world.bash(
        "ssh-keygen -q -t ecdsa -a 1 -N 'open sesame' -f mine; printf 'open sesame\r\n' > right; echo no > wrong",
    );
    create(&world, &["--key", "mine", "--passphrase-file", "wrong"]).fails(&["does not open"]);
    create(&world, &["--key", "mine", "--passphrase-file", "right"]).ok();
    run(&world, "bundle verify site.tar --signer mine.pub").ok();
    create(&world, &[]).fails(&["already exists"]);
}
