//! How a model with no tool calling acts: one fenced block, which becomes an ordinary `shell` call.

const FENCE: &str = "```";
const SHELL_LABELS: [&str; 4] =
    if cfg!(windows) { ["powershell", "pwsh", "shell", ""] } else { ["bash", "sh", "shell", ""] };
const PYTHON_LABELS: [&str; 3] = ["python", "python3", "py"];
const JAVASCRIPT_LABELS: [&str; 4] = ["javascript", "js", "node", "nodejs"];

/// The command for the first complete block that can run. One that never closes may be half a command.
pub fn script(reply: &str) -> Option<String> {
    let mut lines = reply.lines();
    loop {
        let opening = lines.find(|line| line.trim_start().starts_with(FENCE))?;
        let (indent, fenced) = opening.split_at(opening.len() - opening.trim_start().len());
        let (fence, label) = fenced.split_at(fenced.len() - fenced.trim_start_matches('`').len());
        let mut body = Vec::new();
        loop {
            match lines.next()? {
                line if line.trim() == fence => break,
                // A block inside a list is indented as a whole, which Python would refuse.
                line => body.push(line.strip_prefix(indent).unwrap_or(line)),
            }
        }
        let (label, code) = (label.trim().to_ascii_lowercase(), body.join("\n"));
        if let Some(command) = command(&label, &code, cfg!(windows)).filter(|_| !code.trim().is_empty()) {
            return Some(command);
        }
    }
}

/// The code is an argument, so that a rule saved by approving it allows that code and no other.
fn command(label: &str, code: &str, powershell: bool) -> Option<String> {
    let is_module = || code.lines().any(|line| ["import ", "export "].iter().any(|word| line.starts_with(word)));
    let (program, flag) = match label {
        _ if SHELL_LABELS.contains(&label) => return Some(code.into()),
        _ if PYTHON_LABELS.contains(&label) => (if powershell { "python -X utf8" } else { "python3" }, "-c "),
        _ if !JAVASCRIPT_LABELS.contains(&label) => return None,
        _ if is_module() => ("node --input-type=module", "--eval="),
        _ => ("node", "--eval="),
    };
    if !powershell {
        return Some(format!("{program} {flag}'{}'", code.replace('\'', r"'\''")));
    }
    // PowerShell drops the double quotes in a program's arguments.
    Some(format!("$OutputEncoding = [Text.UTF8Encoding]::new($false); {} | {program} -", crate::platform::quoted(code)))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn only_a_whole_block_runs() {
        assert_eq!(script("Sure:\r\n```Shell\r\nls\r\nwc\r\n```\r\n```\nrm a\n```").as_deref(), Some("ls\nwc"));
        assert_eq!(script("```json\n{}\n```\n```\npwd\n```").as_deref(), Some("pwd"));
        assert_eq!(script("1. Run:\n   ````\n   a\n   ```\n     b\n   ````").as_deref(), Some("a\n```\n  b"));
        assert_eq!(script("````text\n```\nrm a\n```\n````"), None);
        assert_eq!(script("```bash\nrm -rf /ho"), None);
        assert_eq!(script("```python\nos.remove('a')"), None);
        assert_eq!(script("Use `ls`."), None);
    }

    #[test]
    fn powershell_gets_every_kind_of_quote_doubled() {
        assert!(command("js", "f('a’, \"$b\")", true).unwrap().ends_with("; 'f(''a’’, \"$b\")' | node -"));
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn code_stays_one_word(code in "[a'\"$`\\\\;\n é#]{1,20}") {
            let words = shlex::split(&command("py", &code, false).unwrap()).unwrap();
            prop_assert_eq!(words, ["python3", "-c", &code]);
        }
    }
}
