//! Reads Tesseract's table of words.

#[derive(Debug, PartialEq, Eq)]
pub struct Phrase {
    pub text: String,
    /// Its middle.
    pub x: u32,
    pub y: u32,
}

struct Word<'a> {
    line: Vec<&'a str>,
    left: u32,
    right: u32,
    middle: u32,
    height: u32,
    text: &'a str,
}

/// Words that stand close together on a line. `enlarged` is how many times the image was.
pub fn phrases(table: &str, enlarged: u32) -> Vec<Phrase> {
    let words: Vec<Word<'_>> = table.lines().filter_map(word).collect();
    let follows =
        |a: &Word<'_>, b: &Word<'_>| a.line == b.line && b.left.saturating_sub(a.right) <= a.height.max(b.height);
    let phrase = |run: &[Word<'_>]| Phrase {
        text: run.iter().map(|word| word.text).collect::<Vec<_>>().join(" "),
        x: run[0].left.midpoint(run[run.len() - 1].right) / enlarged,
        y: run[0].middle / enlarged,
    };
    words.chunk_by(follows).map(phrase).collect()
}

fn word(row: &str) -> Option<Word<'_>> {
    let [_, _, block, paragraph, line, _, left, top, width, height, _, text] = *row.split('\t').collect::<Vec<_>>()
    else {
        return None;
    };
    let [left, top, width, height] = [left, top, width, height].map(|it| it.parse::<u16>().ok().map(u32::from));
    let (left, height, text) = (left?, height?, Some(text.trim()).filter(|text| !text.is_empty())?);
    Some(Word {
        line: vec![block, paragraph, line],
        left,
        right: left + width?,
        middle: top? + height / 2,
        height,
        text,
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_gap_parts_two_buttons() {
        let row = |left: u32, text: &str| format!("5\t1\t1\t1\t1\t1\t{left}\t100\t40\t20\t96\t{text}\n");
        let table = [row(0, "Save"), row(50, "as"), row(300, "Quit"), row(400, " ")].concat();
        let found: Vec<_> = phrases(&table, 2).into_iter().map(|it| (it.text, it.x, it.y)).collect();
        assert_eq!(found, [("Save as".into(), 22, 55), ("Quit".into(), 160, 55)]);
    }
}
