//! One notation for plain text, LaTeX and HTML, with the way back to the original.

use std::ops::Range;

use unicode_normalization::char::decompose_compatible;

/// Opens a superscript.
pub const SUPER: char = '\u{1}';
/// Opens a subscript.
pub const SUB: char = '\u{2}';
/// Opens a radicand, or a fraction or either of its parts.
pub const OPEN: char = '\u{3}';
/// Ends any of the three.
pub const CLOSE: char = '\u{4}';
/// Stands for markup of unknown meaning.
pub const UNKNOWN: char = '\u{5}';
/// What lies beyond either end of the text.
pub const EDGE: char = '\0';

const SUPERSCRIPTS: &str = "⁰¹²³⁴⁵⁶⁷⁸⁹⁺⁻";
const SUBSCRIPTS: &str = "₀₁₂₃₄₅₆₇₈₉";
const TAGS: [&str; 16] = [
    "sup", "sub", "img", "i", "b", "u", "em", "strong", "span", "font", "br", "p", "div", "table",
    "tr", "td",
];
const LONGEST_TAG: usize = 300;

#[derive(Debug)]
struct Glyph {
    char: char,
    /// Whether white space comes before it.
    spaced: bool,
    origin: Range<usize>,
}

/// A text without markup and white space.
#[derive(Debug, Default)]
pub struct Plain {
    glyphs: Vec<Glyph>,
}

impl Plain {
    /// Strips `chars`.
    pub fn new(chars: &[char]) -> Self {
        let mut reader = Reader { chars, ..Reader::default() };
        while reader.token.end < chars.len() {
            reader.step();
        }
        reader.plain
    }

    /// The number of glyphs.
    pub fn len(&self) -> usize {
        self.glyphs.len()
    }

    /// The glyph at `index`, or [`EDGE`].
    pub fn at(&self, index: usize) -> char {
        self.glyphs.get(index).map_or(EDGE, |glyph| glyph.char)
    }

    /// The glyph `distance` places before `index`, or [`EDGE`].
    pub fn before(&self, index: usize, distance: usize) -> char {
        index.checked_sub(distance).map_or(EDGE, |index| self.at(index))
    }

    /// Whether white space came before the glyph at `index`.
    pub fn spaced(&self, index: usize) -> bool {
        self.glyphs.get(index).is_none_or(|glyph| glyph.spaced)
    }

    /// Whether `word` starts at `index`.
    pub fn has(&self, index: usize, word: &str) -> bool {
        word.chars().zip(index..).all(|(char, index)| self.at(index) == char)
    }

    /// The end of the first of `words` that starts at `index`.
    pub fn skip(&self, index: usize, words: &[&str]) -> Option<usize> {
        words.iter().find(|word| self.has(index, word)).map(|word| index + word.chars().count())
    }

    /// Whether one of `words` ends just before `index`.
    pub fn follows(&self, index: usize, words: &[&str]) -> bool {
        words.iter().any(|word| {
            word.chars().rev().zip(1..).all(|(char, back)| self.before(index, back) == char)
        })
    }

    /// Turns the glyphs in `range` into mere separators.
    pub fn blank(&mut self, range: Range<usize>) {
        self.glyphs[range].iter_mut().for_each(|glyph| glyph.char = ';');
    }

    /// The glyphs that come from the characters in `span`, with the ends of the groups that they open.
    pub fn range_of(&self, span: Range<usize>) -> Range<usize> {
        let start = self.glyphs.partition_point(|glyph| glyph.origin.end <= span.start);
        let mut end = self.glyphs.partition_point(|glyph| glyph.origin.start < span.end).max(start);
        let count = |marks: &[char]| {
            self.glyphs[start..end].iter().filter(|glyph| marks.contains(&glyph.char)).count()
        };
        for _ in count(&[CLOSE])..count(&[SUPER, SUB, OPEN]) {
            end += usize::from(self.at(end) == CLOSE);
        }
        start..end
    }

    /// The characters that the glyphs in `range`, which is not empty, come from.
    pub fn origin_of(&self, range: &Range<usize>) -> Range<usize> {
        self.glyphs[range.start].origin.start..self.glyphs[range.end - 1].origin.end
    }
}

/// Whether `char` can be part of a symbol or of a unit's abbreviation.
pub fn is_letter(char: char) -> bool {
    char.is_ascii_alphabetic() || ('Α'..='ω').contains(&char)
}

