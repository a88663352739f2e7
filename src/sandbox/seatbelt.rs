//! Turns a policy into a Seatbelt profile for macOS. The last rule that matches decides.
//!
//! Paths are passed as parameters, so no file name is ever read as part of the profile.

use std::collections::BTreeSet;
use std::ffi::OsString;
use std::fmt::Write;
use std::path::{Path, PathBuf};

use super::policy::{Network, Policy};
use super::protected::Protection;
use crate::config::settings::Access;
use crate::paths;
use crate::paths::real_path;

const BASE: &str = include_str!("../../policy/seatbelt.sb");
/// Disks and other people's terminals stay out of reach, as in the `/dev` that Linux gets.
const DEVICES: &str = r#"(deny file-read* file-write* (subpath "/dev"))
(allow file-read* (literal "/") (literal "/dev") (literal "/dev/autofs_nowait"))
(allow file-read* file-write* (regex #"^/dev/(null|zero|u?random|ptmx|tty|dtracehelper|stdin|stdout|stderr|fd(/[0-9]+)?)$")
    (require-all (regex #"^/dev/ttys[0-9]+$") (extension "com.apple.sandbox.pty")))
(allow system-socket (socket-domain AF_UNIX))
"#;
/// What checking a server's certificate asks of the system.
const CERTIFICATES: &str = r#"(allow mach-lookup (global-name "com.apple.trustd.agent") (global-name "com.apple.ocspd"))
"#;
/// What Metal needs to compute on Apple's own GPUs. It gives no access to the screen.
const METAL: &str = r#"(allow iokit-open (iokit-user-client-class "AGXDeviceUserClient" "IOSurfaceRootUserClient"))
(allow iokit-get-properties)
(allow mach-lookup (global-name "com.apple.MTLCompilerService") (xpc-service-name "com.apple.MTLCompilerService"))
"#;
const OPEN_NETWORK: &str = r#"(allow network-outbound (remote ip "*:*") (remote unix-socket (path-literal "/private/var/run/mDNSResponder")))
(allow network-bind network-inbound (local ip "*:*"))
(allow system-socket)
(allow mach-lookup (global-name "com.apple.SystemConfiguration.configd") (global-name "com.apple.SystemConfiguration.DNSConfiguration")
    (global-name "com.apple.networkd") (global-name "com.apple.dnssd.service"))
"#;

enum Place {
    Below(PathBuf),
    Matching(String),
}

#[derive(Default)]
pub struct Profile {
    /// Each with whether it may be read and written. `None` leaves reading as it was.
    files: Vec<(Place, Option<bool>, bool)>,
    /// Cannot be renamed or removed, which would give what is below them another name.
    pinned: BTreeSet<PathBuf>,
    sockets: Vec<PathBuf>,
    network: String,
    gpu: bool,
}

impl Profile {
    pub fn for_commands(policy: &Policy, temp: &Path, proxy_port: Option<u16>) -> Self {
        let mut profile = Self::default();
        for (path, entry) in &policy.access {
            profile.set(path, entry.access);
            profile.pin(path);
        }
        for glob in &policy.denied_globs {
            profile.files.push((Place::Matching(glob.as_regex()), Some(false), false));
            glob.matches(policy.glob_depth).iter().for_each(|path| profile.pin(path));
        }
        for entry in &policy.protected {
            let read = (entry.protection == Protection::Hidden).then_some(false);
            profile.files.push((Place::Below(real_path(&entry.path)), read, false));
            profile.pin(&entry.path);
        }
        policy.readable.iter().for_each(|path| profile.set(&real_path(path), Access::Read));
        profile.set(temp, Access::Write);
        profile.pin(temp);

        let everywhere = policy.is_full_access() && policy.network == Network::Open;
        profile.sockets = policy.unix_sockets.iter().map(|path| real_path(path)).collect();
        profile.sockets.push(if everywhere { "/".into() } else { temp.to_owned() });
        profile.network = match (policy.network, proxy_port) {
            (Network::Open, _) => [OPEN_NETWORK, CERTIFICATES].concat(),
            (Network::Proxied, Some(port)) => {
                format!("(allow network-outbound (remote ip \"localhost:{port}\"))\n{CERTIFICATES}")
            }
            _ => String::new(),
        };
        profile
    }

    /// The inference worker has no network, and writes only its cache.
    pub fn for_worker(policy: &Policy, model: &Path, cache: &Path, gpu: bool) -> Self {
        let mut profile = Self { gpu, ..Self::default() };
        profile.set("/".as_ref(), Access::Read);
        let hidden = policy.protected.iter().filter(|entry| entry.protection == Protection::Hidden);
        hidden.for_each(|entry| profile.set(&real_path(&entry.path), Access::Deny));
        profile.set(model, Access::Read);
        profile.set(cache, Access::Write);
        profile
    }

    fn set(&mut self, path: &Path, access: Access) {
        self.files.push((Place::Below(path.to_owned()), Some(access != Access::Deny), access == Access::Write));
    }

    fn pin(&mut self, path: &Path) {
        let trail = paths::follow(path);
        // Otherwise a folder could be filled elsewhere and then moved into a missing parent's place.
        self.pinned.extend(trail.passed.into_iter().chain(trail.real.ancestors().map(Path::to_owned)));
    }

    /// For `sandbox-exec`. `keeper` is this program's file, which must be able to start.
    pub fn arguments(&self, keeper: &Path) -> Vec<OsString> {
        let (mut text, mut arguments) = (BASE.to_owned(), Vec::<OsString>::new());
        let mut filter = |kind: &str, value: OsString| {
            let name = format!("P{}", arguments.len());
            arguments.push([format!("-D{name}=").into(), value].into_iter().collect());
            format!("({kind} (param \"{name}\"))")
        };
        let verb = |allowed: bool| if allowed { "allow" } else { "deny" };
        let mut passable: BTreeSet<&Path> = ["/etc", "/tmp", "/var"].map(Path::new).into();
        for (place, read, write) in &self.files {
            let filter = match place {
                Place::Below(path) => {
                    passable.extend(path.ancestors().filter(|_| *read == Some(true)));
                    filter("subpath", path.into())
                }
                Place::Matching(pattern) => filter("regex", pattern.into()),
            };
            let _ = read.map(|read| writeln!(text, "({} file-read* {filter})", verb(read)));
            let _ = writeln!(text, "({0} file-write* {filter})\n({0} file-link {filter})", verb(*write));
        }
        let _ = writeln!(text, "(allow file-read* {})", filter("literal", keeper.into()));
        // Resolving a path looks at each folder on the way, hidden ones too.
        for folder in passable.into_iter().chain(keeper.ancestors()) {
            let _ = writeln!(text, "(allow file-read-metadata {})", filter("literal", folder.into()));
        }
        for path in &self.pinned {
            let _ = writeln!(text, "(deny file-write-unlink {})", filter("literal", path.into()));
        }
        for path in &self.sockets {
            let below = filter("subpath", path.into());
            let _ = writeln!(text, "(allow network-outbound (remote unix-socket {below}))");
            let _ = writeln!(text, "(allow network-bind network-inbound (local unix-socket {below}))");
        }
        let gpu = if self.gpu { METAL } else { "" };
        arguments.extend(["-p".into(), [&text, DEVICES, gpu, &self.network].concat().into(), "--".into()]);
        arguments
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::config::{Config, Overrides};
    use crate::home::Home;
    use crate::os::Canonical;

    /// Reads the generated rules as Seatbelt would: the last that matches decides.
    fn allows(arguments: &[OsString], operation: &str, path: &Path) -> Option<bool> {
        let arguments: Vec<&str> = arguments.iter().map(|argument| argument.to_str().unwrap()).collect();
        let rule = regex::Regex::new(r#"^\((allow|deny) (\S+) \((\w+) \(param "(P\d+)"\)\)\)$"#).unwrap();
        let mut rules = arguments[arguments.len() - 2].lines().rev().filter_map(|line| rule.captures(line));
        let found = rules.find(|rule| {
            let value = arguments.iter().find_map(|word| word.strip_prefix(&format!("-D{}=", &rule[4]))).unwrap();
            &rule[2] == operation
                && match &rule[3] {
                    "subpath" => path.starts_with(value),
                    "literal" => path == Path::new(value),
                    _ => regex::Regex::new(value).unwrap().is_match(path.to_str().unwrap()),
                }
        });
        found.map(|rule| &rule[1] == "allow")
    }

    #[test]
    fn the_profile_gives_the_policys_verdict_on_every_path() {
        let folder = tempfile::tempdir().unwrap();
        let top = folder.path().canonical().unwrap();
        let (work, home) = (top.join("a \")(allow default"), top.join("a \")(allow default/home"));
        for path in [work.join(".git/hooks"), work.join("docs"), home.join("skills"), top.join("elsewhere")] {
            std::fs::create_dir_all(path).unwrap();
        }
        std::os::unix::fs::symlink(top.join("elsewhere"), work.join(".agents")).unwrap();
        let profile =
            r#"permissions.p={extends=":workspace",filesystem={":workspace_roots"={"**/*.env"="deny",docs="read"}}}"#;
        let names =
            ["a", "docs/a", "x/y.env", "x/yenv", ".git/index", ".git/hooks/x", ".git/config", ".openinterpreter/x"];
        let names =
            names.into_iter().chain([".agents/x", "home/identity/agent", "home/skills/x", "../x", "/etc/codex/x"]);
        for choice in [":read-only", ":workspace", ":danger-full-access", "p"] {
            let assignments = vec![profile.into(), format!("default_permissions='{choice}'")];
            let overrides = Overrides { cwd: Some(work.clone()), assignments, ..Overrides::default() };
            let policy =
                Policy::new(&Config::load(Home::at(home.clone()), &overrides).unwrap(), Default::default()).unwrap();
            let temp = home.join("run/1/tmp");
            let arguments = Profile::for_commands(&policy, &temp, None).arguments("/bin/keeper".as_ref());
            let text = arguments[arguments.len() - 2].to_str().unwrap();
            assert!(!text.contains("allow default") && text.matches('(').count() == text.matches(')').count());
            assert_eq!(text.contains("remote ip"), choice == ":danger-full-access");
            for path in names.clone().map(|name| real_path(&work.join(name))) {
                let found = ["file-read*", "file-write*"].map(|operation| allows(&arguments, operation, &path));
                let expected = [policy.refuse_read(&path), policy.refuse_write(&path)].map(|no| Some(no.is_none()));
                assert_eq!(found, expected, "{path:?} under {choice}");
            }
            assert_eq!(allows(&arguments, "file-write*", &temp.join("x")), Some(true));
            for (name, pinned) in [(".git", Some(false)), (".agents", Some(false)), ("a", None)] {
                assert_eq!(allows(&arguments, "file-write-unlink", &work.join(name)), pinned, "{name}");
            }

            let (model, cache) = (home.join("models/m.gguf"), home.join("cache/engine"));
            let worker = Profile::for_worker(&policy, &model, &cache, false).arguments("/bin/keeper".as_ref());
            let verdicts = |path: &Path| ["file-read*", "file-write*"].map(|verb| allows(&worker, verb, path).unwrap());
            let expected = [[true, false], [true, true], [false, false], [true, false]];
            assert_eq!([&model, &cache, &home.join("identity"), &work].map(|path| verdicts(path)), expected);
        }
    }
}
