//! `docs/commands.md` is made from every `--help`, and so freezes them.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use super::*;

const OPENING: &str = "# Commands

This is every `--help`, as [a test](../tests/it/manual/commands.rs) wrote it. Groups of flags that several commands take
are [at the end](#shared-flags).
";

/// The headings that hold a command's own flags. Any other names a group that commands may share.
const OWN: [&str; 6] = ["Usage", "Commands", "Arguments", "Options", "Example", "Examples"];

pub struct Help {
    /// The words after `interpreter`.
    pub name: String,
    about: String,
    /// Each heading, with all its text.
    sections: Vec<(String, String)>,
}

impl Help {
    /// Of the program and of every command under it.
    pub fn of_all() -> &'static [Self] {
        static ALL: LazyLock<Vec<Help>> = LazyLock::new(|| Help::under(&World::new(), &[]));
        &ALL
    }

    fn under(world: &World, words: &[&str]) -> Vec<Self> {
        let text = world.run(&[words, &["--help"]].concat()).ok().out;
        let headings: Vec<_> = Regex::new(r"(?m)^Usage:|^[A-Z][a-z]+:$").unwrap().find_iter(&text).collect();
        let ends = headings.iter().skip(1).map(|next| next.start()).chain([text.len()]);
        let sections = headings.iter().zip(ends).map(|(heading, end)| {
            let lines: Vec<&str> = text[heading.start()..end].trim_end().lines().map(str::trim_end).collect();
            (heading.as_str().trim_end_matches(':').to_owned(), lines.join("\n"))
        });
        let about = text[..headings[0].start()].trim().into();
        let help = Self { name: words.join(" "), about, sections: sections.collect() };
        let below: Vec<Self> =
            help.commands().iter().flat_map(|name| Self::under(world, &[words, &[name]].concat())).collect();
        [help].into_iter().chain(below).collect()
    }

    fn commands(&self) -> Vec<String> {
        let lists = self.sections.iter().filter(|(heading, _)| heading == "Commands");
        lists.flat_map(|(_, text)| all(r"(?m)^  (\S+)", text)).filter(|name| name != "help").collect()
    }

    /// Whether it can be run as it is, or only through a command under it.
    pub fn runs(&self) -> bool {
        self.commands().is_empty() || !self.sections[0].1.lines().next().unwrap().ends_with(" <COMMAND>")
    }

    pub fn takes(&self, flag: &str) -> bool {
        let lines = self.sections.iter().flat_map(|(_, text)| text.lines());
        lines.filter_map(|line| line.get(6..)?.split(' ').next()).any(|word| word == flag)
    }

    fn render(&self, shared: &BTreeMap<&str, &str>) -> String {
        let (groups, own): (Vec<_>, Vec<_>) = self.sections.iter().partition(|(heading, text)| {
            shared.get(heading.as_str()).is_some_and(|usual| usual.split_whitespace().eq(text.split_whitespace()))
        });
        let help_flag = Regex::new(r"\n\n?  -h, --help[ \n]+Print help.*").unwrap();
        let own = own.iter().filter(|(heading, _)| heading != "Commands" || self.name.is_empty());
        let own: Vec<_> =
            own.map(|(_, text)| help_flag.replace(text, "")).filter(|text| text.as_ref() != "Options:").collect();
        let level = if self.name.contains(' ') { "###" } else { "##" };
        let name = if self.name.is_empty() { "interpreter" } else { &self.name };
        let links: Vec<_> = groups.iter().map(|(it, _)| format!("[{it}](#{}-flags)", it.to_lowercase())).collect();
        let also = if links.is_empty() { String::new() } else { format!(" Shared flags: {}.", links.join(", ")) };
        format!("\n{level} {name}\n\n{}.{also}\n\n```text\n{}\n```\n", self.about, own.join("\n\n"))
    }
}

/// For each heading, its most usual text, if several commands have that.
fn shared(helps: &[Help]) -> BTreeMap<&str, &str> {
    let groups = || helps.iter().flat_map(|help| &help.sections).filter(|(it, _)| !OWN.contains(&it.as_str()));
    let mut counted: Vec<_> = groups().map(|group| (groups().filter(|it| *it == group).count(), group)).collect();
    counted.sort();
    counted.into_iter().filter(|(count, _)| *count > 1).map(|(_, (name, text))| (&**name, &**text)).collect()
}

#[test]
fn the_reference_is_every_help_and_each_argument_is_explained() {
    let helps = Help::of_all();
    let shared = shared(helps);
    let commands: String = helps.iter().map(|help| help.render(&shared)).collect();
    let groups: String =
        shared.iter().map(|(name, text)| format!("\n### {name} flags\n\n```text\n{text}\n```\n")).collect();
    let text = format!("{OPENING}{commands}\n## Shared flags\n{groups}");
    let bare = all(r"(?m)^  ((?:[<\[]\S+|(?:-\w, |    )--\S+(?: <\S+)?)(?:  +\[.*|\n {0,9}\S))", &text);
    assert!(bare.is_empty(), "these need a doc comment: {bare:#?}");
    assert_current("docs/commands.md", &text);
}