/// What a LaTeX argument is to the command that takes it.
#[derive(Clone, Copy, PartialEq)]
enum Argument {
    Script,
    Radicand,
    Numerator,
    Denominator,
}

#[derive(Default)]
struct Reader<'a> {
    chars: &'a [char],
    plain: Plain,
    /// The characters being read.
    token: Range<usize>,
    spaced: bool,
    /// The argument that the next token or brace group supplies.
    expected: Option<Argument>,
    /// The open braces.
    groups: Vec<Option<Argument>>,
}

impl Reader<'_> {
    fn step(&mut self) {
        self.token = self.token.end..self.token.end + 1;
        let (char, next) = (self.chars[self.token.start], self.peek());
        let previous = self.token.start.checked_sub(1).map_or(EDGE, |index| self.chars[index]);
        match char {
            '$' => {}
            '{' => self.groups.push(self.expected.take()),
            '}' => {
                let argument = self.groups.pop().flatten();
                self.close(argument);
            }
            '^' => self.open(SUPER, Argument::Script),
            '_' if previous != '_' && next != '_' && self.follows_a_base() => {
                self.open(SUB, Argument::Script)
            }
            '~' if previous == '{' => self.spaced = true,
            '\\' => self.command(),
            '<' if self.tag().is_some() => {}
            '&' if self.character_reference().is_some() => {}
            _ if SUPERSCRIPTS.contains(char) => self.script(SUPER, SUPERSCRIPTS),
            _ if SUBSCRIPTS.contains(char) => self.script(SUB, SUBSCRIPTS),
            // Outside TeX, people write 10^-11 and mean all of it.
            '-' | '−' | '0'..='9'
                if self.expected == Some(Argument::Script) && next.is_ascii_digit() =>
            {
                self.fold(char)
            }
            _ => self.text([char]),
        }
    }

    fn peek(&self) -> char {
        self.chars.get(self.token.end).copied().unwrap_or(EDGE)
    }

    fn follows_a_base(&self) -> bool {
        let last = self.plain.before(self.plain.len(), 1);
        is_letter(last) || matches!(last, '\'' | CLOSE)
    }

    fn push(&mut self, char: char) {
        self.plain.glyphs.push(Glyph {
            char,
            spaced: std::mem::take(&mut self.spaced),
            origin: self.token.clone(),
        });
    }

    /// Adds one token, which may be a whole argument.
    fn text(&mut self, chars: impl IntoIterator<Item = char>) {
        let length = self.plain.len();
        chars.into_iter().for_each(|char| self.fold(char));
        if self.plain.len() > length {
            let argument = self.expected.take();
            self.close(argument);
        }
    }

    fn fold(&mut self, char: char) {
        match char {
            _ if char.is_whitespace() || char.is_control() => self.spaced = true,
            '\u{ad}' | '\u{200b}' | '\u{feff}' => self.spaced = true,
            '−' | '–' | '—' | '﹣' => self.push('-'),
            '∶' => self.push(':'),
            '⋅' | '•' | '∙' => self.push('·'),
            'º' | '˚' => self.push('°'),
            '′' | '’' => self.push('\''),
            '△' | '∆' => self.push('Δ'),
            '〜' | '∼' => self.push('~'),
            '¼'..='¾' | '⅐'..='⅞' => self.push(UNKNOWN),
            // Unlike its narrow twin, this comma never separates thousands.
            '，' => self.push(char),
            'µ' | '℃' | '㎀'..='㏟' | '﹐'..='﹫' | '！'..='～' | '𝐀'..='𝟿' => {
                decompose_compatible(char, |part| {
                    self.push(if part == '∕' { '/' } else { part })
                });
            }
            _ => self.push(char),
        }
    }

    fn open(&mut self, mark: char, argument: Argument) {
        self.push(mark);
        self.expected = Some(argument);
    }

    fn close(&mut self, argument: Option<Argument>) {
        let length = self.plain.len();
        match argument {
            None => {}
            // Degrees and primes are raised by nature.
            Some(Argument::Script) if self.plain.follows(length, &["\u{1}°", "\u{1}'"]) => {
                self.plain.glyphs.remove(length - 2);
            }
            Some(Argument::Script | Argument::Radicand) => self.push(CLOSE),
            Some(Argument::Numerator) => {
                self.push(CLOSE);
                self.push('/');
                self.open(OPEN, Argument::Denominator);
            }
            Some(Argument::Denominator) => {
                self.push(CLOSE);
                self.push(CLOSE);
            }
        }
    }

    fn script(&mut self, mark: char, alphabet: &str) {
        self.push(mark);
        loop {
            decompose_compatible(self.chars[self.token.start], |part| self.fold(part));
            if !alphabet.contains(self.peek()) {
                return self.push(CLOSE);
            }
            self.token = self.token.end..self.token.end + 1;
        }
    }

    fn command(&mut self) {
        let rest = &self.chars[self.token.end..];
        let letters = rest.iter().take_while(|char| char.is_ascii_alphabetic()).count();
        let name: String = rest.iter().take(letters.max(1)).collect();
        self.token.end += name.chars().count();
        let text = match name.as_str() {
            "frac" | "dfrac" | "tfrac" => {
                self.push(OPEN);
                return self.open(OPEN, Argument::Numerator);
            }
            "sqrt" => {
                self.push('√');
                return self.open(OPEN, Argument::Radicand);
            }
            "mathrm" | "text" | "textrm" | "rm" | "mathit" | "it" | "mathbf" | "bf"
            | "boldsymbol" | "operatorname" | "mbox" | "left" | "right" | "displaystyle" | "("
            | ")" | "[" | "]" | "!" => "",
            " " | "," | ";" | ":" | "\\" | "quad" | "qquad" => " ",
            "%" | "_" | "sin" | "cos" | "tan" | "min" | "max" => name.as_str(),
            "underline" => "_",
            "times" => "×",
            "cdot" | "centerdot" => "·",
            "circ" | "degree" => "°",
            "prime" => "'",
            "sim" | "tilde" => "~",
            "ne" | "neq" => "≠",
            "approx" => "≈",
            "pm" => "±",
            "le" | "leq" | "leqslant" | "lt" => "<",
            "ge" | "geq" | "geqslant" | "gt" => ">",
            "Delta" | "triangle" => "Δ",
            "alpha" => "α",
            "beta" => "β",
            "gamma" => "γ",
            "eta" => "η",
            "theta" => "θ",
            "lambda" => "λ",
            "mu" => "μ",
            "pi" => "π",
            "rho" => "ρ",
            "tau" => "τ",
            "phi" | "varphi" => "φ",
            "omega" => "ω",
            "Omega" => "Ω",
            _ => return self.push(UNKNOWN),
        };
        self.text(text.chars());
        // The space in `\mu m` and `\Delta t` only ends the command's name.
        if matches!(text, "μ" | "Δ") && self.peek() == ' ' {
            self.token.end += 1;
        }
    }

    fn tag(&mut self) -> Option<()> {
        let closing = self.peek() == '/';
        let rest = &self.chars[self.token.end + usize::from(closing)..];
        let name: String = rest
            .iter()
            .take_while(|char| char.is_ascii_alphabetic())
            .map(char::to_ascii_lowercase)
            .collect();
        if !TAGS.contains(&name.as_str()) || !matches!(rest.get(name.len()), Some('>' | ' ' | '/'))
        {
            return None;
        }
        let length = rest
            .iter()
            .take(LONGEST_TAG)
            .take_while(|char| char.is_ascii())
            .position(|&char| char == '>')?;
        self.token.end += usize::from(closing) + length + 1;
        match name.as_str() {
            "sup" | "sub" if closing => self.close(Some(Argument::Script)),
            "sup" => self.push(SUPER),
            "sub" => self.push(SUB),
            "img" => self.push(UNKNOWN),
            // A style may raise the digits that follow, so they must not join those before.
            _ => self.spaced = true,
        }
        Some(())
    }

    fn character_reference(&mut self) -> Option<()> {
        let rest = &self.chars[self.token.start..];
        let length = rest.iter().take(10).position(|&char| char == ';')? + 1;
        let reference: String = rest[..length].iter().collect();
        let decoded = html_escape::decode_html_entities(&reference);
        let char = decoded.parse::<char>().ok()?;
        self.token.end = self.token.start + length;
        if SUPERSCRIPTS.contains(char) {
            self.push(SUPER);
            decompose_compatible(char, |part| self.fold(part));
            self.push(CLOSE);
        } else {
            self.text([char]);
        }
        Some(())
    }
}
