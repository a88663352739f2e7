//! The variables that a command starts with.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::path::Path;

use wildmatch::WildMatch;

use super::policy::{Network, Policy};
use super::protected::Secrets;
use crate::config::settings::{Filter, Inherit};
use crate::config::{Config, secrets};
use crate::error::Result;

pub type Variables = Vec<(OsString, OsString)>;

const CORE: &[&str] = &[
    "PATH",
    "SHELL",
    "HOME",
    "USER",
    "LOGNAME",
    "LANG",
    "LC_*",
    "TMPDIR",
    "TEMP",
    "TMP",
    "PATHEXT",
    "SYSTEMROOT",
    "USERPROFILE",
];

/// Nobody is there to answer, so whatever would wait must finish or fail at once.
const UNATTENDED: &[(&str, &str)] = &[
    ("PAGER", "cat"),
    ("GIT_PAGER", "cat"),
    ("GH_PAGER", "cat"),
    ("MANPAGER", "cat"),
    ("EDITOR", "true"),
    ("VISUAL", "true"),
    ("GIT_EDITOR", "true"),
    ("GIT_SEQUENCE_EDITOR", "true"),
    ("GIT_TERMINAL_PROMPT", "0"),
    ("TERM", "dumb"),
    ("NO_COLOR", "1"),
];

/// Caches that tools would otherwise keep in the read-only home.
const CACHES: [&str; 4] = ["npm_config_cache", "PIP_CACHE_DIR", "UV_CACHE_DIR", "GOCACHE"];
const PROXY_VARIABLES: [&str; 3] = ["HTTP_PROXY", "HTTPS_PROXY", "ALL_PROXY"];
/// A variable with this value is given a folder among the sandbox's temporary files. No real value holds a NUL.
pub const IN_TEMP: &str = "\0temp";

/// What depends on the sandbox as it is at launch.
pub fn for_launch(base: Variables, policy: &Policy, temp: &Path, proxy: &str) -> Variables {
    let mut variables: BTreeMap<OsString, OsString> = base.into_iter().collect();
    for (name, value) in variables.iter_mut().filter(|(_, value)| *value == IN_TEMP) {
        *value = temp.join(".cache").join(name).into();
    }
    if !policy.is_full_access() {
        variables.retain(|name, _| name != "TMP" && name != "TEMP");
        variables.insert("TMPDIR".into(), temp.into());
        for name in CACHES {
            variables.entry(name.into()).or_insert_with(|| temp.join(".cache").join(name).into());
        }
    }
    let mut set_both_cases = |name: &str, value: &str| {
        variables.extend([name.to_owned(), name.to_lowercase()].map(|name| (name.into(), value.into())))
    };
    if policy.network == Network::Proxied {
        PROXY_VARIABLES.iter().for_each(|name| set_both_cases(name, &format!("http://{proxy}")));
        // A command's own servers are reached directly, unless the owner has allowed that name outside.
        let own: Vec<&str> =
            ["localhost", "127.0.0.1", "::1"].into_iter().filter(|name| !policy.hosts.names(name)).collect();
        set_both_cases("NO_PROXY", &own.join(","));
    } else if policy.network == Network::Off {
        variables.insert("CODEX_SANDBOX_NETWORK_DISABLED".into(), "1".into());
    }
    variables.into_iter().collect()
}

pub fn environment(config: &Config, policy: &Policy, session: &str) -> Result<Variables> {
    let rules = &config.settings.shell_environment_policy;
    let filtered = |wanted| rules.filters.iter().filter(move |(_, filter)| **filter == wanted).map(|(glob, _)| glob);
    let excluded = Globs::new(rules.exclude.iter().chain(filtered(Filter::Exclude)));
    let only = Globs::new(rules.include_only.iter().chain(filtered(Filter::Include)));
    let (core, passed) = (Globs::new(CORE), Globs::new(&rules.pass));
    let secret_names = Globs::new(Secrets::built_in()?.variables);
    let hide_secrets = !rules.ignore_default_excludes.unwrap_or(policy.is_full_access());
    let model_keys = secrets::key_variables(&config.settings);

    let inherits = |name: &str, value: &str| {
        let inherited = rules.inherit == Inherit::All || (rules.inherit == Inherit::Core && core.matches(name));
        let looks_secret =
            secret_names.matches(name) || secrets::url_login(value).is_some_and(|login| login.contains(':'));
        let withheld = model_keys.iter().any(|key| key == name) || (hide_secrets && looks_secret);
        passed.matches(name) || (inherited && !withheld && !excluded.matches(name))
    };
    let mut variables: BTreeMap<OsString, OsString> = std::env::vars_os()
        .filter(|(name, value)| inherits(&name.to_string_lossy(), &value.to_string_lossy()))
        .collect();
    variables.extend(UNATTENDED.iter().map(|(name, value)| (name.into(), value.into())));
    variables.extend(rules.set.iter().map(|(name, value)| (name.into(), value.into())));
    if !only.0.is_empty() {
        variables.retain(|name, _| only.matches(&name.to_string_lossy()));
    }
    variables.insert("CODEX_THREAD_ID".into(), session.into());
    Ok(variables.into_iter().collect())
}

struct Globs(Vec<WildMatch>);

impl Globs {
    fn new(patterns: impl IntoIterator<Item = impl AsRef<str>>) -> Self {
        Self(patterns.into_iter().map(|pattern| WildMatch::new_case_insensitive(pattern.as_ref())).collect())
    }

    fn matches(&self, name: &str) -> bool {
        self.0.iter().any(|glob| glob.matches(name))
    }
}
