//! `docs/settings.md` is made from the config's schema, which is made from the types that read it.

use super::*;

const OPENING: &str = "# Settings

This is every key of `config.toml`, as [a test](../tests/it/manual/settings.rs) wrote it from
[the schema](schemas/config.json). [Configuration](configuration.md) says where the files are. A size is written as a
number of bytes.
";

struct Schema(Value);

impl Schema {
    /// The forms that a value can take, with references followed and without null.
    fn forms<'a>(&'a self, node: &'a Value) -> Vec<&'a Value> {
        if let Some(reference) = node["$ref"].as_str().filter(|it| *it != "#") {
            return self.forms(self.0.pointer(&reference[1..]).unwrap());
        }
        match node["anyOf"].as_array().or(node["oneOf"].as_array()) {
            Some(forms) => forms.iter().filter(|it| it["type"] != "null").flat_map(|it| self.forms(it)).collect(),
            None => vec![node],
        }
    }

    /// If a key holds a table with fixed keys, or several such, that table's header and schema.
    fn table<'a>(&'a self, path: &str, node: &'a Value) -> Option<(String, &'a Value)> {
        let only = |node| Some(self.forms(node)).filter(|forms| forms.len() == 1).map(|forms| forms[0]);
        let form = only(node)?;
        let ways = [
            (format!("[{path}]"), form),
            (format!("[{path}.NAME]"), &form["additionalProperties"]),
            (format!("[[{path}]]"), &form["items"]),
        ];
        ways.into_iter()
            .find_map(|(header, inner)| Some((header, only(inner).filter(|it| it["properties"].is_object())?)))
    }

    fn values(&self, node: &Value) -> String {
        let mut words = Vec::new();
        for form in self.forms(node) {
            let named = form["enum"].as_array().into_iter().flatten().chain(form.get("const"));
            let names: Vec<String> = named.filter_map(Value::as_str).map(|name| format!("`{name}`")).collect();
            let kind = form["type"].as_str().or(form["type"][0].as_str()).unwrap();
            let kind = [("array", "list"), ("object", "table")].iter().find(|it| it.0 == kind).map_or(kind, |it| it.1);
            words.extend(if names.is_empty() { vec![kind.to_owned()] } else { names });
        }
        words.join(", ")
    }

    /// One table of keys, and then a section for each table inside it.
    fn render(&self, path: &str, table: &Value) -> String {
        let (mut rows, mut below) = (String::new(), String::new());
        for (key, node) in table["properties"].as_object().unwrap() {
            let path = format!("{path}.{key}").trim_start_matches('.').to_owned();
            let meaning = meaning(node).unwrap_or_else(|| panic!("`{path}` needs a doc comment"));
            if let Some((header, inner)) = self.table(&path, node) {
                let keys = self.render(header.trim_matches(['[', ']']), inner);
                below += &format!("\n## `{header}`\n\n{meaning}\n{keys}");
                continue;
            }
            let is_required = table["required"].as_array().is_some_and(|keys| keys.contains(&key.as_str().into()));
            let default = if is_required { "Required".into() } else { default(key, &node["default"]) };
            rows += &format!("| `{key}` | {} | {default} | {meaning} |\n", self.values(node));
        }
        let head = if rows.is_empty() { "" } else { "\n| Key | Value | Default | Meaning |\n|---|---|---|---|\n" };
        format!("{head}{rows}{below}")
    }
}

/// A doc comment names a page as `docs/NAME.md`, which reads well in an editor too.
fn meaning(node: &Value) -> Option<String> {
    let link = |found: &regex::Captures| {
        let title = all(r"^# (.*)", &page(&format!("docs/{}", &found[2]))).remove(0);
        format!("[{title}]({})", &found[1])
    };
    let text = node["description"].as_str()?.replace('\n', " ");
    Some(Regex::new(r"docs/(([\w-]+\.md)(#[\w-]+)?)").unwrap().replace_all(&text, link).into())
}

fn default(key: &str, value: &Value) -> String {
    let bytes = value.as_u64().filter(|bytes| key.ends_with("bytes") && *bytes > 0);
    let in_unit = |(shift, unit): (u32, &str)| {
        bytes.filter(|bytes| bytes.trailing_zeros() >= shift).map(|bytes| format!("{} {unit}", bytes >> shift))
    };
    let text = value.to_string().replace("\",\"", "\", \"");
    let plain = if ["null", "[]", "{}", "\"\""].contains(&&*text) { String::new() } else { format!("`{text}`") };
    [(30, "GiB"), (20, "MiB"), (10, "KiB")].into_iter().find_map(in_unit).unwrap_or(plain)
}

#[test]
fn the_reference_is_the_schema_and_each_key_is_explained() {
    let schema = Schema(World::new().run(&["config", "schema"]).ok().json());
    assert_current("docs/settings.md", &format!("{OPENING}{}", schema.render("", &schema.0)));
}

#[test]
fn every_key_of_managed_policy_is_in_the_manual() {
    if !has_program("unshare") {
        return;
    }
    let (world, manual) = (World::new(), page("docs/policy.md"));
    let shown = crate::managed::under(&world, "", "policy show --json").ok().json();
    let keys = shown["managed"].as_object().unwrap().keys().filter(|key| *key != "file");
    let section = manual.split_once("## Managed policy").unwrap().1;
    keys.for_each(|key| assert_has(section, &format!("`{key}")));
}
