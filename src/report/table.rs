//! An aligned table for the terminal. It makes every cell printable, so callers may pass text from a server or a file.

use anstyle::Style;
use unicode_width::UnicodeWidthStr;

use super::style::{DIM, PLAIN, paint, printable};

const GAP: &str = "  ";

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Align {
    Left,
    Right,
}

#[derive(Clone)]
pub struct Cell {
    text: String,
    style: Style,
}

impl Cell {
    pub fn styled(style: Style, text: impl AsRef<str>) -> Self {
        Self { text: printable(text.as_ref()), style }
    }
}

impl<T: AsRef<str>> From<T> for Cell {
    fn from(text: T) -> Self {
        Self::styled(PLAIN, text)
    }
}

pub struct Table {
    aligns: Vec<Align>,
    rows: Vec<Vec<Cell>>,
}

impl Table {
    /// If every heading is empty, there is no line for them.
    pub fn new<T: AsRef<str>>(columns: impl IntoIterator<Item = (T, Align)>) -> Self {
        let (headings, aligns): (Vec<_>, _) =
            columns.into_iter().map(|(heading, align)| (Cell::styled(DIM, heading), align)).unzip();
        let has_headings = headings.iter().any(|heading| !heading.text.is_empty());
        Self { aligns, rows: if has_headings { vec![headings] } else { Vec::new() } }
    }

    /// A row may have fewer cells than there are columns.
    pub fn row<T: Into<Cell>>(&mut self, cells: impl IntoIterator<Item = T>) {
        self.rows.push(cells.into_iter().map(Into::into).collect());
    }

    /// The width of its widest line, in terminal columns.
    pub fn width(&self) -> usize {
        self.widths().iter().map(|width| width + GAP.len()).sum::<usize>().saturating_sub(GAP.len())
    }

    /// Each line starts with `indent` spaces and ends with a newline.
    pub fn render(&self, indent: usize) -> String {
        let widths = self.widths();
        let mut text = String::new();
        for row in &self.rows {
            let mut line = " ".repeat(indent);
            for ((cell, width), align) in row.iter().zip(&widths).zip(&self.aligns) {
                let padding = " ".repeat(width - cell.text.width());
                let painted = if cell.text.is_empty() { String::new() } else { paint(cell.style, &cell.text) };
                match align {
                    Align::Left => line.extend([&painted, &padding, GAP]),
                    Align::Right => line.extend([&padding, &painted, GAP]),
                }
            }
            text.extend([line.trim_end(), "\n"]);
        }
        text
    }

    fn widths(&self) -> Vec<usize> {
        let widest =
            |column| self.rows.iter().filter_map(|row| row.get(column)).map(|cell: &Cell| cell.text.width()).max();
        (0..self.aligns.len()).map(|column| widest(column).unwrap_or(0)).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn columns_align_by_their_width_on_screen() {
        let mut table = Table::new([("stage", Align::Left), ("requests", Align::Right)]);
        table.row(["日本語", "7"]);
        table.row(["a\x1bb", "4,810"]);
        table.row(["short"]);
        let text = anstream::adapter::strip_str(&table.render(1)).to_string();
        assert_eq!(text, " stage   requests\n 日本語         7\n a�b        4,810\n short\n");
        assert_eq!(table.width(), 16);
    }
}
